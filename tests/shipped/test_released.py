"""What a release has offered stays. `make generate` records additions, and never drops a line."""

from tests.support.programs import ROOT
from tools import generate, released

RECORDED = set((ROOT / "tests" / "released.txt").read_text().splitlines())


def test_nothing_that_was_released_is_gone():
    assert sorted(RECORDED - released.interface()) == []


def test_recording_cannot_hide_a_removal():
    assert "flag check --gone" in generate.FILES["tests/released.txt"]("flag check --gone\n")
