"""Each of our commands in the runbooks and guides, as written, with only its capitals filled in."""

import re
import shlex

import pytest

from tests.shipped.files import RUNBOOKS
from tests.support.exporter import run_cli
from tests.support.lab import pods

pytestmark = pytest.mark.lengthy

TEXT = "\n".join(file.read_text() for file in sorted(RUNBOOKS.glob("*.md"))).replace("\\\n", " ")
IN_BLOCKS = re.findall(r"(?m)^ *nats-balance (.*)", TEXT)
IN_SENTENCES = re.findall(r"`nats-balance ([^`]*LIVE_SERVER[^`]*)`", TEXT)
# The guides to moving streams and to a roll have tests of their own.
COMMANDS = sorted(
    line
    for line in {" ".join(line.partition(" > ")[0].split()) for line in IN_BLOCKS + IN_SENTENCES}
    if not re.search(r"^roll|--evacuate|can-remove|nats-headless|WEB_FILE", line)
)


async def test_they_work_as_written(lab):
    cluster = pods(lab, 3)
    for server, zone in zip(cluster, "abc", strict=True):
        server.settings["server_tags"] = [f"az:{zone}"]
    shop = await lab.client(await lab.start(cluster))
    for name in ("A", "B", "C"):
        await shop.add_stream(name)
        await shop.lead_from("nats-0", name)
    exporter = lab.daemon(*cluster.urls, "--interval", "1s")
    await exporter.until(lambda scrape: scrape.status("group_degraded") == "ok")
    live, drained = cluster[0], await cluster.meta_leader()
    filling = {
        "LIVE_SERVER:8222|THAT_TARGET": live.monitor_url,
        "nats-0:8222 nats-1:8222 nats-2:8222": " ".join(cluster.urls),
        "nats://SYS_USER:PASSWORD@LIVE_SERVER:4222": live.client_url("sys"),
        "nats://USER:PASSWORD@LIVE_SERVER:4222": live.client_url("shop"),
        "EXPORTER:7778": f"127.0.0.1:{exporter.port}",
        "ACCOUNT_ID": "SHOP",
        "STREAM": "A",
        "(ANOTHER_)?SERVER": drained,
        "ZONE": "a",
        "FILE": "saved.json",
    }

    for line in COMMANDS:
        for capitals, value in filling.items():
            line = re.sub(capitals, value, line)
        env = {"NATS_BALANCE_CONFIRM_AFTER": "1s"}
        quicker = ["--sample", "1s"] if "--by load" in line else []
        result = await run_cli(*shlex.split(line), *quicker, stdin="y\n", env=env, cwd=lab.folder)
        # The drain leaves the leaders uneven, and its elections raise a warning.
        assert result.code in ((0, 1) if line.startswith("check") else (0,)), (line, result)
        assert "Skipping" not in result.out or "--move-streams" in line
        if "--drain" in line:
            leaders = [(await shop.group(name))["leader"] for name in ("A", "B", "C")]
            assert drained not in [*leaders, await cluster.meta_leader()]
    assert sum(line.startswith("apply") for line in COMMANDS) >= 4
