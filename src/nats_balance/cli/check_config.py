import sys

from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import with_shared_options
from nats_balance.common.text import printable
from nats_balance.config.describe import differences, lone_target_notice


@with_shared_options(serves=True)
def check_config(invocation: Invocation) -> None:
    """Check the settings and the files they name, without reading NATS.

    Prints what differs from the defaults, with secrets hidden. Exits 0 if it is valid, else 3.

    \b
    Example:
      nats-balance check-config --config nats-balance.yaml
    """
    print("The config is valid.")
    for key, value in differences(invocation.config):
        print(f"{key}: {value}")
    if notice := lone_target_notice(invocation.config):
        print(printable(f"note: {notice}"), file=sys.stderr)
