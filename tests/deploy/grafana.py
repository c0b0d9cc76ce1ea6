"""Runs the dashboards' queries in a real Prometheus."""

import re
import time

from nats_balance.demo.servers import eventually
from tests.shipped.files import dashboards, panels_of

PANELS = [panel for dashboard in dashboards().values() for panel in panels_of(dashboard)]


class View:
    """Does Grafana's part: fills the variables in, and runs the queries."""

    def __init__(self, prometheus, **chosen):
        self._prometheus, self._chosen, self.variables = prometheus, chosen, {"__interval": "1s"}

    def _filled(self, text):
        return re.sub(r"\$(\w+)", lambda match: self.variables[match[1]], text)

    async def choose(self, dashboard):
        """Returns each variable's options. One without options is empty, as in Grafana."""
        offered = {}
        for variable in dashboard["templating"]["list"][1:]:
            name = variable["name"]
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            options = await self._prometheus.api(f"label/{label}/values", **{"match[]": self._filled(series)})
            offered[name] = options
            self.variables[name] = self._chosen.get(name) or variable.get("allValue") or [*options, ""][0]
        return offered

    async def run(self, target):
        query, now = self._filled(target["expr"]), time.time()
        if target["instant"]:
            return await self._prometheus.query(query)
        return (await self._prometheus.api("query_range", query=query, start=now - 60, end=now, step=1))[
            "result"
        ]

    async def as_one_step(self, title, label):
        """A timeline, with the whole test in a single step."""
        target = next(panel for panel in PANELS if panel["title"] == title)["targets"][0]
        found = await self._prometheus.query(self._filled(target["expr"].replace("$__interval", "1h")))
        return {series["metric"][label]: float(series["value"][1]) for series in found}

    async def values(self, title):
        target = next(panel for panel in PANELS if panel["title"] == title)["targets"][0]
        return [
            float(series["value"][1]) for series in await self._prometheus.query(self._filled(target["expr"]))
        ]

    async def rows(self, title, *labels, **wanted):
        """A table's values, by those labels."""
        target = next(panel for panel in PANELS if panel["title"] == title)["targets"][0]
        return {
            tuple(series["metric"].get(label) for label in labels): float(series["value"][1])
            for series in await self._prometheus.query(self._filled(target["expr"]))
            if wanted.items() <= series["metric"].items()
        }

    async def until(self, shown):
        async def showing():
            return {title: await self.values(title) for title in shown} == shown

        await eventually(showing, f"the panels to show {shown}")

    async def without_data(self):
        empty = set()
        for panel in PANELS:
            for target in panel["targets"]:
                series = await self.run(target)
                legends = [
                    re.sub(
                        r"\{\{(\w+)\}\}", lambda m, s=item: s["metric"].get(m[1], ""), target["legendFormat"]
                    )
                    for item in series
                    if "legendFormat" in target
                ]
                assert len(legends) == len(set(legends)), panel["title"]
                if not series:
                    empty.add((panel["title"], target["refId"]))
        return empty
