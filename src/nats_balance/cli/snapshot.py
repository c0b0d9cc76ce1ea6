import sys
from pathlib import Path
from typing import Annotated

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import with_shared_options
from nats_balance.common.text import count, listing, printable
from nats_balance.model import snapshot_file


@with_shared_options(takes_accounts=True)
def snapshot(
    invocation: Invocation,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")],
) -> None:
    """Save one poll, for a bug report or a post-mortem.

    It holds names and sizes, and no credentials or messages. Other commands read it with --from.

    \b
    Example:
      nats-balance snapshot dns+http://nats-headless:8222 -o incident.json
    """
    taken = invocation.state().snapshot
    if not any(server.answered for server in taken.servers):
        raise CannotTellError(f"no server answers, so {output} was not written. {listing(taken.problems, 3)}")
    snapshot_file.save(taken, output)
    for problem in taken.problems:
        print(printable(f"warning: {problem}"), file=sys.stderr)
    print(
        printable(
            f"Saved {count(len(taken.servers), 'server')} and "
            f"{count(len(taken.groups), 'group')} to {output}."
        ),
        file=sys.stderr,
    )
