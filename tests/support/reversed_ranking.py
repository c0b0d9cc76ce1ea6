"""The command, with a placement model that predicts the very server which NATS likes least."""

import runpy
import sys
from functools import cmp_to_key

import pytest

from tests.support.exporter import COMMAND

REVERSED = (sys.executable, "-m", __name__)
both_rankings = pytest.mark.parametrize("command", [COMMAND, REVERSED], ids=["as it is", "reversed ranking"])

if __name__ == "__main__":
    from nats_balance.planner.nats_placement import Selector

    rank, backwards = Selector.rank, cmp_to_key(lambda one, other: (one < other) - (one > other))
    Selector.rank = lambda *arguments: backwards(rank(*arguments))
    runpy.run_module("nats_balance", run_name="__main__")
