"""Makes a local server's copy of a stream lose messages, as a bad disk would."""

from pathlib import Path
from typing import Literal

from nats_balance.demo.servers import LocalClusterError, LocalServer

SMALL_BLOCKS = {"max_bytes": 127_000}
"""With this a stream's blocks are 32 kB, so 45 messages of 2 kB fill three."""


def stream_folder(server: LocalServer, stream: str, account: str = "SHOP") -> Path:
    return server.folder / "jetstream" / account / "streams" / stream


def lose_block(
    server: LocalServer, stream: str, which: Literal["first", "middle", "last"] = "middle"
) -> None:
    """Delete one of the files that hold the stream's messages. The server must be stopped."""
    folder = stream_folder(server, stream) / "msgs"
    blocks = sorted(folder.glob("*.blk"), key=lambda file: int(file.stem))
    if len(blocks) < 3:
        raise LocalClusterError(f"{stream} has only {len(blocks)} blocks on {server.name}")
    blocks[{"first": 0, "middle": 1, "last": -1}[which]].unlink()
    (folder / "index.db").unlink(missing_ok=True)
