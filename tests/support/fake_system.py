"""An Estate in memory that moves streams and leaders, on which `apply` takes no time."""

import json

from bench import replies
from nats_balance.transport.errors import ReadError
from tests.support import estate_replies
from tests.support.clock import SimulatedClock
from tests.support.estate import MIB, Estate
from tests.support.exporter import run_in_process
from tests.support.in_memory import InMemoryConnector

TARGET = "nats://sys:sys@127.0.0.1:1"
OWNER = ("--account", "APP=nats://app:app@127.0.0.1:1")


class _Connection:
    def __init__(self, system, user):
        self._system, self._user, self.is_connected = system, user, True

    async def ask(self, subject, payload, timeout, pattern=""):
        try:
            return json.dumps(self._system.reply(self._user, subject, json.loads(payload or b"{}"))).encode()
        except TimeoutError:
            raise ReadError("timeout", "there is no answer") from None

    async def subscribe(self, subject, queue):
        self._system.subscriptions[self] = {"subject": subject, "qgroup": queue}

    def may_not_subscribe(self, subject):
        return False

    async def flush(self, timeout):
        pass

    async def close(self):
        self.is_connected = False
        self._system.subscriptions.pop(self, None)


class _Connector(InMemoryConnector):
    async def connect(self, login, timeout, name="", via=None):
        return _Connection(self.system, login.url.user.value)

    async def server_id(self, login, timeout):
        return self.system.stranger or replies.server_id(self.system.fleet, "n0")


class FakeSystem:
    """As on a real server, a replicated stream's old copy is dropped early: here at the second poll."""

    def __init__(self, estate):
        self.estate, self.clock, self.connector = estate, SimulatedClock(), _Connector(self)
        self.fleet, self.polls = None, 0
        self.allowed = {"sys": lambda account: True}
        """By user, which accounts' streams it may move."""
        self.stranger = ""
        """The id of a server of another system, if the logins lead there."""
        self.bytes_per_poll = MIB
        self.drops_early = True
        self.picks = lambda candidates: candidates[0]
        self.elects = lambda preferred: preferred
        self.answers = True
        self.step_down_errors = []
        """The error codes that the next step-downs get, one each."""
        self.before_poll = lambda: None
        self.moves, self.cancelled, self.step_downs = [], [], []
        self.refusals = {}
        """By stream, why the server refuses its move."""
        self.subscriptions = {}
        self.most_at_once = 0
        self._under_way = {}
        """By stream: the source, and the polls since the request."""

    def apply(self, *arguments, target=TARGET, env=None):
        return self.ask("apply", "--yes", *arguments, target=target, env=env)

    def ask(self, *arguments, target=TARGET, env=None):
        return run_in_process(*arguments, target, env=env, clock=self.clock, connector=self.connector)

    @property
    def names(self):
        return list(self.estate.machines)

    def next_poll(self):
        self.polls += 1
        self._advance()
        self.before_poll()
        self.fleet = estate_replies.as_fleet(self.estate, self.clock.now())

    def answer(self, name, page, query):
        if page == "subsz" and "acc" not in query:
            return {"num_subscriptions": 1, "subscriptions_list": list(self.subscriptions.values())}
        return estate_replies.answer(self.estate, self.fleet, name, page, query)

    def begin(self, name, source, destination):
        stream = self.estate.streams[name]
        stream.members.append(destination)
        stream.arriving, stream.copied = destination, 0
        self._under_way[name] = [source, 0]
        self.most_at_once = max(self.most_at_once, len(self._under_way))

    def _advance(self):
        for name, state in list(self._under_way.items()):
            stream, source = self.estate.streams[name], state[0]
            if not self.estate.machines[stream.arriving].up:
                continue
            state[1] += 1
            stream.copied = min(stream.bytes, stream.copied + self.bytes_per_poll)
            is_complete = stream.copied == stream.bytes and state[1] > 2
            if is_complete or (self.drops_early and stream.replicas > 1 and state[1] == 2):
                self.estate.relocate(stream, source, stream.arriving)
            if is_complete:
                stream.arriving = ""
                del self._under_way[name]

    def reply(self, user, subject, body):
        words = subject.split(".")
        if "MOVE" in words or "CANCEL_MOVE" in words:
            if not self.allowed.get(user, lambda _: False)(words[-2]):
                raise TimeoutError
            return self._move(words[-1], body) if "MOVE" in words else self._cancel(words[-1])
        if "CONSUMER" in words and "NAMES" in words:
            names = list(self.estate.streams[words[-1]].consumers)
            return {"total": len(names), "consumers": names}
        if "NAMES" in words:
            names = [name for name, stream in self.estate.streams.items() if stream.account == user.upper()]
            return {"total": len(names), "streams": names}
        if "STEPDOWN" in words and self.step_down_errors:
            return {"error": {"err_code": self.step_down_errors.pop(0), "description": "not now"}}
        if "META" in words:
            self.estate.meta_leader = body["placement"]["preferred"]
            return {}
        stream = self.estate.streams[words[-1]]
        if "STEPDOWN" in words:
            self.step_downs.append(words[-1])
            stream.leader = self.elects(body["placement"]["preferred"])
        peers = [
            {"name": name, "current": True, "active": 1} for name in stream.members if name != stream.leader
        ]
        raft_group = replies.group_name(self.fleet.accounts[stream.account][words[-1]])
        return {"cluster": {"leader": stream.leader, "raft_group": raft_group, "replicas": peers}}

    def _move(self, name, body):
        if body["server"] not in self.estate.machines:
            return {"error": {"err_code": 10044, "description": "no such server"}}
        stream = self.estate.streams[name]
        if name in self.refusals:
            return {"error": {"err_code": 10052, "description": self.refusals[name]}}
        assert not stream.arriving
        assert all(machine.up for machine in self.estate.machines.values())
        destination = self.picks(self.estate.candidates(stream, body["server"], body["tags"]))
        if destination is None:
            return {"error": {"err_code": 10005, "description": "no suitable peers"}}
        self.moves.append((name, body["server"], destination))
        self.begin(name, body["server"], destination)
        if not self.answers:
            raise TimeoutError
        return {}

    def _cancel(self, name):
        if name not in self.estate.streams:
            return {"error": {"err_code": 10059, "description": "stream not found"}}
        stream = self.estate.streams[name]
        self.cancelled.append(name)
        stream.members.remove(stream.arriving)
        stream.arriving = ""
        del self._under_way[name]
        return {}


def three_and_a_spare(streams=1, size=4 * MIB, spares=1, **settings):
    estate = Estate.of(3 + spares, **settings)
    for number in range(streams):
        estate.add(f"S{number}", "n0", "n1", "n2", bytes=size)
    return FakeSystem(estate)


def once_moving(system, action, after=1):
    """Runs at every poll, from that many after the first request."""
    polls = []

    def before_poll():
        polls.extend(system.moves[:1])
        if len(polls) >= after:
            action()

    system.before_poll = before_poll
