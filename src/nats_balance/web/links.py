"""Links to the pages. They are relative, so that they work behind a path prefix."""

import re
import shlex
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape

from nats_balance.common.text import printable
from nats_balance.report.catalog import Catalog

_WORD = re.compile(r"([^\s(]*[^\s(),.;:])")


class Links:
    def __init__(self, root: str, catalog: Catalog | None = None) -> None:
        self.root = root
        """From the page at hand to the status page."""
        self._catalog = catalog
        self._servers = {s.name: s.domain for s in catalog.assessment.snapshot.servers} if catalog else {}
        self._has_domains = bool(catalog and len(catalog.assessment.domains) > 1)

    def to(self, *path: str, **query: object) -> str:
        """`domain` is left out where there is only one."""
        if not self._has_domains:
            query.pop("domain", None)
        given = urlencode({key: value for key, value in query.items() if value is not None})
        return self.root + "/".join(quote(part, safe="") for part in path) + (f"?{given}" if given else "")

    def server(self, name: str, domain: str | None = None) -> Markup:
        if name not in self._servers:
            return escape(printable(name))
        return _link(self.to("servers", name, domain=domain), name)

    def stream(self, account: str, stream: str, domain: str | None = None, text: str = "") -> Markup:
        return _link(self.to("streams", account, stream, domain=domain), text or f"{account}/{stream}")

    def in_sentence(self, sentence: str, domain: str | None = None) -> Markup:
        """With a link on each word that names a server, a stream or a consumer."""
        return Markup("").join(self._word(part, domain) for part in _WORD.split(sentence))

    def with_commands(self, sentence: str) -> Markup:
        """For our own advice, where backticks mark a command. One that a page can answer is a link."""
        parts = enumerate(sentence.split("`"))
        return Markup("").join(self._command(part) if n % 2 else escape(printable(part)) for n, part in parts)

    def _command(self, line: str) -> Markup:
        code = Markup("<code>{}</code>").format(printable(line))
        address = self._page_for(line)
        return Markup('<a href="{}">{}</a>').format(address, code) if address else code

    def _page_for(self, line: str) -> str | None:
        try:
            words = shlex.split(line)
        except ValueError:
            return None
        match words:
            case ["nats-balance", "runbook", name]:
                return self.to("runbooks", name)
            case ["nats-balance", "check"]:
                return self.root
            case ["nats-balance", "events", *flags]:
                pairs = zip(flags[::2], flags[1::2], strict=False)
                return self.to("events", **{flag.removeprefix("--"): value for flag, value in pairs})
        return None

    def _word(self, word: str, domain: str | None) -> Markup:
        if word in self._servers:
            return self.server(word, domain)
        if self._catalog and "/" in word:
            for name in (word, word.rpartition("/")[0]):
                if "/" in name and (found := self._catalog.streams_named(name)):
                    own = found[0].domain if len(found) == 1 else domain
                    return self.stream(found[0].account, found[0].stream, own, word)
        return escape(printable(word))


def _link(address: str, text: str) -> Markup:
    return Markup('<a class="name" href="{}">{}</a>').format(address, printable(text))
