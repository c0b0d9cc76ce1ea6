"""Parsers for the starts of subjects. Each also takes one as a permission spells it, ending in `.>`."""

import re


def inbox_prefix(text: str) -> str:
    return _prefix(text, "an inbox prefix", "_INBOX_monitor")


def api_prefix(text: str) -> str:
    return _prefix(text, "an API prefix", "JS.SHOP.API")


def _prefix(text: str, what: str, example: str) -> str:
    prefix = text.strip().removesuffix(">").removesuffix(".")
    if not re.fullmatch(r"[^\s.*>]+(\.[^\s.*>]+)*", prefix) or not prefix.isprintable():
        raise ValueError(f"{what} is a subject without spaces or wildcards, such as {example}")
    return prefix
