"""The vectors are current, and what only a whole client makes has the documented form."""

import os
from pathlib import Path

import cbor2
import pytest
from mnemonic import Mnemonic

import vectors
from peer.ciphers import open_aead
from peer.encoding import b64, derive, digest, transcript, unb64
from peer.formats import device_code_text
from peer.identity import Account, Device
from peer.relay import Relay
from stack import Cli

Owner = tuple[Cli, Account]


@pytest.fixture
def owner(relay: Relay, tmp_path: Path) -> Owner:
    """An account of the CLI's, and the secrets that its phrase gives."""
    cli = Cli(tmp_path / "home")
    [made] = cli("init", f"u{os.urandom(8).hex()}", f"--relay={relay.url}", "--invite-only")
    entropy = Mnemonic("english").to_entropy(made["recovery_phrase"])
    return cli, Account(made["address"], bytes(entropy))


def test_the_vectors_are_current() -> None:
    assert vectors.FILE.read_text() == vectors.recompute()


def test_a_contact_link_opens_the_entry(relay: Relay, owner: Owner) -> None:
    cli, account = owner
    [made] = cli("contact", "link")
    start, _, token = made["link"].rpartition(".")
    assert start == f"restante://contact/{account.address}#{b64(account.recovery_key.public)}"
    assert made["id"] == "link_" + digest("link-token", unb64(token))[:16].hex()
    link = {"token": token, "holder": derive(unb64(token), "link-holder", "guest.localhost")[:16]}
    assert relay.post("/lookup", {"address": account.address, "link": link})["scope"]["message"]


def test_what_follows_from_the_phrase(relay: Relay, owner: Owner, tmp_path: Path) -> None:
    cli, account = owner
    secret, friend = derive(account.root, "account-secret"), relay.register("friend").address
    [sent] = cli("send", friend, "Once", "--key=k1")
    assert sent["id"] == "msg_" + derive(secret, "message-id", friend, "k1")[:16].hex()

    token = derive(secret, "contact-link", friend)
    link = {"token": token, "holder": derive(token, "link-holder", friend)[:16]}
    assert relay.post("/lookup", {"address": account.address, "link": link})["scope"]["message"]

    sealed = relay.post("/recovery/fetch", {}, (account.address, account.recovery_key))["record"]
    header, archive_key = (
        b"RESTANTE" + b"\0\0\0\1" * 3,
        derive(account.generation(), "archive-key", 1),
    )
    context = transcript("archive", "recovery-record", header)
    record = cbor2.loads(open_aead(archive_key, context, unb64(sealed).removeprefix(header)))
    assert (len(record) + 128) % 4096 == 0
    assert cbor2.loads(record)["v"] == 2

    cli("archive", "save", str(tmp_path / "archive"))
    [segment] = (tmp_path / "archive").rglob("*.segment")
    [manifest] = (tmp_path / "archive").rglob("manifest.restante")
    hash_ = digest("archive-segment", segment.read_bytes())
    assert segment.stem == hash_[:16].hex()
    for kind, file, held in (("manifest", manifest, hash_), ("segment", segment, b"Once")):
        rest = file.read_bytes().removeprefix(header)
        assert held in open_aead(archive_key, transcript("archive", kind, header), rest)


def test_a_linked_device_is_welcomed(relay: Relay, owner: Owner) -> None:
    cli, account = owner
    device, code = Device(), os.urandom(15)
    binding = derive(code, "device-code-keys", account.address, device.key.public, device.olm_key)
    request = {
        "id": derive(code, "device-code-id")[:16],
        "signing_key": device.key.public,
        "olm_key": device.olm_key,
        "prekeys": device.prekeys(),
        "binding": binding,
    }
    relay.post("/devices/requests", request)
    cli("device", "approve", device_code_text(code))

    sealed = relay.post("/devices/welcome", {}, (account.address, device.key))["welcome"]
    info = transcript("welcome", device.id.raw)
    welcome = cbor2.loads(device.envelope_key.open(unb64(sealed), info))
    assert welcome["proof"] == derive(code, "device-code-proof")
    seed = derive(account.generation(), "mailbox-seed", device.id.raw)
    assert welcome["keyring"]["mailbox_seed"] == seed
