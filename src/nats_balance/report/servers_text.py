"""Each cluster's servers as a table, at a terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from nats_balance.common.text import listing, per_second, printable, size
from nats_balance.report.model import KindRow, ServerRow, StorageRow
from nats_balance.report.terminal import say, table
from nats_balance.report.wording import cluster_title, server_state

_BAR = 10


def print_servers(servers: Sequence[ServerRow], out: Console) -> None:
    unplaced = [row for row in servers if not row.cluster and not row.version]
    placed = (row for row in servers if row not in unplaced)
    for (domain, cluster), rows in groupby(placed, key=lambda row: (row.domain, row.cluster)):
        _print_cluster(domain, cluster, list(rows), out)
        out.print()
    if unplaced:
        say(out, f"No data from {listing(f'{row.name} ({server_state(row)})' for row in unplaced)}.", "red")


def _print_cluster(domain: str, cluster: str, rows: list[ServerRow], out: Console) -> None:
    """While balance cannot be judged, each server takes one line."""
    has_shares = any(kind.share is not None for row in rows for kind in row.kinds.values())
    headers = ["Server", "Leads streams", "Leads consumers", "Holds streams", "File", "Memory"]
    if has_shares:
        headers[1:4] = "Leads streams\nshare (fair)", "Leads consumers\nshare (fair)", "Holds\nstreams"
    grid = table(cluster_title(domain, cluster, rows), *headers)
    blocks, between = "█·" if out.encoding.startswith("utf") else "#.", "\n" if has_shares else " "
    for row in rows:
        name = printable(row.name) + (f"{between}zone {printable(row.zone)}" if row.zone else "")
        if row.maintenance:
            name += f"{between}(maintenance)"
        if not row.kinds:
            grid.add_row(name, Text(server_state(row), "red" if row.member else "dim"))
            continue
        streams = row.kinds["stream"]
        skew = "" if streams.replica_skew is None else f"\n{streams.replica_skew:.2f}x"
        leaders = (_leaders(kind, blocks) for kind in (streams, row.kinds["consumer"]))
        storages = (_storage(own, between) for own in (row.storage["file"], row.storage["memory"]))
        grid.add_row(name, *leaders, f"{streams.replicas:,}{skew}", *storages)
    out.print(grid)


def _leaders(row: KindRow, blocks: str) -> str:
    if row.share is None or row.fair_share is None:
        return f"{row.leaders:,}"
    filled = round(row.share * _BAR)
    rate = "" if row.message_rate is None else f"\n{per_second(row.message_rate)} led"
    return (
        f"{blocks[0] * filled}{blocks[1] * (_BAR - filled)} "
        f"{row.leaders:,}\n{row.share:.0%} ({row.fair_share:.0%}){rate}"
    )


def _storage(row: StorageRow, between: str) -> str:
    fill = f"{row.used / row.limit:.0%}" if row.limit else "?"
    skew = f" {row.skew:.2f}x" if row.skew is not None and row.used else ""
    return f"{size(row.used)}{between}{fill}{skew}"
