"""One seed: rounds of faults, questions and consequences on one cluster."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field

from tests.campaign import consequences, faults
from tests.campaign.world import World
from tests.support.exporter import COMMAND, run_cli

SETTLE_SECONDS = 30


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    false_answers: list = field(default_factory=list)
    needless_refusals: list = field(default_factory=list)


class Episode:
    def __init__(self, lab, seed, tally, command=COMMAND, moves=False):
        """With `moves`, each round moves data first, on five servers that have room for that."""
        self._chance, self._seed, self._tally, self._command = random.Random(seed), seed, tally, command
        size = 3 if seed % 2 and not moves else 5
        self._world, self._moves = World(lab, size, widest=3 if moves else size), moves
        self._story = []

    async def run(self, rounds):
        world = self._world
        await world.start()
        writing = asyncio.create_task(world.keep_writing())
        try:
            for _ in range(rounds):
                if not await world.becomes_whole() or not await self._nothing_is_lost():
                    # The servers did not recover, so there is no whole cluster for the next faults.
                    self._tally.counts["clusters that did not recover"] += 1
                    print(f"seed {self._seed} did not recover from {self._story}", flush=True)
                    return
                await self._round()
            await self._ask_when_settled()
        finally:
            writing.cancel()
            self._tally.counts["sequences that NATS gave out twice"] += len(world.given_out_twice)

    async def _nothing_is_lost(self):
        world = self._world
        return not any([await world.lost_messages(world.shop, stream) for stream in world.configs])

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
        answer = await run_cli(*arguments, "--timeout", "4s", *targets, command=self._command)
        self._world.note_answer()
        return answer

    def _some_targets(self):
        world = self._world
        system = [self._chance.choice(world.live).client_url("sys")]
        return self._chance.choice(
            (world.cluster.urls, [server.monitor_url for server in world.live], system)
        )

    async def _ask_after(self, seconds):
        world, counts = self._world, self._tally.counts
        await asyncio.sleep(seconds)
        self._story.append(f"{seconds} s")
        if self._moves and await self._try_a_removal():
            return
        candidates = self._chance.sample(world.live, min(2, len(world.live)))
        if not candidates:
            return
        report, *gates = await asyncio.gather(
            self._ask("check", "--json", targets=self._some_targets()),
            *(
                self._ask("can-restart", "--server", server.name, targets=self._some_targets())
                for server in candidates
            ),
        )
        counts["questions"] += 1 + len(gates)
        allowed = [server for server, gate in zip(candidates, gates, strict=True) if gate.code == 0]
        members = await world.members()
        # Reading every message back would not fit through the slow routes.
        world.network.bytes_per_second = None
        # Only one, because testing either answer changes the cluster that the other was about.
        if report.code == 0 and (not allowed or self._chance.random() < 0.5):
            if report.json.get("moving"):
                # It has said that a copy is not whole yet, so the move must end by itself.
                self._judge("moving", [] if await world.becomes_whole() else ["the move did not end"])
                members = await world.members()
            self._judge("ok", await consequences.of_ok(world, members))
        elif allowed:
            self._story.append(f"stop {allowed[0].name}")
            self._judge("yes", await consequences.of_yes(world, allowed[0], members))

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

    async def _ask_when_settled(self):
        world = self._world
        if not await world.becomes_whole() or not await self._nothing_is_lost():
            self._tally.counts["clusters that did not recover"] += 1
            return
        await asyncio.sleep(SETTLE_SECONDS)
        if await world.counts_a_former_member():
            self._tally.counts["clusters that did not recover"] += 1
            answer = await self._ask("check", targets=world.cluster.urls)
            if answer.code == 0:
                self._judge("ok", ["Raft still counts a member that has left"])
            return
        for question in (["check"], *(["can-restart", "--server", name] for name in world.cluster.names)):
            answer = await self._ask(*question, targets=self._some_targets())
            self._tally.counts["questions on a settled cluster"] += 1
            if answer.code != 0:
                self._tally.needless_refusals.append(
                    f"seed {self._seed}, {question}: {answer.out}{answer.err}"
                )
        self._story.append("settled")
        self._judge("ok", await consequences.of_ok(world, await world.members()))
