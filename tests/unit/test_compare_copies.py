"""Comparing copies in step and placing the blame, on copies in memory."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nats_balance.verify.blame import Blame
from nats_balance.verify.compare import Comparison
from nats_balance.verify.copy import CopyReader, Message
from nats_balance.verify.expiry import is_expiring
from nats_balance.verify.ranges import Ranges, without
from nats_balance.verify.reading import spans

LAST = 30


class InMemory(CopyReader):
    def __init__(self, server, messages, batch, first=1, last=LAST):
        super().__init__(server, first, last)
        self._left, self._batch = [own for own in messages.values() if first <= own.sequence <= last], batch

    async def fill(self):
        batch, self._left = self._left[: self._batch], self._left[self._batch :]
        self.messages.extend(batch)
        self.next = batch[-1].sequence + 1 if self._left else self.last + 1


def copy(lacks=(), changed=(), last=LAST, **change):
    messages = {seq: Message(seq, 1000 + 10 * seq, b"s", None, b"x") for seq in range(1, last + 1)}
    for sequence in changed:
        shifted = {"time": messages[sequence].time + change.get("time", 0)}
        messages[sequence] = messages[sequence]._replace(**change | shifted)
    return {sequence: own for sequence, own in messages.items() if sequence not in lacks}


async def compared(copies, batches=(7, 3, 50, 1, 4), **span):
    async def nothing(_):
        pass

    readers = [
        InMemory(name, own, size, **span) for (name, own), size in zip(copies.items(), batches, strict=False)
    ]
    gaps = Ranges(1000)
    return await Comparison(readers, gaps, lambda _: False).run(nothing), gaps


def listed(ranges):
    return {sequence for first, last in ranges for sequence in range(first, last + 1)}


some = st.sets(st.integers(1, LAST), max_size=LAST)


@settings(max_examples=200)
@given(st.lists(st.tuples(some, some), min_size=1, max_size=5), st.permutations([1, 2, 5, 9, 50]))
async def test_it_finds_exactly_the_sequences_that_differ_whatever_the_batches(changes, batches):
    copies = {f"n{n}": copy(lacks, changed, payload=b"y") for n, (lacks, changed) in enumerate(changes)}
    versions = {seq: {own.get(seq) for own in copies.values()} for seq in range(1, LAST + 1)}
    absent = {seq for seq, found in versions.items() if found == {None}}
    differing = {seq for seq, found in versions.items() if len(found) > 1}

    done, gaps = await compared(copies, batches)

    assert listed(gaps) == absent
    assert listed((own.first, own.last) for own in done.differences) - absent == differing
    assert sum(own.count for own in done.differences) == len(differing)
    assert {name: done.read[name] for name in copies} == {name: len(own) for name, own in copies.items()}


async def test_a_pass_ends_early_among_many_differences_and_the_next_misses_none():
    last = 30_000
    copies = {"a": copy(last=last), "b": copy(lacks=set(range(2, last + 1, 2)), last=last)}
    first, passes = 1, []
    while first <= last:
        passes.append((await compared(copies, (900, 700), first=first, last=last))[0])
        first = passes[-1].next

    assert len(passes) > 2
    assert sum(own.count for each in passes for own in each.differences) == last // 2
    assert sum(each.read["a"] for each in passes) == last


MIDDLE = range(11, 21)
GOOD, LOST = copy(), copy(lacks=MIDDLE)
SWAPPED, FORKED = copy(changed=MIDDLE, time=-900), copy(changed=MIDDLE, time=1)


@pytest.mark.parametrize(
    ("copies", "odd_by_counts", "kept", "damaged", "is_forked"),
    [
        ((GOOD, GOOD, LOST), "c", "", "c", False),
        ((GOOD, LOST), "b", "", "b", False),
        ((GOOD, copy(lacks=[3]), copy(lacks=[4])), "", "", "bc", False),
        ((copy(lacks=[2]), copy(lacks=[3]), copy(lacks=[3])), "", "", "abc", False),
        # Two copies count the messages and cannot read them.
        ((GOOD, LOST, LOST), "", "", "bc", False),
        # Either two have lost them, or one has missed their removal.
        ((GOOD, LOST, LOST), "a", "", "", True),
        ((GOOD, LOST, LOST), "bc", "", "", True),
        ((GOOD, LOST, LOST), "a", "a", "bc", False),
        ((GOOD, LOST, LOST), "a", "b", "a", False),
        # Under max_msgs, a copy that has lost some keeps older ones.
        (
            (copy(lacks=range(1, 11)), copy(lacks=range(1, 11)), copy(lacks=range(15, 25))),
            "c",
            "",
            "c",
            False,
        ),
        # One lost message cannot explain ten that only that copy has.
        ((LOST, LOST, copy(lacks=[3])), "c", "", "c", True),
        ((GOOD, GOOD, SWAPPED), "", "", "c", False),
        ((GOOD, SWAPPED), "", "", "b", False),
        ((GOOD, SWAPPED, SWAPPED), "", "", "", True),
        ((GOOD, GOOD, FORKED), "", "", "c", True),
        ((GOOD, GOOD, FORKED), "", "c", "ab", False),
        ((GOOD, FORKED), "", "", "", True),
        ((GOOD, GOOD, copy(changed=[5], subject=b"t")), "", "", "c", False),
        ((GOOD, GOOD, copy(changed=[5], headers=b"h")), "", "", "c", False),
        ((GOOD, copy(changed=[5], payload=b"y")), "", "", "", True),
        # Keeping a copy does not make its unreadable message right.
        ((GOOD, GOOD, copy(lacks=[3])), "", "c", "c", False),
    ],
)
async def test_who_is_blamed(copies, odd_by_counts, kept, damaged, is_forked):
    named = dict(zip("abc", copies, strict=False))
    blame = Blame(list(named), set(odd_by_counts), set(kept), has_limits=True)

    blame.add((await compared(named))[0].differences)

    assert "".join(name for name, own in blame.damage.items() if own.is_certain) == damaged
    assert blame.is_forked == is_forked


@given(some, some)
def test_ranges_without_the_deleted_sequences(gaps, deleted):
    ranges = Ranges(LAST)
    for sequence in sorted(gaps):
        ranges.add(sequence, sequence)

    assert listed(without(ranges, sorted(deleted))) == gaps - deleted


def test_a_second_reading_skips_only_the_wide_stretches():
    assert spans([(1, 2), (50, 50), (90_000, 90_001), (90_005, 90_005)]) == [(1, 50), (90_000, 90_005)]
    assert len(spans([(number * 10**6, number * 10**6) for number in range(1, 100)])) == 8


@pytest.mark.parametrize(
    ("ttl", "max_age", "expires"),
    [
        (None, 0, False),
        (None, 60, True),
        (None, 100, False),
        ("1m", 0, True),
        ("1m40s", 0, False),
        ("60", 100, True),
        (".5m", 0, True),
        ("Never", 10, False),
        ("soon", 0, False),
    ],
)
def test_a_message_that_is_a_minute_old_may_have_expired(ttl, max_age, expires):
    headers = ttl and f"NATS/1.0\r\nNats-TTL: {ttl}\r\n\r\n".encode()

    assert (
        is_expiring(Message(1, 1000 * 10**9, b"s", headers, b""), 1060, max_age, allows_ttl=True) == expires
    )


def test_no_traceback_can_show_a_message():
    assert "secret" not in repr([Message(1, 1, b"secret", b"secret", b"secret")])
