"""The error codes of the JetStream API that we act on."""

NO_SUITABLE_PEER = 10005
"""Also for a step-down whose target leads already."""
UNAVAILABLE = 10008
NO_SUCH_CONSUMER = 10014
NO_SUCH_MESSAGE = 10037
OFF_FOR_THE_ACCOUNT = 10039
NO_SUCH_SERVER = 10044
NO_SUCH_STREAM = 10059
STREAM_UNSUPPORTED = 10194

NOT_THE_LEADER = (10009, 10041)
"""As JetStream says it, and as Raft does."""
OFFLINE = (10118, 10119)
"""The stream, or the consumer."""
