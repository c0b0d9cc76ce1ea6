"""Does what a no says, as an operator would, until the answer is yes. It reads only the printed steps."""

import asyncio
import contextlib
import re

from nats_balance.demo.servers import LocalClusterError, eventually
from tests.campaign.world import TIMEOUT
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.scaling import scale_down_to, set_replicas
from tests.support.workload import meta_leader_among

_MOST_ROUNDS = 10


async def repair_as_told(world, command, stream, keep):
    """Adds each flag that a refusal asks for."""
    owner = f"--account=SHOP={world.live[0].client_url('shop')}"
    arguments = ["repair", f"SHOP/{stream}", "--yes", "--rate=0", owner, *world.cluster.urls]
    flags = {"--keep": keep, "--accept": f"SHOP/{stream}"}
    while True:
        done = await run_cli(*arguments, command=command, env={"NATS_BALANCE_CHECKS_MOVE_STUCK_AFTER": "60s"})
        asked_for = [flag for flag in flags if done.code == 3 and flag in done.err]
        if not asked_for:
            return done
        arguments += [asked_for[0], flags.pop(asked_for[0])]


class Follower:
    def __init__(self, world, ask, command, flags=(), upgrade=None):
        """`ask(*arguments)` runs a command with --json on the cluster. `flags` belong to the question.

        `upgrade` is the program that the servers are being changed to.
        """
        self._upgrade = upgrade
        self._world, self._ask, self._command, self._flags = world, ask, command, flags
        self.steps = []
        self.last_answer = None
        self._restarted, self._waited_for = set(), set()

    async def reaches_yes(self, name, answer, asked_for=()):
        """`asked_for` are the servers whose no has sent us to this one."""
        for _ in range(_MOST_ROUNDS):
            self.last_answer = answer
            if answer.code == 0:
                return True
            reasons = answer.json["reasons"] if answer.out else []
            # One step at a time, because it may remove the other reasons too.
            first_step = (answer.json["first_step"] or "") if answer.out else ""
            if older := re.search(r"\((.+)\) lead the meta group", first_step):
                self.steps.append("an older meta leader")
                await self._try(self._give_meta_group_to(re.findall(r"n\d", older[1])))
            elif "Restore the missing routes" in first_step:
                self.steps.append("restore the routes")
                self._world.network.heal()
            elif reasons and not await self._take(reasons[0], (*asked_for, name)):
                return False
            answer = await self._ask("can-restart", "--server", name, "--wait", "12s", *self._flags)
        self.last_answer = answer
        return answer.code == 0

    async def _take(self, reason, asked_for):
        step, other = reason["step"], reason["server"]
        streams = sorted({group["stream"] for group in reason["groups"]} - {""})
        self.steps.append(f"{reason['cause'] or reason['risk']} {other or ''} {streams}")
        if purge := re.search(r"`nats stream purge --seq=(\d+) -- (\S+)`", step):
            await self._world.shop.request(f"STREAM.PURGE.{purge[2]}", {"seq": int(purge[1])})
        elif step.startswith(f"Stop {other} first"):
            return await self._restart(other, asked_for, meanwhile=lambda: self._scale_up(streams))
        elif step.startswith(f"Upgrade {other} first") and self._upgrade:
            return await self._upgrade_or_turn_off_delete_ranges(other, asked_for)
        elif replicas := re.search(r"`nats stream edit STREAM --replicas (\d)`", step):
            for stream in streams:
                await self._try(self._world.scale(stream, int(replicas[1])))
        elif "Restore the routes" in step:
            self._world.network.heal()
        elif ("--wait" in step or step.startswith("Bring")) and (other, step) not in self._waited_for:
            self._waited_for.add((other, step))
            await self._ask("can-restart", "--server", asked_for[-1], "--wait", "30s")
        elif "`nats stream purge STREAM`" in step:
            for stream in streams:
                await self._world.drain(stream)
        elif await self._restart_as_told(step, other, streams, asked_for):
            pass
        elif "The servers disagree about what is assigned" in step:
            # No fault destroys most disks, so by the runbook it is the meta leader that is wrong.
            forgetful = await self._world.cluster.meta_leader()
            await self._give_meta_group_to_a_runner_of(streams)
            return await self._restart(forgetful, asked_for, afresh=True)
        elif "guide_damaged_replica" in step:
            keep = other if f"from the copy on {other}" in step else None
            for stream in streams:
                await self._rebuild(stream, keep, by_command="nats-balance repair" in step)
        else:
            return False
        return True

    async def _upgrade_or_turn_off_delete_ranges(self, name, asked_for):
        cluster = self._world.cluster

        async def install():
            cluster.named(name).program = self._upgrade

        if await self._restart(name, asked_for, meanwhile=install, flags=self._flags):
            return True
        upgraded = [server for server in cluster if server.program == self._upgrade]
        for server in upgraded:
            server.settings["feature_flags"] = {"js_raft_delete_range": False}
        return any([await self._restart(server.name, asked_for) for server in upgraded])

    async def _restart_as_told(self, step, name, streams, asked_for):
        if re.search(r"restart (it|\S+) first", step) and await self._restart(name, asked_for):
            return True
        if "from a meta leader that runs the stream" in step:
            await self._give_meta_group_to_a_runner_of(streams)
        return "fetch its assignments again" in step and await self._restart(name, asked_for, afresh=True)

    async def _restart(self, name, asked_for, afresh=False, meanwhile=None, flags=()):
        """False if that has been tried, or gets a no that leads nowhere."""
        if name in asked_for or (name, afresh) in self._restarted:
            return False
        answer = await self._ask("can-restart", "--server", name, *flags)
        if not await self.reaches_yes(name, answer, asked_for):
            return False
        self._restarted.add((name, afresh))
        server = self._world.cluster.named(name)
        # A restart also ends the limit on its writes. A clean stop of a server that cannot write can hang.
        await self._try(asyncio.to_thread(server.stop), seconds=10)
        server.kill()
        self._world.config_fixes.pop(name, lambda: None)()
        if afresh:
            damage.forget_assignments(server)
        if meanwhile:
            await meanwhile()
        server.start()
        return True

    async def _give_meta_group_to(self, names):
        async with self._world.clients("sys") as (system, *_):
            await meta_leader_among(system, self._world.cluster, names)

    async def _give_meta_group_to_a_runner_of(self, streams):
        runners = await self._world.runners()
        await self._try(self._give_meta_group_to(set.intersection(*(runners[own] for own in streams))))

    async def _scale_up(self, streams):
        async def has_leader(stream):
            await self._try(self._world.scale(stream, 3), seconds=5)
            return (await self._world.shop.request(f"STREAM.INFO.{stream}")).get("cluster", {}).get("leader")

        for stream in streams:
            await self._try(eventually(lambda stream=stream: has_leader(stream), "a leader", TIMEOUT))

    async def _rebuild(self, stream, keep, by_command):
        shown = await self._ask("stream", f"SHOP/{stream}")
        healthy = [own["server"] for own in shown.json["replicas"] if own["healthy"]] if shown.out else []
        if not (keep or healthy):
            return
        source = keep or (shown.json["leader"] if shown.json["leader"] in healthy else healthy[0])
        if by_command:
            done = await repair_as_told(self._world, self._command, stream, source)
            self.steps.append(f"repair exits {done.code} {done.err.strip()}")
            if done.code == 0:
                return
        await self._try(self._rebuild_from(source, stream))

    async def _rebuild_from(self, healthy, stream):
        """The guide's way by hand: the copy on `healthy` leads, and is for a moment the only one."""
        shop = self._world.shop
        replicas = (await shop.insist(f"STREAM.INFO.{stream}"))["config"]["num_replicas"]
        await scale_down_to(healthy, shop, self._world.cluster, stream)
        await set_replicas(shop, stream, replicas)

    async def _try(self, work, seconds=TIMEOUT):
        """A step that fails shows in the next answer."""
        with contextlib.suppress(LocalClusterError, TimeoutError):
            await asyncio.wait_for(work, seconds)
