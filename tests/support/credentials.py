"""Keys, JWTs and certificates, made afresh for each test."""

import base64
import itertools
import json
import os
import re

import nkeys
import trustme

from tests.support.programs import ROOT

OPTIONAL = [
    f"$SYS.REQ.SERVER.*.{page}" for page in ("HEALTHZ", "ROUTEZ", "GATEWAYZ", "ACCOUNTZ", "SUBSZ", "CONNZ")
]
"""The first release did not ask for these."""
_ISSUED_AT = itertools.count(1)
"""A resolver keeps the JWT that was issued later."""


def documented_permissions(optional=True):
    """Read from the manual, so that what it promises is what is tested."""
    text = (ROOT / "docs" / "system-account.md").read_text().partition("## Credentials")[0]
    lists = re.findall(r"(publish|subscribe): (\[.*?\])", text, re.DOTALL)
    permissions = {action: json.loads(subjects) for action, subjects in lists}
    if not optional:
        permissions["publish"] = [subject for subject in permissions["publish"] if subject not in OPTIONAL]
    return permissions


class Key:
    def __init__(self, prefix):
        self.seed = nkeys.encode_seed(os.urandom(32), prefix).decode()
        self._pair = nkeys.from_seed(bytearray(self.seed.encode()))
        self.public = self._pair.public_key.decode()

    def issue(self, subject, name, audience="", expires=0, **nats):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        claims = {
            "jti": name,
            "iat": next(_ISSUED_AT),
            "exp": expires,
            "iss": self.public,
            "sub": subject,
            "aud": audience,
            "name": name,
            "nats": {"version": 2, **nats},
        }
        signed = ".".join(
            encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
        )
        return f"{signed}.{encode(self._pair.sign(signed.encode()))}"


def claims_of(jwt):
    return json.loads(base64.urlsafe_b64decode(jwt.split(b".")[1] + b"=="))


class Operator:
    def __init__(self):
        self._key, self._accounts = Key(nkeys.PREFIX_BYTE_OPERATOR), {}
        self.system = self.account("SYS", jetstream=False)

    def account(self, name, jetstream=True, tiers=None):
        key = Key(nkeys.PREFIX_BYTE_ACCOUNT)
        limits = dict.fromkeys(("subs", "data", "payload", "imports", "exports", "conn", "leaf"), -1) | {
            "wildcards": True
        }
        if tiers:
            counts = {"streams": -1, "consumer": -1}
            limits["tiered_limits"] = {tier: {"disk_storage": size, **counts} for tier, size in tiers.items()}
        elif jetstream:
            limits |= dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
        self._accounts[key.public] = self._key.issue(key.public, name, type="account", limits=limits)
        return key

    def reissue(self, account, expires=0, **limits):
        """Returns the account's new JWT."""
        claims = claims_of(self._accounts[account.public].encode())
        limits = claims["nats"]["limits"] | limits
        name = f"{claims['name']}+"
        jwt = self._key.issue(account.public, name, expires=expires, type="account", limits=limits)
        self._accounts[account.public] = jwt
        return jwt

    def govern_with_pushes(self, server):
        """The server knows only the system account, and stores the others as they are pushed."""
        self.govern(server)
        server.settings["resolver"] = {"type": "full", "dir": str(server.folder / "jwt")}
        server.settings["resolver_preload"] = {self.system.public: self._accounts[self.system.public]}

    def govern(self, server):
        del server.settings["accounts"]
        server.settings |= {
            "operator": self._key.issue(self._key.public, "operator", type="operator"),
            "system_account": self.system.public,
            "resolver": "MEMORY",
            "resolver_preload": self._accounts,
        }


def write_creds(file, account, **claims):
    user = Key(nkeys.PREFIX_BYTE_USER)
    jwt = account.issue(user.public, "user", type="user", subs=-1, data=-1, payload=-1, **claims)
    file.write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )
    return file


class Authority:
    def __init__(self, folder, name="ca"):
        self._ca, self._folder = trustme.CA(), folder
        self.file = str(folder / f"{name}.pem")
        self._ca.cert_pem.write_to_path(self.file)

    def issue(self, file_name, *identities):
        certificate = self._ca.issue_cert(*identities)
        files = {
            "cert_file": str(self._folder / f"{file_name}.crt"),
            "key_file": str(self._folder / f"{file_name}.key"),
        }
        certificate.cert_chain_pems[0].write_to_path(files["cert_file"])
        certificate.private_key_pem.write_to_path(files["key_file"])
        return files
