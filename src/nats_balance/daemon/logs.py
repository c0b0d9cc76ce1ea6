"""Structured logs, on stderr."""

import logging
import sys
from collections.abc import MutableMapping, Sequence
from typing import Any

import msgspec
import structlog
from structlog.typing import FilteringBoundLogger, Processor

from nats_balance.common.text import printable
from nats_balance.config.schema import Config
from nats_balance.model.events import Election, ElectionBurst, Event

Logger = FilteringBoundLogger


def _escape_controls(_logger: Any, _method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
    }


def make_logger(config: Config) -> Logger:
    at_terminal = sys.stderr.isatty()
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # A plain traceback: the richer ones show local variables, which hold secrets.
        structlog.processors.format_exc_info,
    ]
    if config.log_format == "console" or (config.log_format == "auto" and at_terminal):
        processors += [
            _escape_controls,
            structlog.dev.ConsoleRenderer(
                colors=at_terminal, exception_formatter=structlog.dev.plain_traceback
            ),
        ]
    else:
        processors.append(structlog.processors.JSONRenderer())
    wrapper = structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[config.log_level.upper()])
    return wrapper(structlog.PrintLogger(sys.stderr), processors, {})  # type: ignore[call-arg]


def log_events(events: Sequence[Event], log: Logger) -> None:
    # The burst's own line stands for its elections.
    in_a_burst = any(isinstance(event, ElectionBurst) for event in events)
    for event in sorted(events, key=lambda event: event.time):
        fields = msgspec.to_builtins(event)
        name = fields.pop("what", event.type.replace("_", " "))
        if isinstance(event, Election) and in_a_burst:
            log.debug(name, **fields)
        elif event.is_bad_news:
            log.warning(name, **fields)
        else:
            log.info(name, **fields)
