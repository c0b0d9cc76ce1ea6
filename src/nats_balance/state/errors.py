"""What can be wrong with the state."""

import contextlib
from collections.abc import Iterator

from nats_balance.common.failures import UserError


class RefusedError(UserError):
    """Using the folder would harm another exporter's state, so this one must not start."""


class DamagedError(Exception):
    """The file does not hold what was written to it."""


class UnavailableError(Exception):
    """The folder or the file cannot be used just now. Nothing is wrong with what it holds."""


@contextlib.contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise UnavailableError("that is a file, and not a folder") from None
    except OSError as error:
        raise UnavailableError((error.strerror or str(error)).lower()) from None


class OtherSystemError(Exception):
    """The memory was another NATS system's. It is set aside, and the monitor has started over."""
