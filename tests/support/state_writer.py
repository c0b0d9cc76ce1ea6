"""Kills a process that writes a state file, again and again, and prints what each kill left as JSON."""

import json
import os
import random
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from nats_balance.config.schema import Limits
from nats_balance.history.timeline import EventSelection, Excerpt
from nats_balance.model.events import ExporterEvent
from nats_balance.state.file import StateFile, Update


def write_for_ever(path, ready):
    """Each write has its number in every row and in its newest event, and fills the file to its limit."""
    file = StateFile(path)
    os.write(ready, b".")
    if not path.exists():
        file.create(time.time())
    rows = file.read().rows
    number = int(rows["0"].split()[0]) if rows else 0
    while True:
        number += 1
        rows = {str(row): b"%d %b" % (number, os.urandom(5000)) for row in range(20)}
        event = ExporterEvent(time=datetime.now(UTC), message=f"{number} {'.' * 2000}", what="notice")
        file.write(Update(rows, Excerpt([event] * 20), [], time.time()), Limits(state_bytes=2**20))


def what_is_left(path):
    was_writing = Path(f"{path}-journal").exists()
    if not path.exists():
        return {"was_writing": False, "numbers": []}
    file = StateFile(path)
    rows, newest, _ = file.read()
    file.check()
    events = file.find_events(EventSelection(), newest).events
    texts = [*rows.values(), *(event.message for event in events[-1:])]
    return {"was_writing": was_writing, "numbers": sorted({int(text.split()[0]) for text in texts})}


def kill_often(path, times):
    chance = random.Random(1)
    for kill in range(times):
        # Every tenth begins a new file.
        if kill % 10 == 0:
            path.unlink(missing_ok=True)
        has_begun, ready = os.pipe()
        if not (child := os.fork()):
            write_for_ever(path, ready)
        os.close(ready)
        os.read(has_begun, 1)
        time.sleep(chance.uniform(0, 0.04 if kill % 10 else 0.004))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(has_begun)
        yield what_is_left(path)


if __name__ == "__main__":
    print(json.dumps(list(kill_often(Path(sys.argv[1]), int(sys.argv[2])))))
