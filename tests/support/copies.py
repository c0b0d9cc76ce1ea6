"""One simulated stream, whose copies a test edits and then has judged."""

from bench.fleet import Fleet
from tests.support.exporter import run_here


def one_stream():
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2], size=45_000).add_consumer("c")
    return fleet


def serve(simulation, change, **config):
    """`change` is given a server's name, the number of this poll, the stream's detail and the whole reply."""

    def editor(name):
        def edit(page, reply):
            for account in reply["account_details"] if page == "jsz" else ():
                for stream in account["stream_detail"]:
                    stream.get("config", {}).update(config)
                    change(name, simulation.requests[name, "varz"], stream, reply)

        return edit

    simulation.edit = {name: editor(name) for name in simulation.urls}


async def verdicts(simulation):
    """Who `check` blames, and who may restart."""
    urls = simulation.urls.values()
    report = (await run_here("check", "--json", *urls)).json
    (check,) = [check for check in report["checks"] if check["id"] == "replica_diverged"]
    assert check["status"] != "unknown"
    may_restart = [
        name for name in simulation.urls if (await run_here("can-restart", "--server", name, *urls)).code == 0
    ]
    return [finding["server_name"] for finding in check["findings"]], may_restart


def as_follower(simulation, role, silent_seconds, **state):
    """FOLLOWER has had 10 of the 45 messages of S, and reports no lag."""
    simulation.fleet.add_stream("FOLLOWER", [0, 1, 2], size=10_000)
    origin = {"name": "S", "lag": 0, "active": silent_seconds * 10**9}

    def change(_name, _poll, stream, _reply):
        if stream["name"] == "FOLLOWER":
            stream |= {"mirror": origin} if role == "mirror" else {"sources": [origin]}
            stream["state"] |= state
            stream.get("config", {}).update({"mirror": origin} if role == "mirror" else {"sources": [origin]})

    serve(simulation, change)
