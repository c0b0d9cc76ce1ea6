"""Fills a state file with a month of election storms."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from nats_balance.config.schema import Limits
from nats_balance.history.timeline import Excerpt
from nats_balance.model.events import Election
from nats_balance.state.file import StateFile, Update

DAYS, ELECTIONS_AN_HOUR = 30, 6000
_WRITES_AN_HOUR = 4


def election(time: datetime, number: int) -> Election:
    account, stream, winner = f"ACCOUNT-{number % 83}", f"STREAM-{number}", f"nats-{1 + number % 4}"
    return Election(
        time=time,
        message=f"Stream {account}/{stream} elected {winner}, after nats-0 (stall).",
        kind="stream",
        domain="",
        account=account,
        stream=stream,
        consumer=None,
        loser="nats-0",
        winner=winner,
        circumstances=("stall",),
    )


def month_of_storms(path: Path) -> list[int]:
    """The month ends now. The file must exist, and keeps its memory. Returns the size after each write."""
    file, sizes = StateFile(path), []
    began = datetime.now(UTC) - timedelta(days=DAYS)
    for write in range(DAYS * 24 * _WRITES_AN_HOUR):
        time = began + timedelta(hours=write / _WRITES_AN_HOUR)
        storm = [election(time, number) for number in range(ELECTIONS_AN_HOUR // _WRITES_AN_HOUR)]
        file.write(Update(None, Excerpt(storm), [], time.timestamp()), Limits())
        sizes.append(path.stat().st_size)
    return sizes
