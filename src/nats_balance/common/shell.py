"""Commands inside sentences, where backticks mark them, and in scripts."""

import shlex


def shell_line(*words: str) -> str:
    """Quote the words for a shell. The result has no control character and no backtick."""
    return " ".join(
        shlex.quote(word) if word.isprintable() and "`" not in word else _escaped(word) for word in words
    )


def command(*words: str) -> str:
    """One of our own, for a sentence."""
    return f"`{shell_line('nats-balance', *words)}`"


def runbook(name: str) -> str:
    """The command that prints a runbook or a guide. The status page makes it a link."""
    return command("runbook", name)


def _escaped(word: str) -> str:
    """As $'...', so that a control character neither reaches the terminal nor ends a comment."""
    escaped = (
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\x{byte:02x}" for byte in word.encode()
    )
    return f"$'{''.join(escaped)}'"
