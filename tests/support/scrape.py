"""Reads /metrics the way Prometheus would."""

import math

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            (sample.name.removeprefix("nats_balance_"), sample.labels, sample.value)
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        ]
        assert len(self.series) == len(self.samples), "a series is repeated"
        assert all(math.isfinite(value) for _, _, value in self.samples)

    @property
    def series(self):
        return {
            (name, frozenset(item for item in labels.items() if item[1])) for name, labels, _ in self.samples
        }

    def select(self, name, **wanted):
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and all(labels.get(key, "") == text for key, text in wanted.items())
        ]

    def value(self, name, **wanted):
        """The one matching series, or None if there is none."""
        matches = self.select(name, **wanted)
        assert len(matches) <= 1, matches
        return matches[0][1] if matches else None

    def by(self, label, name, **wanted):
        return {labels[label]: value for labels, value in self.select(name, **wanted)}

    def by_server(self, name, **wanted):
        return self.by("server_name", name, **wanted)

    @property
    def statuses(self):
        return {labels["check"]: labels["status"] for labels, value in self.select("check_status") if value}

    def status(self, check, **scope):
        current = [
            labels["status"] for labels, value in self.select("check_status", check=check, **scope) if value
        ]
        assert len(current) <= 1, current
        return current[0] if current else None

    def findings(self, check, *labels):
        """The given labels of each finding, as a set."""
        found = [tuple(own.get(label) for label in labels) for own, _ in self.select("finding", check=check)]
        return {values if len(labels) > 1 else values[0] for values in found}

    @property
    def elections(self):
        return self.by("kind", "elections_total")
