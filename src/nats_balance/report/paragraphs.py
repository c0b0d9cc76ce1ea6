"""Arranges findings for reading: each stands above its own remedy, and what they share is said once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec.structs import replace

from nats_balance.checks.model import Finding
from nats_balance.report.details import CheckFinding

F = TypeVar("F", bound=Finding)


@dataclass(frozen=True)
class Paragraph(Generic[F]):
    lines: list[tuple[F, str]]
    """Each finding, with what only it says."""
    shared: str
    remedy: str
    """Empty if the next paragraph has the same, or its cause has one."""


def paragraphs(findings: Iterable[F]) -> list[Paragraph[F]]:
    by_remedy: dict[str, dict[str | None, list[F]]] = defaultdict(lambda: defaultdict(list))
    for finding in findings:
        by_remedy[finding.remedy][finding.kind].append(finding)
    result = []
    for remedy, by_kind in by_remedy.items():
        for number, alike in enumerate(by_kind.values(), 1):
            shared = _shared_ending([finding.message for finding in alike])
            lines = [(finding, finding.message.removesuffix(shared).rstrip()) for finding in alike]
            result.append(Paragraph(lines, shared, remedy if number == len(by_kind) else ""))
    return result


def causes_first(findings: Sequence[CheckFinding]) -> list[CheckFinding]:
    """Of one stream, server or account. What another of them explains comes last, without a Fix."""
    shown = {(finding.check, finding.server_name) for finding in findings if finding.severity != "info"}

    def is_effect(finding: CheckFinding) -> bool:
        origins = [(origin.check, origin.server_name) for origin in finding.explained_by]
        return bool(origins) and shown.issuperset(origins)

    effects = (replace(finding, remedy="") for finding in findings if is_effect(finding))
    return [*(finding for finding in findings if not is_effect(finding)), *effects]


def _shared_ending(messages: list[str]) -> str:
    """The last sentences that all of them have, and never the first."""
    ending = messages[0] if len(messages) > 1 else ""
    while ending := ending.partition(". ")[2]:
        if all(message.endswith(f". {ending}") for message in messages):
            break
    return ending
