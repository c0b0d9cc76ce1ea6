"""Asks a running exporter."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, TypeVar
from urllib.parse import quote

import msgspec
import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target, parse_target
from nats_balance.model.verification import Verification
from nats_balance.transport.errors import from_os_error

T = TypeVar("T")
EXPORTER_HELP = (
    "A running exporter, such as http://nats-balance:7778. Put any login in the URL, or under `exporter` in "
    "the config."
)
FromExporter = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help=f"{EXPORTER_HELP} Ask it in place of the servers, and also get what needs history.",
    ),
]

ForGates = Annotated[
    str | None,
    typer.Option(metavar="URL", help=f"{EXPORTER_HELP} A copy that it has found damaged is not counted on."),
]


class _Refusal(msgspec.Struct):
    error: str


class _ServerRow(msgspec.Struct):
    name: str
    domain: str
    maintenance: bool


class _Report(msgspec.Struct):
    servers: list[_ServerRow]
    damaged_streams: list[Verification] = []


def with_exporters_knowledge(invocation: Invocation, url: str | None) -> Invocation:
    """Add the servers that the exporter has in maintenance, and the copies that it knows to be damaged."""
    if url is None:
        return invocation
    config = invocation.config
    report = asyncio.run(_fetch_report(config, url))
    names = [
        f"{row.domain}/{row.name}" if row.domain else row.name for row in report.servers if row.maintenance
    ]
    config = replace(config, maintenance=(*config.maintenance, *names))
    return replace(invocation, config=config, known_damage=report.damaged_streams)


def damage_fetcher(config: Config, url: str) -> Callable[[], Awaitable[list[Verification]]]:
    """For a command that runs for long, and so must ask again."""
    _parse(url, config)

    async def fetch() -> list[Verification]:
        return (await _fetch_report(config, url)).damaged_streams

    return fetch


async def _fetch_report(config: Config, url: str) -> _Report:
    report, _ = await fetch_answer(config, url, ["report"], {}, _Report)
    if not report.servers:
        raise CannotTellError(
            "the exporter has read no server yet, so its maintenance list is not known, nor any damaged copy"
        )
    return report


def ask_exporter(
    invocation: Invocation, url: str, path: Sequence[str], query: Mapping[str, str], layout: type[T]
) -> tuple[T, msgspec.Raw]:
    """Return the answer of a route under /api, and the same as it came, which may have more fields."""
    if invocation.saved_file or {"targets", "context"} & invocation.inputs.flags.keys():
        raise CannotTellError("give either --exporter, or targets, --context or --from, not both")
    return asyncio.run(fetch_answer(invocation.config, url, path, query, layout))


async def fetch_answer(
    config: Config, url: str, path: Sequence[str], query: Mapping[str, str], layout: type[T]
) -> tuple[T, msgspec.Raw]:
    if not all(path) or not all(text.isprintable() for text in (*path, *query.values())):
        raise CannotTellError("a name is empty, or holds characters that cannot be printed")
    target = _parse(url, config)
    status, body = await _get(target, path, query, config)
    try:
        if status == 200:
            return msgspec.json.decode(body, type=layout), msgspec.Raw(body)
        raise CannotTellError(msgspec.json.decode(body, type=_Refusal).error)
    except (msgspec.DecodeError, UnicodeError):
        pass
    cause = "check that it is a nats-balance exporter, of this release or a later one"
    if status in (401, 403):
        cause = "put credentials in the URL, or under `exporter` in the config"
    raise CannotTellError(f"{target.label} answered HTTP {status}, without what was asked for; {cause}")


def _parse(url: str, config: Config) -> Target:
    if "://" not in url:
        has_port = re.search(r":\d+(/|$)", url.rpartition("@")[2])
        url = f"http://{url}" if has_port else f"http://{url.rstrip('/')}:{config.listen.port}"
    try:
        target = parse_target(url)
    except ValueError:
        raise CannotTellError(
            "--exporter is not of the form http[s]://[user:password@]host[:port][/path]"
        ) from None
    if target.scheme not in ("http", "https"):
        raise CannotTellError("--exporter takes the exporter's own http:// or https:// URL, not a server's")
    return target


async def _get(
    target: Target, path: Sequence[str], query: Mapping[str, str], config: Config
) -> tuple[int, bytes]:
    # Imported late, because most commands that can ask an exporter are not asked to.
    import aiohttp
    from yarl import URL

    login, secure = config.exporter, target.scheme == "https"
    route = "/".join(quote(part, safe="") for part in path)
    url = URL.build(scheme=target.scheme, host=target.host, port=target.port)
    url = url.with_path(f"{target.base_path}/api/{route}", encoded=True).with_query(query)
    authorization = login.authorization(target)
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=config.timeout)) as session,
            session.get(
                url,
                headers={"Authorization": authorization} if authorization else {},
                allow_redirects=False,
                ssl=login.tls.context() if secure else True,
                server_hostname=login.tls.server_name if secure else None,
            ) as response,
        ):
            return response.status, await response.read()
    except TimeoutError:
        cause = f"no answer within {config.timeout:g} s"
    except aiohttp.ClientConnectorError as error:
        cause = str(
            from_os_error(error.__cause__ if isinstance(error.__cause__, OSError) else error, "exporter")
        )
    except aiohttp.ClientError:
        cause = "the connection broke, or the answer is not HTTP; check the scheme and the port"
    raise CannotTellError(f"cannot ask the exporter at {target.label}: {cause}")
