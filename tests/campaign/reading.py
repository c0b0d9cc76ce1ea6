"""Rounds in which `verify` is asked, and `repair` does the repairing."""

import asyncio
import shutil

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import eventually
from tests.campaign import consequences, faults
from tests.campaign.advice import repair_as_told
from tests.campaign.episode import Episode
from tests.support import corruption

IN_BLOCKS = ("A", "B")
_INSIDE_A_PAYLOAD = 5000
_UNDONE_BY_A_REBUILD = (faults.lost_block, faults.write_error)


def flipped_bit(blocks, _other):
    content = bytearray(blocks[1].read_bytes())
    content[_INSIDE_A_PAYLOAD] ^= 1
    blocks[1].write_bytes(content)


def truncated_block(blocks, _other):
    blocks[1].write_bytes(blocks[1].read_bytes()[:_INSIDE_A_PAYLOAD])


def swapped_block(blocks, other):
    shutil.copy(other / blocks[1].name, blocks[1])


def forked_history(blocks, other):
    for block in blocks[:2]:
        shutil.copy(other / block.name, block)


OF_CONTENTS = (flipped_bit, truncated_block, swapped_block, forked_history)
"""`check` cannot see these, so only the answers of `verify` are tested after them."""


class ReadingEpisode(Episode):
    async def _start(self):
        await self._world.start(before_streams=self._save_other_histories)

    async def _save_other_histories(self):
        world = self._world
        for stream in IN_BLOCKS:
            kind = world.kinds[stream]
            await world.shop.add_stream(stream, **kind.config)
            for _ in range(kind.messages):
                await world.shop.publish(stream, bytes(kind.size))
            holder = world.cluster.named((await world.shop.group(stream))["leader"])
            shutil.copytree(stream_folder(holder, stream) / "msgs", world.lab.folder / "other" / stream)
            await world.shop.insist(f"STREAM.DELETE.{stream}")

        async def are_gone():
            return not any((await world.copies()).values())

        await eventually(are_gone, "the other histories to be deleted")

    async def _round(self):
        self._story = []
        await self._with_damaged_contents()
        if await self._recovers():
            await self._with_another_fault()

    async def _with_damaged_contents(self):
        world, chance = self._world, self._chance
        fault, stream = chance.choice(OF_CONTENTS), chance.choice(IN_BLOCKS)
        members = sorted((await world.members())[stream])
        victim = world.cluster.named(chance.choice(members))
        self._story.append(f"{fault.__name__} {victim.name} {stream}")
        self._tally.counts[f"fault: {fault.__name__}"] += 1
        await asyncio.to_thread(victim.stop)
        fault(corruption.blocks(victim, stream), world.lab.folder / "other" / stream)
        victim.start()
        await asyncio.sleep(chance.choice((0, 3, 12)))
        await self._test_verify()
        if not await world.becomes_formed():
            return
        await world.shop.lead_from(chance.choice(members), stream)
        blamed = [
            (own["stream"], copy["server"])
            for own in await self._verify()
            for copy in own["copies"]
            if copy["status"] == "damaged"
        ]
        self._judge("damaged", [] if blamed == [(stream, victim.name)] else [f"it blames {blamed}"])
        keep = min(set(members) - {victim.name})
        done = await repair_as_told(world, self._command, stream, keep)
        if done.code == 0:
            self._judge("repaired", await consequences.of_identical(world, [stream]))
        else:
            self._tally.dead_ends.append(f"seed {self._seed}, {self._story}: {done.out}{done.err}")

    async def _with_another_fault(self):
        world, chance = self._world, self._chance
        fault, victim = chance.choice((*faults.OF_DATA, *faults.OF_CONTACT)), chance.choice(world.cluster)
        self._story = [f"{fault.__name__} {victim.name}"]
        self._tally.counts[f"fault: {fault.__name__}"] += 1
        undo = await fault(world, victim, chance)
        await asyncio.sleep(chance.choice((0, 1, 3, 12)))
        identical = await self._called_identical()
        if fault is faults.write_error:
            # A server that cannot write can neither take the lead nor hand it over, whatever it holds.
            members = await world.members()
            identical = [stream for stream in identical if victim.name not in members[stream]]
        if fault in _UNDONE_BY_A_REBUILD:
            await self._test_identical(identical)
        undo()
        self._start_all()
        # Leaders can be moved only once the fault has ended, which changes no stored message.
        if fault not in _UNDONE_BY_A_REBUILD and await world.becomes_formed():
            await self._test_identical(identical)
        await asyncio.sleep(chance.choice((0, 1, 3, 8)))
        await self._test_verify()

    async def _verify(self):
        owner = f"--account=SHOP={self._chance.choice(self._world.live).client_url('shop')}"
        self._tally.counts["questions"] += 1
        answer = await self._ask("verify", "--json", "--rate=0", owner, targets=self._world.cluster.urls)
        return answer.json["streams"] if answer.out else []

    async def _called_identical(self):
        return [own["stream"] for own in await self._verify() if own["status"] == "identical"]

    async def _test_verify(self):
        await self._test_identical(await self._called_identical())

    async def _test_identical(self, streams):
        # A stream that the fault has emptied is identical all the same.
        intact = await self._world.intact()
        if streams := [own for own in streams if own in intact]:
            self._tally.counts["streams called identical"] += len(streams)
            self._judge("identical", await consequences.of_identical(self._world, streams))
