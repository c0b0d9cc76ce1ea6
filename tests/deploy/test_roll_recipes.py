"""The guide's recipes, as written, with each server in a container."""

import os
import re
import shlex
import textwrap

import pytest
import yaml

from nats_balance.demo.servers import until_formed
from tests.deploy.podman import NATS_IMAGE, import_nats_image
from tests.shipped.files import RUNBOOKS, run
from tests.support.exporter import run_cli
from tests.support.ledger import Ledger
from tests.support.programs import need
from tests.support.rolling import LAME_DUCK, QUICK
from tools import debian

GUIDE = (RUNBOOKS / "guide_rolling_restart.md").read_text()
STREAMS = {"R3": {}, "R1": {"replicas": 1}, "QUEUE": {"retention": "workqueue"}}
UNIT = "[Service]\nExecStart=/nats-server -c {config}\n[Install]\nWantedBy=multi-user.target\n"

pytestmark = pytest.mark.timeout(900)


def block(language, holding=""):
    (found,) = [own for own in re.findall(rf"(?s)```{language}\n(.*?)\n *```", GUIDE) if holding in own]
    return textwrap.dedent(found) + "\n"


def configured(lab):
    cluster = lab.servers(3, prefix="nats-")
    for server in cluster:
        server.settings |= LAME_DUCK
        server.write_config()
    return cluster


def program_that(lab, name, script):
    """Gives a PATH on which it comes first."""
    file = lab.folder / "bin" / name
    file.parent.mkdir()
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    return f"{file.parent}{os.pathsep}{os.environ['PATH']}"


async def roll_as_written(lab, cluster, tool, env):
    await until_formed(cluster)
    shop = await lab.client(cluster)
    for name, config in STREAMS.items():
        await shop.add_stream(name, **config)
    ledger = Ledger(shop, STREAMS)
    await ledger.add_consumers()
    line = (
        block("sh", tool)
        .replace("\\\n", " ")
        .replace("nats-0:8222 nats-1:8222 nats-2:8222", " ".join(cluster.urls))
    )
    line = re.sub(r"ACCOUNT_ID=\S+", f"SHOP={cluster[0].client_url('shop')}", line)
    before = [(await server.get("varz"))["server_id"] for server in cluster]

    async with ledger.under_load():
        result = await run_cli(*shlex.split(line)[1:], stdin="y\n", env=QUICK | env, cwd=lab.folder)
        assert result.code == 0, result
        await ledger.until_all_work()

    assert not {(await server.get("varz"))["server_id"] for server in cluster} & set(before)
    assert [(server.folder / "log").read_text().count("Entering lame duck mode") for server in cluster] == [
        1
    ] * 3
    assert await ledger.lost() == []


async def test_systemd_over_ssh(lab, podman):
    archive, key, hosts = podman.folder / "host.tar", lab.folder / "key", ""
    packages = "--include=systemd,openssh-server,sudo"
    run(need("mmdebstrap"), "--variant=essential", packages, "bookworm", archive, debian.mirror())
    run(
        "tar",
        "--append",
        "--file",
        archive,
        "--dereference",
        "--transform=s|.*|nats-server|",
        need("nats-server"),
    )
    podman("import", archive, "localhost/host")
    run(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    cluster = configured(lab)
    for server in cluster:
        port, units = lab.ports.take(), server.folder / "units"
        (units / "nats-server.service.d").mkdir(parents=True)
        (units / "nats-server.service").write_text(UNIT.format(config=server.folder / "nats.conf"))
        (units / "nats-server.service.d" / "lame-duck.conf").write_text(block("ini"))
        (units / "multi-user.target.wants").mkdir()
        for unit in ("/etc/systemd/system/nats-server.service", "/lib/systemd/system/ssh.service"):
            (units / "multi-user.target.wants" / unit.rpartition("/")[2]).symlink_to(unit)
        (server.folder / "sshd.conf").write_text(
            f"ListenAddress 127.0.0.1:{port}\nAuthorizedKeysFile /key.pub\nStrictModes no\nUsePAM no\n"
        )
        mounts = {
            server.folder: server.folder,
            units: "/etc/systemd/system",
            server.folder / "sshd.conf": "/etc/ssh/sshd_config",
            f"{key}.pub": "/key.pub",
        }
        volumes = (f"--volume={source}:{target}" for source, target in mounts.items())
        container = podman(
            "run", "--detach", "--systemd=always", *volumes, "localhost/host", "/lib/systemd/systemd"
        )
        lab.stack.callback(podman, "rm", "--force", "--time=0", container)
        hosts += f"Host {server.name}\n HostName 127.0.0.1\n Port {port}\n"
    everywhere = (
        f"Host *\n User root\n IdentityFile {key}\n UserKnownHostsFile /dev/null\n StrictHostKeyChecking no\n"
    )
    (lab.folder / "ssh.conf").write_text(hosts + everywhere)

    path = program_that(lab, "ssh", f'exec {need("ssh")} -F {lab.folder / "ssh.conf"} "$@"')
    await roll_as_written(lab, cluster, "systemctl", {"PATH": path})


async def test_compose(lab, podman):
    import_nats_image(podman)
    cluster, compose = configured(lab), need("docker-compose", only_on_x86=True)
    services = {
        server.name: yaml.safe_load(block("yaml"))
        | {
            "image": NATS_IMAGE,
            "network_mode": "host",
            "volumes": [f"{server.folder}:{server.folder}"],
            "command": ["-c", str(server.folder / "nats.conf")],
        }
        for server in cluster
    }
    (lab.folder / "compose.yaml").write_text(yaml.safe_dump({"name": "recipe", "services": services}))
    async with podman.serving(lab.folder) as address:
        # `docker compose` runs this same program, as a plugin.
        env = {"DOCKER_HOST": address, "PATH": program_that(lab, "docker", f'shift; exec {compose} "$@"')}
        run(compose, "up", "--detach", env=os.environ | env, cwd=lab.folder)
        await roll_as_written(lab, cluster, "docker compose", env)
