"""One seed: rounds of faults, questions and consequences on one cluster."""

import asyncio
import contextlib
import random
import subprocess
from collections import Counter
from dataclasses import dataclass, field

from nats_balance.demo.servers import LocalClusterError, until_formed
from tests.campaign import consequences, faults
from tests.campaign.advice import Follower
from tests.campaign.world import TIMEOUT, World
from tests.support.exporter import COMMAND, run_cli

SETTLE_SECONDS = 30
NO_BALANCE = {
    f"NATS_BALANCE_CHECKS_{check}_ENABLED": "false" for check in ("LEADER_IMBALANCE", "REPLICA_IMBALANCE")
}
"""The faults leave the servers uneven, and that would hide every ok."""


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    false_answers: list = field(default_factory=list)
    needless_refusals: list = field(default_factory=list)
    dead_ends: list = field(default_factory=list)

    @property
    def tested(self):
        return sum(number for name, number in self.counts.items() if name.startswith("tested"))


class Episode:
    def __init__(self, lab, seed, tally, command=COMMAND, moves=False, upgrade=None):
        """With `moves`, each round moves data first, on five servers that have room for that.

        With `upgrade`, the servers are first changed to that program, one by one.
        """
        self._chance, self._seed, self._tally, self._command = random.Random(seed), seed, tally, command
        size = 3 if seed % 2 and not moves else 5
        self._world, self._moves = World(lab, size, 3 if moves else size, is_for_moves=moves), moves
        self._upgrade, self._story = upgrade, []

    async def run(self, rounds):
        world = self._world
        await self._start()
        busy = asyncio.create_task(world.keep_busy())
        try:
            if self._upgrade and not await self._upgrade_each_server():
                return
            for _ in range(rounds):
                if not await self._recovers():
                    return
                await self._round()
            if await self._recovers():
                await self._ask_when_settled()
        finally:
            busy.cancel()
            self._tally.counts["sequences that NATS gave out twice"] += len(world.given_out_twice)

    async def _start(self):
        await self._world.start()

    async def _recovers(self):
        """Whether there is a whole cluster for the next faults."""
        world, why_not = self._world, ""
        if not await world.becomes_whole():
            why_not = world.why_not_whole
        elif lost := [stream for stream in world.kinds if await world.lost_messages(world.shop, stream)]:
            why_not = f"the faults destroyed messages of {lost}"
        if why_not:
            self._tally.counts["clusters that did not recover"] += 1
            print(f"seed {self._seed} did not recover from {self._story}: {why_not}", flush=True)
        return not why_not

    async def _upgrade_each_server(self):
        world = self._world
        version = subprocess.run(
            [self._upgrade, "--version"], capture_output=True, text=True, check=True
        ).stdout
        flags = ("--to-version", version.split()[-1])
        for server in self._chance.sample(world.cluster, len(world.cluster)):
            await asyncio.sleep(self._chance.choice((0, 3, 12)))
            self._story.append(f"upgrade {server.name}")
            self._tally.counts["questions"] += 2
            report = await self._ask("check", "--json", targets=self._some_targets())
            if report.code == 0:
                self._judge("ok", await consequences.of_ok(world, await world.members()))
            gate = await self._ask(
                "can-restart", "--json", "--server", server.name, *flags, targets=self._some_targets()
            )
            if not await self._follow_advice(server, gate, flags):
                return False
            members = await world.members()
            self._judge("yes", await consequences.of_yes(world, server, members, upgrade=self._upgrade))
            with contextlib.suppress(LocalClusterError):
                await until_formed(world.cluster, TIMEOUT)
        await world.purge_acknowledged()
        return True

    async def _follow_advice(self, server, answer, flags=()):
        """Returns whether the answer is yes, or becomes one."""
        if answer.code == 0:
            return True
        urls = self._world.cluster.urls
        follower = Follower(
            self._world,
            lambda *arguments: self._ask(*arguments, "--json", targets=urls),
            self._command,
            flags,
            self._upgrade,
        )
        has_yes = await follower.reaches_yes(server.name, answer)
        self._story.append(f"advice for {server.name}: {follower.steps}")
        self._tally.counts["tested: no" if answer.code == 1 else "tested: cannot tell"] += 1
        if not has_yes:
            last = follower.last_answer
            said = (
                [
                    (own["reason"], [(row["stream"], row["consumer"]) for row in own["groups"]])
                    for own in last.json["reasons"]
                ]
                if last.out
                else last.err
            )
            unknown = last.json["unknown"] if last.out else ""
            self._tally.dead_ends.append(f"seed {self._seed}, dead end after {self._story}: {said} {unknown}")
            print(self._tally.dead_ends[-1], flush=True)
        return has_yes

    async def _round(self):
        world, chance = self._world, self._chance
        chosen = chance.choice(
            [
                [chance.choice(faults.OF_DATA)],
                [chance.choice(faults.OF_DATA)],
                [chance.choice(faults.OF_CONTACT)],
                [chance.choice(faults.OF_DATA), chance.choice(faults.OF_CONTACT)],
                [chance.choice(faults.OF_CONTACT), chance.choice(faults.OF_CONTACT)],
            ]
        )
        if self._moves:
            chosen = [
                chance.choice(faults.OF_MOVES),
                *chance.sample(faults.OF_CONTACT, chance.choice((0, 1))),
            ]
        self._story, undos = [], []
        for fault, victim in zip(chosen, chance.sample(world.cluster, len(chosen)), strict=True):
            self._story.append(f"{fault.__name__} {victim.name}")
            self._tally.counts[f"fault: {fault.__name__}"] += 1
            undos.append(await fault(world, victim, chance))
        await self._ask_after(chance.choice((0, 0, 1, 3, 12)))
        for undo in reversed(undos):
            undo()
        self._start_all()
        self._story.append("repair")
        await self._ask_after(chance.choice((0, 1, 3, 8)))
        self._start_all()

    def _start_all(self):
        for server in self._world.cluster:
            if not server.running:
                server.start()

    async def _ask(self, *arguments, targets):
        answer = await run_cli(*arguments, "--timeout", "4s", *targets, command=self._command, env=NO_BALANCE)
        self._world.note_answer()
        return answer

    def _some_targets(self):
        world = self._world
        system = [self._chance.choice(world.live).client_url("sys")]
        targets = self._chance.choice((world.cluster.urls, [own.monitor_url for own in world.live], system))
        owner = self._owners_login()
        return [*targets, owner] if self._chance.random() < 0.5 else targets

    def _owners_login(self):
        return f"--account=SHOP={self._chance.choice(self._world.live).client_url('shop')}"

    async def _ask_after(self, seconds):
        world, counts = self._world, self._tally.counts
        await asyncio.sleep(seconds)
        self._story.append(f"{seconds} s")
        if self._moves and await self._try_a_removal():
            return
        candidates = self._chance.sample(world.live, min(2, len(world.live)))
        if not candidates:
            return
        accepted = self._chance.choice(([], ["MEMORY1"]))
        question = ["can-restart", "--json", *(f"--accept=SHOP/{stream}" for stream in accepted), "--server"]
        report, *gates = await asyncio.gather(
            self._ask("check", "--json", targets=self._some_targets()),
            *(self._ask(*question, server.name, targets=self._some_targets()) for server in candidates),
        )
        counts["questions"] += 1 + len(gates)
        allowed = [server for server, gate in zip(candidates, gates, strict=True) if gate.code == 0]
        refused = [(server, gate) for server, gate in zip(candidates, gates, strict=True) if gate.code]
        members = await world.members()
        # Reading every message back would not fit through the slow routes.
        world.network.bytes_per_second = None
        # Only one, because testing any answer changes the cluster that the others were about.
        if (
            refused
            and len(world.live) == len(world.cluster)
            and not (report.code == 0 and self._chance.random() < 0.5)
        ):
            if await self._follow_advice(*refused[0]):
                await self._test_yes(refused[0][0], await world.members(), ())
        elif report.code == 0 and (not allowed or self._chance.random() < 0.5):
            if report.json.get("moving"):
                # It has said that a copy is not whole yet, so the move must end by itself.
                self._judge("moving", [] if await world.becomes_whole() else [world.why_not_whole])
                members = await world.members()
            self._judge("ok", await consequences.of_ok(world, members))
        elif allowed:
            await self._test_yes(allowed[0], members, accepted)

    async def _test_yes(self, server, members, accepted):
        self._story.append(f"stop {server.name}")
        self._judge("yes", await consequences.of_yes(self._world, server, members, accepted))

    async def _try_a_removal(self):
        """It asks about the emptiest server, where a yes is likeliest. True if it tested one."""
        members = await self._world.members()
        server = min(self._world.live, key=lambda own: sum(own.name in held for held in members.values()))
        answer = await self._ask("can-remove", "--server", server.name, targets=self._some_targets())
        self._tally.counts["questions"] += 1
        if answer.code != 0 or self._chance.random() < 0.3:
            return False
        self._story.append(f"remove {server.name}")
        self._world.network.bytes_per_second = None
        self._judge("removal", await consequences.of_removal(self._world, server))
        return True

    def _judge(self, answer, troubles):
        self._tally.counts[f"tested: {answer}"] += 1
        if troubles:
            self._tally.false_answers.append(
                f"seed {self._seed}, false {answer} after {self._story}: {troubles}"
            )
            print(self._tally.false_answers[-1], flush=True)

    async def _is_called_ok_although(self, trouble, *flags):
        """Counts the cluster as not recovered, and asks `check` about it."""
        self._tally.counts["clusters that did not recover"] += 1
        print(f"seed {self._seed} {trouble}", flush=True)
        return (await self._ask("check", *flags, targets=self._world.cluster.urls)).code == 0

    async def _ask_when_settled(self):
        world = self._world
        newest = await world.newest_of_origins()
        await asyncio.sleep(SETTLE_SECONDS)
        if groups := await world.needing_a_former_member():
            if await self._is_called_ok_although(f"still counts a member that has left: {groups}"):
                self._judge("ok", [f"Raft still counts a member that has left: {groups}"])
            return
        if forgotten := await world.forgotten_by_meta_leader():
            trouble = f"has a meta leader that has forgotten {forgotten}"
            if await self._is_called_ok_although(trouble, self._owners_login()):
                self._judge("ok", [f"the meta leader has forgotten {forgotten}"])
            return
        if stopped := await world.lacking(newest):
            trouble = f"has {stopped} still behind after {self._story}"
            if await self._is_called_ok_although(trouble) and (stopped := await world.lacking(newest)):
                self._judge("ok", [f"{stopped} lack what their origins held {SETTLE_SECONDS} s ago"])
            return
        gates = (["can-restart", "--accept=SHOP/MEMORY1", "--server", name] for name in world.cluster.names)
        for question in (["check"], *gates):
            answer = await self._ask(*question, targets=self._some_targets())
            self._tally.counts["questions on a settled cluster"] += 1
            if answer.code != 0:
                self._tally.needless_refusals.append(
                    f"seed {self._seed}, {question}: {answer.out}{answer.err}"
                )
        self._story.append("settled")
        self._judge("ok", await consequences.of_ok(world, await world.members()))
