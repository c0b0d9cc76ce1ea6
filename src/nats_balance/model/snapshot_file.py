"""Saves and loads one poll."""

import json
import os
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from nats_balance.common.failures import UserError
from nats_balance.model.snapshot import EXPIRY, MOVE_HAZARDS, Snapshot, Unread

FORMAT = "nats-balance-snapshot"
VERSION = 4
MAX_BYTES = 512 * 2**20


class SnapshotFileError(UserError):
    """The message names the file and the cause."""


class _File(msgspec.Struct):
    format: str = ""
    version: int = 0
    snapshot: msgspec.Raw = msgspec.Raw(b"null")


class _Stored(Snapshot, frozen=True):
    compared: bool = False
    """Only in format 2, where it is false for a poll of format 1 that was saved again."""


def save(snapshot: Snapshot, file: Path) -> None:
    """Write the file atomically, so that a failure leaves an earlier one as it was."""
    data = msgspec.json.encode({"format": FORMAT, "version": VERSION, "snapshot": snapshot}) + b"\n"
    try:
        if file.exists() and not file.is_file():
            # A pipe or a device such as /dev/stdout must be written to, not replaced.
            file.write_bytes(data)
            return
        final = file.resolve()
        with tempfile.TemporaryDirectory(dir=final.parent, prefix=".snapshot-") as scratch:
            partial = Path(scratch, final.name)
            with partial.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(final)
    except OSError as error:
        raise SnapshotFileError(f"cannot write {file}: {error.strerror}") from None


def load(file: Path) -> Snapshot:
    try:
        with file.open("rb") as stream:
            data = b"" if os.fstat(stream.fileno()).st_size > MAX_BYTES else stream.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES or (not data and stream.read(1)):
                raise SnapshotFileError(f"{file} is larger than the limit of 512 MiB")
        envelope = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=_File)
        if envelope.format != FORMAT or envelope.version < 1:
            raise SnapshotFileError(
                f"{file} is not a snapshot; make one with `nats-balance snapshot -o FILE`"
            )
        if envelope.version > VERSION:
            raise SnapshotFileError(
                f"{file} has format {envelope.version}, newer than this release reads; upgrade nats-balance"
            )
        snapshot = _migrated(msgspec.json.decode(envelope.snapshot, type=_Stored), envelope.version)
        _check_consistency(snapshot)
    except OSError as error:
        raise SnapshotFileError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise SnapshotFileError(f"{file} is damaged or is not a snapshot: {str(error)[:200]}") from None
    return snapshot


def _migrated(stored: _Stored, version: int) -> Snapshot:
    """Mark what an older format lacks as not read."""
    snapshot = Snapshot(*astuple(stored)[:-1])
    if version == VERSION:
        return snapshot
    lacking, polled_as = [MOVE_HAZARDS], 1 if version == 2 and not stored.compared else version
    if polled_as <= 2:
        lacking += [EXPIRY, "subsz"]
    if polled_as == 1:
        lacking += ["jsz", "healthz", "routez", "gatewayz", "accountz"]
    why = f"this snapshot is of format {polled_as}, which lacks the evidence; take a new one"
    unread = dict.fromkeys(lacking, Unread(why, refused=True))
    return replace(
        snapshot, servers=tuple(replace(own, unread=unread | own.unread) for own in snapshot.servers)
    )


def _check_consistency(snapshot: Snapshot) -> None:
    """Raise ValueError unless the file has what a poll guarantees and the analysis relies on."""
    for what, keys in (
        ("domain", [domain.name for domain in snapshot.domains]),
        ("server", [(server.domain, server.cluster, server.name) for server in snapshot.servers]),
        ("member", [(server.domain, server.name) for server in snapshot.servers if server.member]),
        ("target", [target.target for target in snapshot.targets]),
        ("group", [group.asset for group in snapshot.groups]),
    ):
        if len(keys) != len(set(keys)):
            raise ValueError(f"a {what} is listed twice")
    if not all(server.name for server in snapshot.servers):
        raise ValueError("a server has no name")
    domains = {domain.name for domain in snapshot.domains}
    if any(server.member and server.domain not in domains for server in snapshot.servers):
        raise ValueError("a member's domain is missing")
    if any(
        server.state == "ready" and len(server.storage) + len(server.replicas) < 4
        for server in snapshot.servers
    ):
        raise ValueError("a server's figures are missing")
    for group in (*snapshot.groups, *(domain.meta for domain in snapshot.domains if domain.meta)):
        members = group.members
        if group.asset.domain not in domains or not members or len(set(members)) != len(members):
            raise ValueError(f"the members of {group.asset} are wrong")
        if group.leader not in (*members, None) or (group.reported_by_leader and not group.leader):
            raise ValueError(f"the leader of {group.asset} is not one of its members")
        if any(fault.server not in members for fault in group.faults):
            raise ValueError(f"a fault of {group.asset} is not on one of its members")
    if any(not group.asset.stream for group in snapshot.groups):
        raise ValueError("a group has no stream")
