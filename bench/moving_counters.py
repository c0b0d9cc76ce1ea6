"""Makes the counters of a reply move with the time, without building the reply again.

Building one takes far longer than reading it. So each busy group's counters begin with the digits of one of a
few marks, and a reply gets its figures by replacing those.
"""

import time
from datetime import UTC, datetime

from bench.fleet import Fleet
from bench.replies import START

_MARK, _DIGITS = 770_000_000, 10**6
_STEPS = ((20, 0.01), (2, 1), (0, 10))
"""From this rate, counters move after this many seconds. So the copies of the busiest always differ."""
WATCHER = "watcher-MARKED"
"""A consumer with this name gets a new one every few seconds, so that each poll finds others."""
_WATCHER_SECONDS = 5
_BEGAN = time.monotonic()


def mark(fleet: Fleet) -> None:
    for stream in fleet.streams():
        if stream.rate:
            kind = next(number for number, (least, _) in enumerate(_STEPS) if stream.rate >= least)
            for group in (stream, *stream.consumers.values()):
                group.handled = (_MARK + kind) * _DIGITS


def brought_up_to_date(reply: bytes) -> bytes:
    seconds = time.monotonic() - _BEGAN
    for kind, (_, step) in enumerate(_STEPS):
        reply = reply.replace(b"%d" % (_MARK + kind), b"%d" % (_MARK + len(_STEPS) + seconds // step))
    reply = reply.replace(WATCHER.encode(), b"watcher-%06d" % (seconds // _WATCHER_SECONDS))
    now = datetime.fromtimestamp(START.timestamp() + seconds, UTC)
    return reply.replace(START.isoformat().encode(), now.isoformat().encode(), 1)
