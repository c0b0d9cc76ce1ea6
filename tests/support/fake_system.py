"""An Estate behind a fake client and a fake poller, on which `apply` takes no time."""

import contextlib
import json
from types import SimpleNamespace
from unittest import mock

# Before anything is patched, or a command would keep the fake that it imported.
from nats_balance.cli import apply, can_remove, plan, what_if  # noqa: F401
from nats_balance.common.failures import Failures
from tests.support.estate import MIB
from tests.support.exporter import run_here

TARGET = "nats://sys:sys@127.0.0.1:1"


class FakeSystem:
    """As on a real server, a replicated stream's old copy is dropped early: here at the second poll."""

    def __init__(self, estate):
        self.estate = estate
        self.allowed = {"sys": lambda account: True}
        """By user, which accounts' streams it may move."""
        self.server_id = "n0"
        self.bytes_per_poll = MIB
        self.drops_early = True
        self.picks = lambda candidates: candidates[0]
        self.elects = lambda preferred: preferred
        self.answers = True
        self.step_down_errors = []
        """The error codes that the next step-downs get, one each."""
        self.before_poll = lambda: None
        self.moves, self.cancelled, self.step_downs = [], [], []
        self.most_at_once = 0
        self._under_way = {}
        """By stream: the source, and the polls since the request."""

    async def apply(self, *arguments, target=TARGET, **options):
        with self._in_place():
            return await run_here("apply", "--yes", target, *arguments, **options)

    async def ask(self, *arguments):
        with self._in_place():
            return await run_here(*arguments, TARGET)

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
            is_whole = stream.copied == stream.bytes and state[1] > 2
            if is_whole or (self.drops_early and stream.replicas > 1 and state[1] == 2):
                self.estate.relocate(stream, source, stream.arriving)
            if is_whole:
                stream.arriving = ""
                del self._under_way[name]

    def _reply(self, user, subject, body):
        words = subject.split(".")
        if "MOVE" in words or "CANCEL_MOVE" in words:
            if not self.allowed.get(user, lambda _: False)(words[-2]):
                raise TimeoutError
            return self._move(words[-1], body) if "MOVE" in words else self._cancel(words[-1])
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
        raft_group = f"{stream.account}/{words[-1]}"
        return {"cluster": {"leader": stream.leader, "raft_group": raft_group, "replicas": peers}}

    def _move(self, name, body):
        if body["server"] not in self.estate.machines:
            return {"error": {"err_code": 10044, "description": "no such server"}}
        stream = self.estate.streams[name]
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
        stream = self.estate.streams[name]
        self.cancelled.append(name)
        stream.members.remove(stream.arriving)
        stream.arriving = ""
        del self._under_way[name]
        return {}

    @contextlib.contextmanager
    def _in_place(self):
        async def poll():
            self._advance()
            self.before_poll()
            return SimpleNamespace(snapshot=self.estate.snapshot())

        def poller(*_):
            return contextlib.nullcontext(
                SimpleNamespace(poll=poll, poll_until_sure=poll, failures=Failures())
            )

        async def connect(url, *_):
            async def request(subject, payload, _):
                reply = self._reply(url.user.value, subject, json.loads(payload or b"{}"))
                return SimpleNamespace(data=json.dumps(reply).encode())

            return SimpleNamespace(request=request, is_connected=True, close=mock.AsyncMock())

        with contextlib.ExitStack() as stack:
            for module in ("cli.apply_data", "cli.apply_leaders", "cli.rates", "collect.poller"):
                stack.enter_context(mock.patch(f"nats_balance.{module}.Poller", poller))
            for module in ("apply_data", "apply_leaders"):
                # Only the main thread may handle signals.
                stack.enter_context(mock.patch(f"nats_balance.cli.{module}.until_signal", lambda work: work))
            stack.enter_context(
                mock.patch.multiple(
                    "nats_balance.transport.system.nats_client",
                    connect=connect,
                    server_id_at=mock.AsyncMock(return_value=self.server_id),
                )
            )
            yield
