"""The state folder: its lock, and the files that are set aside in it."""

import contextlib
import fcntl
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from nats_balance.state.errors import RefusedError, UnavailableError, as_unavailable

Reason = Literal["damaged", "other-system"]
_MOST_DAMAGED_FILES = 10
"""A disk that garbles each new file must not be filled with them."""


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.file = path, path / "state.sqlite"
        self._lock: int | None = None

    def lock(self) -> None:
        """Make the folder if it is missing, and hold it until `unlock` or the end of the process."""
        with as_unavailable():
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self._lock is not None and os.path.samestat(os.fstat(self._lock), self.path.stat()):
                return
            self.unlock()
            # On the folder, because the file may be missing, damaged or replaced.
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                if isinstance(error, BlockingIOError):
                    raise RefusedError(
                        f"another exporter uses the state folder {self.path}; give each one its own"
                    ) from None
                raise
            self._lock = descriptor

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def file_size(self) -> int | None:
        """None if there is none."""
        with as_unavailable():
            return self.file.stat().st_size if self.file.exists() else None

    def damaged_files(self) -> list[Path]:
        with as_unavailable():
            return sorted(self.path.glob("state-damaged-*.sqlite"))

    def set_aside(self, reason: Reason, wall: float) -> Path:
        """Rename the file, and return its new name."""
        if reason == "damaged" and len(self.damaged_files()) >= _MOST_DAMAGED_FILES:
            raise UnavailableError(f"it is damaged, as {_MOST_DAMAGED_FILES} before it were; check the disk")
        aside = self.path / f"state-{reason}-{datetime.fromtimestamp(wall, UTC):%Y%m%dT%H%M%S.%fZ}.sqlite"
        with as_unavailable():
            # SQLite finds the journal of an unfinished write by the file's name.
            for suffix in ("-journal", ""):
                with contextlib.suppress(FileNotFoundError):
                    Path(f"{self.file}{suffix}").rename(f"{aside}{suffix}")
        return aside
