"""Accounts' tiered limits, which are read one account at a time."""

from collections import Counter

from bench.fleet import Fleet
from bench.replies import answer
from nats_balance.reader.reader import Reader
from tests.support.clock import SimulatedClock
from tests.support.exporter import configure
from tests.support.in_memory import InMemoryConnector

FAILING, *OTHERS = ACCOUNTS = ["A" + letter * 55 for letter in "BCD"]


class OperatorMode:
    """Its accounts' limits are in their JWTs, and one of those cannot be read."""

    def __init__(self):
        self.fleet, self.limit, self.asked = Fleet.of(3), 10**6, Counter()
        self.names = list(self.fleet.servers)
        for account in ACCOUNTS:
            self.fleet.add_stream("S", [0, 1, 2], account=account, size=1000)

    def next_poll(self):
        pass

    def answer(self, name, page, query):
        if page == "accountz":
            self.asked[query["acc"]] += 1
            limits = {"tiered_limits": {"R3": {"disk_storage": self.limit}}}
            return (
                None
                if query["acc"] == FAILING
                else {"account_detail": {"decoded_jwt": {"nats": {"limits": limits}}}}
            )
        reply = answer(self.fleet, name, page, query)
        for account in reply["account_details"] if page == "jsz" else ():
            account.update(reserved_memory=0, reserved_storage=0)
        return reply


async def test_an_account_that_cannot_be_read_costs_only_itself_and_is_reported():
    system, clock = OperatorMode(), SimulatedClock()
    async with Reader(configure(targets=["127.0.0.1:1"]), clock, InMemoryConnector(system)) as reader:
        for system.limit in (10**6, 2 * 10**6):
            for _ in range(25):
                clock.seconds += 15
                snapshot = (await reader.read()).snapshot
            limits = {quota.account: quota.limit for quota in snapshot.domains[0].quotas}
            # An R3 tier's limit is for each of the three copies.
            assert limits == dict.fromkeys(OTHERS, 3 * system.limit)

    assert all(FAILING in server.unread["accountz"].why for server in snapshot.servers)
    assert system.asked[FAILING] <= 13
