"""What commands print beside their text."""

import sys
import traceback

import msgspec

from nats_balance.common.failures import Failed


def print_failures(failures: list[Failed]) -> None:
    for part, error in failures:
        print(f"error: {part} failed inside nats-balance:", file=sys.stderr)
        traceback.print_exception(error)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()
