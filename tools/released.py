"""Lists everything that users may depend on, one line each. tests/released.txt records those lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec.inspect
import yaml
from typer.main import get_command

from nats_balance.checks.model import STATUSES
from nats_balance.cli.app import COMMANDS, app
from nats_balance.cli.exits import BY_STATUS
from nats_balance.common.clock import Clock
from nats_balance.config.access import AccountLogin
from nats_balance.config.fields import leaves
from nats_balance.config.schema import Config
from nats_balance.config.web import WebConfig
from nats_balance.daemon.logs import make_logger
from nats_balance.daemon.loop import PollLoop
from nats_balance.guard import routes as guard_routes
from nats_balance.guard.admission import Admission
from nats_balance.metrics.exposition import DOCUMENTED
from nats_balance.metrics.family import PREFIX
from nats_balance.model import events
from nats_balance.reader.reader import Reader
from nats_balance.report import details
from nats_balance.report.answers import (
    ApplyAnswer,
    PlanAnswer,
    RemovalAnswer,
    RestartAnswer,
    RollAnswer,
    WhatIfAnswer,
)
from nats_balance.report.model import Report
from nats_balance.report.timeline import EventsAnswer
from nats_balance.report.verification import VerifyAnswer
from nats_balance.transport.connector import Connector
from nats_balance.web.app import make_app
from nats_balance.web.security import PortSecurity

ROOT = Path(__file__).parents[1]
_JSON = {
    "check": Report,
    "what-if": WhatIfAnswer,
    "can-restart": RestartAnswer,
    "can-remove": RemovalAnswer,
    "plan": PlanAnswer,
    "apply": ApplyAnswer,
    "roll": RollAnswer,
    "verify": VerifyAnswer,
    "stream": details.StreamAnswer,
    "server": details.ServerAnswer,
    "account": details.AccountAnswer,
    "/api/streams": details.StreamsAnswer,
    "/api/rates": details.RatesAnswer,
    "/api/findings": details.FindingsAnswer,
    "events": EventsAnswer,
    **{f"event {name}": layout for name, layout in events.TYPES.items()},
}


def interface() -> set[str]:
    parts = (_commands, _settings, _metrics, _routes, _json, _rules, _dashboards, _chart_values)
    return {line for part in parts for line in part()}


def _commands() -> Iterator[str]:
    root: Any = get_command(app)
    for name, command in {
        "nats-balance": root,
        **{name: root.get_command(None, name) for name in COMMANDS},
    }.items():
        yield f"command {name}"
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"flag {name} {flag}"
    for status in STATUSES:
        yield f"exit check {status} {BY_STATUS[status]}"


def _settings() -> Iterator[str]:
    for file, layout in (("config", Config), ("config account", AccountLogin), ("web config", WebConfig)):
        for key, _ in leaves(layout):
            yield f"{file} {'.'.join(key)}"


def _metrics() -> Iterator[str]:
    for families in DOCUMENTED.values():
        for family in families:
            yield f"metric {PREFIX}{family.name} {family.type}"
            for label in family.labels:
                yield f"label {PREFIX}{family.name} {label}"


def _routes() -> Iterator[str]:
    clock = Clock()
    for resource in make_app(PollLoop(Config(), Config, clock), PortSecurity(None), clock).router.resources():
        yield f"route {resource.canonical}"
    admission = Admission(Reader(Config(), clock, Connector()), None, None, make_logger(Config()))
    for resource in guard_routes.make_app(admission, PortSecurity(None)).router.resources():
        yield f"route guard {resource.canonical}"


def _json() -> Iterator[str]:
    for command, layout in _JSON.items():
        for path in _fields_of_type(msgspec.inspect.type_info(layout), ""):
            yield f"json {command} {path}"


def _fields_of_type(layout: msgspec.inspect.Type, path: str) -> Iterator[str]:
    match layout:
        case msgspec.inspect.StructType():
            for field in layout.fields:
                yield f"{path}.{field.encode_name}"
                yield from _fields_of_type(field.type, f"{path}.{field.encode_name}")
        case msgspec.inspect.UnionType():
            for choice in layout.types:
                yield from _fields_of_type(choice, path)
        case msgspec.inspect.CollectionType():
            yield from _fields_of_type(layout.item_type, f"{path}[]")
        case msgspec.inspect.DictType():
            if isinstance(layout.key_type, msgspec.inspect.LiteralType):
                # No server has a figure of the kind "meta".
                yield from (f"{path}.{key}" for key in layout.key_type.values if key != "meta")
            yield from _fields_of_type(layout.value_type, f"{path}[]")


def _rules() -> Iterator[str]:
    for group in yaml.safe_load((ROOT / "alerts" / "rules.yaml").read_text())["groups"]:
        for rule in group["rules"]:
            if "alert" in rule:
                yield f"alert {rule['alert']} {rule['labels']['severity']}"
            else:
                yield f"recording {rule['record']}"


def _dashboards() -> Iterator[str]:
    for file in (ROOT / "dashboards").glob("*.json"):
        yield f"dashboard {json.loads(file.read_text())['uid']}"


def _chart_values() -> Iterator[str]:
    schema = json.loads((ROOT / "helm" / "nats-balance" / "values.schema.json").read_text())

    def properties(node: dict[str, Any], path: str) -> Iterator[str]:
        if "$ref" in node:
            node = schema["definitions"][node["$ref"].rpartition("/")[2]]
        for name, child in node.get("properties", {}).items():
            yield f"chart {path}.{name}"
            yield from properties(child, f"{path}.{name}")

    return properties(schema, "")
