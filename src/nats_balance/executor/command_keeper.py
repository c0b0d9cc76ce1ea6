"""Runs the operator's command, and until that ends keeps open the socket that says so to a later roll.

The command cannot keep it itself, because ssh and sudo close what they inherit.
"""

import subprocess
import sys

if __name__ == "__main__":
    try:
        code = subprocess.call(sys.argv[1:])
    except OSError as error:
        print(f"cannot run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        code = 126
    # As a shell reports a signal.
    sys.exit(code if code >= 0 else 128 - code)
