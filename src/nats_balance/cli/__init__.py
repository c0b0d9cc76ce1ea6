"""The `nats-balance` command: one file a subcommand."""

import signal
import sys


def main() -> None:
    if "serve" in sys.argv[1:2] and hasattr(signal, "SIGHUP"):
        # Before the slow imports, or a reload during start-up would end the process. `serve` unblocks it.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from nats_balance.cli.app import run

    run()
