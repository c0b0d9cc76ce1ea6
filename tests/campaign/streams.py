"""The kinds of stream and consumer that every episode has."""

from dataclasses import dataclass, field

from nats_balance.demo.damage import SMALL_BLOCKS

RESERVED_BYTES = 2**29
KEYS = 5


@dataclass(frozen=True)
class Kind:
    config: dict = field(default_factory=dict)
    messages: int = 10
    """At the start."""
    size: int = 20
    is_busy: bool = False
    consumers: dict = field(default_factory=lambda: {"c": {}})

    @property
    def replicas(self):
        return self.config.get("replicas", 3)

    @property
    def origin(self):
        """The stream that it mirrors or sources."""
        return (self.config.get("mirror") or self.config.get("sources", [{}])[0]).get("name")

    @property
    def takes_writes(self):
        return self.messages > 0 and not self.origin

    @property
    def is_fragile(self):
        """The faults themselves can destroy it."""
        return self.replicas < 3 or self.config.get("storage") == "memory"


def kinds(widest):
    """An origin comes before the streams that follow it."""
    memory = {"storage": "memory"}
    in_blocks = {"config": SMALL_BLOCKS, "messages": 45, "size": 2000}
    return {
        "A": Kind(**in_blocks, consumers={"c": {}, "single": {"num_replicas": 1}}),
        "B": Kind(**in_blocks, consumers={"c": {}, "volatile": {"num_replicas": 1, "mem_storage": True}}),
        "BUSY": Kind({"replicas": widest}, 45, 2000, is_busy=True, consumers={"c": {"mem_storage": True}}),
        "RESERVED": Kind({"max_bytes": RESERVED_BYTES}, 45, 2000),
        "SCALED": Kind({}, 45, 100_000),
        "ONE": Kind({"replicas": 1}),
        "MEMORY1": Kind(memory | {"replicas": 1}),
        "MEMORY2": Kind(memory | {"replicas": 2}),
        "MEMORY3": Kind(memory),
        "EMPTY_MEMORY1": Kind(memory | {"replicas": 1}, messages=0, consumers={}),
        "QUEUE": Kind({"retention": "workqueue"}, is_busy=True),
        "IDLE_QUEUE": Kind({"retention": "workqueue"}),
        "INTEREST": Kind({"retention": "interest"}, is_busy=True),
        "KV_state": Kind({"subjects": ["KV_state.*"], "max_msgs_per_subject": 1}, is_busy=True, consumers={}),
        "PURGED": Kind(messages=0, consumers={}),
        "MIRROR": Kind({"subjects": None, "mirror": {"name": "BUSY"}}, 45, consumers={}),
        "EMPTY_MIRROR": Kind({"subjects": None, "mirror": {"name": "PURGED"}}, messages=0, consumers={}),
        "SOURCE": Kind({"subjects": None, "sources": [{"name": "RESERVED"}]}, 45, consumers={}),
    }
