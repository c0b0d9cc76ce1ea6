"""Writes contexts as the nats CLI does: every field, in its order, with no line break at the end."""

import json

_TEXTS = (
    "description url socks_proxy token user password creds nkey cert key ca nsc jetstream_domain "
    "jetstream_api_prefix jetstream_event_prefix inbox_prefix user_jwt user_seed color_scheme"
)
_WINDOWS = {"windows_cert_store": "", "windows_cert_match_by": "", "windows_cert_match": ""}


def save_context(home, name, **fields):
    """`home` is what XDG_CONFIG_HOME names."""
    empty = dict.fromkeys(_TEXTS.split(), "") | {"tls_first": False} | _WINDOWS
    file = home / "nats" / "context" / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"name": name} | empty | {"windows_ca_certs_match": None} | fields, indent=2))
    return file
