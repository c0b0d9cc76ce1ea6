"""A real Prometheus and Alertmanager on loopback, and a webhook that keeps what it is sent."""

import contextlib

import aiohttp
import yaml
from aiohttp import web

from nats_balance.demo.servers import eventually
from tests.deploy.hurry import hurried_routes, hurried_rules
from tests.support.processes import running
from tests.support.programs import need


async def _until_ready(process, address):
    async def ready():
        assert process.poll() is None, f"{process.args[0]} has exited"
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{address}/-/ready") as response:
                return response.ok
        return False

    await eventually(ready, f"{address} to be ready")


def _written(file, document):
    file.write_text(yaml.safe_dump(document))
    return file


class Alertmanager:
    def __init__(self, address):
        self.address = address
        self.delivered = []
        """Each notification that reached the webhook."""

    @classmethod
    async def start(cls, lab):
        self, webhook_port = cls(f"127.0.0.1:{lab.ports.take()}"), lab.ports.take()
        app = web.Application()
        app.router.add_post("/", self._receive)
        runner = web.AppRunner(app)
        await runner.setup()
        lab.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", webhook_port).start()
        config = _written(lab.folder / "routes.yaml", hurried_routes(f"http://127.0.0.1:{webhook_port}/"))
        process = lab.stack.enter_context(
            running(
                lab.folder / "alertmanager.log",
                need("alertmanager"),
                f"--config.file={config}",
                f"--storage.path={lab.folder / 'alertmanager'}",
                f"--web.listen-address={self.address}",
                "--cluster.listen-address=",
            )
        )
        await _until_ready(process, self.address)
        return self

    async def _receive(self, request):
        self.delivered.append(await request.json())
        return web.Response()

    async def until_delivered(self, status):
        async def arrived():
            return next((note for note in self.delivered if note["status"] == status), None)

        return await eventually(arrived, f"a {status} notification", timeout=200)

    async def post(self, *label_sets):
        alerts = [{"labels": labels} for labels in label_sets]
        url = f"http://{self.address}/api/v2/alerts"
        async with aiohttp.request("POST", url, json=alerts, raise_for_status=True):
            pass

    async def alerts(self, inhibited=True):
        """The labels of the alerts that it holds."""
        url = f"http://{self.address}/api/v2/alerts?inhibited={str(inhibited).lower()}"
        async with aiohttp.request("GET", url, raise_for_status=True) as response:
            return [alert["labels"] for alert in await response.json()]

    async def until_it_holds(self, *names):
        async def holds():
            return {labels["alertname"] for labels in await self.alerts()} >= set(names)

        await eventually(holds, f"{names} to fire", timeout=200)


class Prometheus:
    def __init__(self, address):
        self.address = address

    @classmethod
    async def start(cls, lab, exporters, alertmanager=None, guard=None):
        """`exporters` holds each daemon with its target labels. `guard` is one more such pair."""
        self = cls(f"127.0.0.1:{lab.ports.take()}")
        jobs = {"nats-balance": exporters, "nats-balance-guard": [guard] if guard else []}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(_written(lab.folder / "rules.yaml", hurried_rules()))],
            "scrape_configs": [
                {
                    "job_name": job,
                    "static_configs": [
                        {"targets": [f"127.0.0.1:{daemon.port}"], "labels": labels} for daemon, labels in own
                    ],
                }
                for job, own in jobs.items()
            ],
        }
        if alertmanager:
            config["alerting"] = {
                "alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]
            }
        process = lab.stack.enter_context(
            running(
                lab.folder / "prometheus.log",
                need("prometheus"),
                f"--config.file={_written(lab.folder / 'prometheus.yaml', config)}",
                f"--storage.tsdb.path={lab.folder / 'prometheus'}",
                f"--web.listen-address={self.address}",
            )
        )
        await _until_ready(process, self.address)
        await self.until(f"count(nats_balance_last_poll_timestamp_seconds) == {len(exporters)}")
        return self

    async def api(self, path, **parameters):
        async with aiohttp.request("GET", f"http://{self.address}/api/v1/{path}", params=parameters) as reply:
            body = await reply.json()
        assert body["status"] == "success", (body, parameters)
        return body["data"]

    async def query(self, expression):
        return (await self.api("query", query=expression))["result"]

    async def until(self, expression, timeout=120):
        return await eventually(lambda: self.query(expression), expression, timeout)

    async def until_quiet(self):
        """Until the rules run and no alert is even pending."""
        await self.until("domain:nats_balance_blind:bool == 0 unless on () ALERTS")

    async def alerts_ever(self, state):
        series = await self.query(f'count_over_time(ALERTS{{alertstate="{state}"}}[1h])')
        return {item["metric"]["alertname"] for item in series}

    async def assert_every_rule_ran_without_error(self):
        (group,) = (await self.api("rules"))["groups"]
        assert [rule for rule in group["rules"] if rule["health"] != "ok"] == []
