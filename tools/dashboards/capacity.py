"""Panels that say what grows, and when it will be full."""

from collections.abc import Callable

from tools.dashboards.panels import Panel, countdown, listing
from tools.dashboards.queries import across_copies, highest, selector

_PACES = {"last hour": "1h", "last day": "1d"}
_ABOUT_PACES = "Each has a row for the pace of the last hour, and one for that of the last day."
_FASTEST = 10
_SECONDS_IN_A_DAY = 86400


def time_until_full() -> list[Panel]:
    return [
        countdown(
            "Time until a server is full",
            f"Until its JetStream limit; the disk itself can fill first. {_ABOUT_PACES}",
            _at_each_pace(_until_server_is_full),
            ["nats_cluster", "server_name", "storage", "pace"],
        ),
        countdown(
            "Time until an account is full",
            "For the 20 fullest limits, and the 20 largest accounts without one. Those are full at "
            f"the latest when they alone have taken all free space of the servers. {_ABOUT_PACES}",
            _at_each_pace(_until_account_is_full),
            ["domain", "account", "storage", "tier", "bound", "pace"],
        ),
    ]


def fastest_growing() -> list[Panel]:
    return [
        listing(
            "Fastest-growing accounts",
            f"Growth in a day, counting every replica, among the same accounts. {_ABOUT_PACES}",
            _at_each_pace(lambda window: _fastest(_growth("account_storage_bytes", window))),
            ["domain", "account", "storage", "tier", "pace"],
            value="growth in a day",
            unit="bytes",
            empty="-",
        ),
        listing(
            "Fastest-growing streams",
            f"Growth of one replica in a day, among the ten largest streams of each server. {_ABOUT_PACES}",
            _at_each_pace(lambda window: _fastest(_growth("server_top_stream_bytes", window, "server_name"))),
            ["nats_cluster", "account", "stream", "pace"],
            value="growth in a day",
            unit="bytes",
            empty="-",
        ),
    ]


def _until_server_is_full(window: str) -> str:
    return _until_used_up(_free("server"), _growth("server_storage_bytes", window))


def _until_account_is_full(window: str) -> str:
    growth = _growth("account_storage_bytes", window)
    unlimited = f"({growth} unless {highest('account_storage_limit_bytes')})"
    on_all_servers = f"sum without (nats_cluster, server_name) ({_free('server')})"
    shared = _until_used_up(on_all_servers, unlimited, "ignoring (account) group_right ()")
    own = _until_used_up(_free("account"), growth)
    return f"{_labelled(own, 'bound', 'its limit')} or {_labelled(shared, 'bound', 'the servers')}"


def _free(owner: str) -> str:
    return f"clamp_min({highest(f'{owner}_storage_limit_bytes')} - {highest(f'{owner}_storage_bytes')}, 0)"


def _until_used_up(free: str, growth: str, matching: str = "") -> str:
    # A tiny least growth gives 0 for what is full already, where a division by zero would give no number.
    return f"{free} / {matching} clamp_min({growth}, 1e-12)"


def _growth(metric: str, window: str, over: str = "") -> str:
    """Bytes a second. A series that has ended says nothing about now."""
    series = selector(metric)
    return across_copies("max", f"deriv({series}[{window}]) and {series}", over)


def _fastest(growth: str) -> str:
    return f"topk({_FASTEST}, {growth} > 0) * {_SECONDS_IN_A_DAY}"


def _at_each_pace(query: Callable[[str], str]) -> str:
    return " or ".join(_labelled(query(window), "pace", name) for name, window in _PACES.items())


def _labelled(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", "{value}", "", "")'
