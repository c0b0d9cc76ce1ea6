"""The shipped rules and routes, with their durations shortened so that a test can outlast them."""

import re

from tests.shipped.files import ALERTMANAGER, RULES, read_yaml, rules_in, seconds

SPEED = 6
# NATS does not hurry: an election after a crash still takes up to 10 s.
_SHORTEST_WAIT = 15


def _shorter(duration, speed=SPEED, at_least=1):
    return f"{max(seconds(duration) // speed, at_least)}s"


def hurried_rules():
    document = read_yaml(RULES)
    for group in document["groups"]:
        group["interval"] = "1s"
    for rule in rules_in(document):
        expression = re.sub(r"\[(\d+[smhd])\]", lambda match: f"[{_shorter(match[1])}]", rule["expr"])
        rule["expr"] = re.sub(r"(uptime_seconds\{.*?\} < \d+)", rf"\1 / {SPEED}", expression)
        if "for" in rule:
            rule["for"] = _shorter(rule["for"], at_least=_SHORTEST_WAIT)
        if "keep_firing_for" in rule:
            rule["keep_firing_for"] = _shorter(rule["keep_firing_for"])
    return document


def hurried_routes(webhook_url):
    """Each receiver posts to `webhook_url`."""
    config = read_yaml(ALERTMANAGER)
    for route in (config["route"], *config["route"]["routes"]):
        # group_wait spans the 15 s by which NATS's groups can differ in noticing a loss.
        for key, speed in (("group_wait", 2), ("group_interval", 60)):
            if key in route:
                route[key] = _shorter(route[key], speed)
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": webhook_url, "send_resolved": True}]
    return config
