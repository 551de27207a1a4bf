"""Computes docs/api/vectors.json. Run this file to write it anew."""

import base64
import json

import vodozemac
from mnemonic import Mnemonic

from documents import API
from peer.acks import sign_ack, signing_string
from peer.chain import ALL_RIGHTS, Chain, candidate, rights, seat
from peer.changes import Head, tag
from peer.channel import BODY_SIZES, handshake
from peer.ciphers import AEAD_OVERHEAD, ENVELOPE_OVERHEAD, Context, EnvelopeKey, aead
from peer.encoding import Id, Map, derive, digest, pad, to_cbor, to_json, transcript, unb64
from peer.formats import device_code_text, padded_size, safety_number
from peer.identity import Account, Key
from peer.relay import authorization

FILE = API / "vectors.json"
ABOUT = (
    "Test vectors for docs/protocol.md, computed by tests/interop/vectors.py. Bytes are base64url."
    " Only `drawn` was random. The Olm keys and the Olm message are arbitrary bytes."
)
TIME = 1_800_000_000_000
MESSAGE = Id("msg_", bytes(range(16)))
SIGNED_AT = 1 << 24
NONCE = bytes(range(24))
CAPABILITIES = (
    *("delivery-token", "presence-token", "link-token", "send-address", "drain-key"),
    *("listener-key", "upload-key", "download-key", "room-key", "conversation-secret"),
)


def seed(name: str) -> bytes:
    """Any 32 bytes will do; these can be told apart."""
    return name.encode().ljust(32, b".")


def person(name: str) -> Account:
    account = Account(f"{name}.example.org", seed(f"{name} entropy"))
    account.identity_key = Key(seed(f"{name} identity"))
    device = account.first
    device.key, device.olm_key = Key(seed(f"{name} device")), seed(f"{name} olm")
    device.envelope_key = EnvelopeKey(seed(f"{name} envelope"))
    device.last_resort_key = seed(f"{name} last resort")
    return account


ALICE, BOB = person("alice"), person("bob")
AUTHORITY, NEXT_AUTHORITY = Key(seed("authority")), Key(seed("next authority"))
URI = Chain("example.org", ALICE, NONCE[:16]).uri
AUTHORED = digest("authorship", URI, ALICE.address)[:16] + b"Hello, all"


def draw() -> Map:
    """What the libraries will not compute without randomness of their own."""
    session = vodozemac.GroupSession()
    exported = vodozemac.InboundGroupSession(session.session_key).export_at(0)
    assert exported
    return {
        "encapsulation": Context.to(BOB.first.envelope_key.public, b"").encapsulation,
        "megolm_key": unb64(exported.to_base64()),
        "megolm_message": session.encrypt(AUTHORED).to_bytes(),
    }


def keys(account: Account) -> Map:
    name, device = account.address.partition(".")[0], account.first
    drain_key = derive(account.mailbox_seed(), "drain-key", 694, 3)
    inbox = digest("inbox-id", account.address, device.id.raw)[:16]
    one_time = seed(f"{name} one time")
    return {
        "entropy": seed(f"{name} entropy"),
        "phrase": Mnemonic("english").to_mnemonic(seed(f"{name} entropy")),
        "identity_seed": seed(f"{name} identity"),
        "device_seed": seed(f"{name} device"),
        "envelope_seed": seed(f"{name} envelope"),
        "identity": account.identity(),
        "prekeys": device.prekeys(),
        "one_time_key": {
            "key": one_time,
            "signature": device.key.sign(transcript("one-time-key", one_time)),
        },
        "device": device.id,
        "inbox": Id("q_", inbox),
        "inbox_listener": digest("inbox-listener", inbox)[:16],
        "record_seed": derive(account.root, "record-key"),
        "account_secret": derive(account.root, "account-secret"),
        "generation_secret": account.generation(),
        "archive_key": derive(account.generation(), "archive-key", account.list["version"]),
        "mailbox_seed": account.mailbox_seed(),
        "listener_key": derive(account.mailbox_seed(), "listener"),
        "mailbox": {
            "epoch": 694,
            "index": 3,
            "drain_key": drain_key,
            "send_address": derive(drain_key, "mailbox-send"),
            "id": Id("q_", digest("send-address", derive(drain_key, "mailbox-send"))[:16]),
        },
    }


def request() -> Map:
    route, body = "POST /inbox/drain", b'{"protocol":2}'
    by = (ALICE.address, ALICE.first.key)
    return {
        "domain": "example.org",
        "route": route,
        "time": TIME,
        "body": body.decode(),
        "transcript": transcript("request", "example.org", route, ALICE.address, TIME, body),
        "authorization": authorization("example.org", by, route, TIME, body),
    }


def acks() -> list[Map]:
    plain: Map = {
        "type": "ack",
        "id": Id("ack_", NONCE[:16]),
        "message_id": MESSAGE,
        "state": "read",
        "sender": BOB.address,
        "recipient": ALICE.address,
        "timestamp": "2027-01-15T08:00:00Z",
    }
    by_device = plain | {"session_id": BOB.first.id, "session_proof": BOB.certify(BOB.first)}
    return [
        {"signing_string": signing_string(ack).decode(), "ack": sign_ack(ack, key)}
        for ack, key in ((plain, BOB.identity_key), (by_device, BOB.first.key))
    ]


def to_bob(drawn: Map, info: bytes) -> Context:
    return BOB.first.envelope_key.context(b"\1" + drawn["encapsulation"], info)


def direct(drawn: Map) -> Map:
    path = (ALICE.address, ALICE.first.id.raw, BOB.address, BOB.first.id.raw)
    context, pair = to_bob(drawn, transcript("envelope", *path[2:])), seed("pair secret")
    numbered = {"n": 5, "m": (1, seed("olm message")), "e": TIME, "a": 3, "r": (7, 9), "l": (1, 1)}
    signature = ALICE.first.key.sign(handshake(path, context, pair, numbered))
    letterhead = {"f": path[0], "d": path[1], "p": pair, "c": numbered, "s": signature}
    wrapped = pad(to_cbor(numbered), AEAD_OVERHEAD, BODY_SIZES)
    return {
        "pair_secret": pair,
        "numbered": numbered,
        "binding": context.binding(),
        "envelope": context.seal(pad(to_cbor(letterhead), ENVELOPE_OVERHEAD, BODY_SIZES)),
        "wrap": aead(derive(pair, "wrap", *path), b"", wrapped, NONCE),
    }


def chains() -> list[Map]:
    """Between them they hold every kind of change."""
    own = Chain("example.org", ALICE, NONCE[:16])
    first = [own.accept(own.create(AUTHORITY.public), AUTHORITY)]
    first.append(own.accept(own.join(ALICE, BOB, 3, TIME), AUTHORITY, NEXT_AUTHORITY.public))
    own.seats[BOB], own.epoch = 1, 2
    change = {"set_rights": (BOB.address, rights(1))}
    proposal = own.propose(ALICE, change, transcript("set-rights", BOB.address, 1))
    first.append(own.accept(proposal, NEXT_AUTHORITY))
    own.epoch = 3
    first.append(own.accept(own.propose(BOB, "rekey", transcript("rekey")), NEXT_AUTHORITY))
    own.seats, own.epoch = {ALICE: ALL_RIGHTS}, 4
    first.append(own.accept(own.propose(BOB, "leave", transcript("leave")), NEXT_AUTHORITY))

    manager = Key(seed("manager"))
    run = Chain("example.org", manager, NONCE[:16])
    second = [run.accept(run.create(AUTHORITY.public, "bearer", ("text/plain",)), AUTHORITY)]
    run.seats[BOB] = 1
    proposal = run.propose(manager, {"add": candidate(BOB, 1)}, transcript("add", seat(BOB, 1)))
    second.append(run.accept(proposal, AUTHORITY))
    run.seats, run.epoch = {}, 2
    proposal = run.propose(manager, {"remove": BOB.address}, transcript("remove", BOB.address))
    second.append(run.accept(proposal, AUTHORITY))
    return [
        {"uri": own.uri, "revisions": first},
        {"uri": run.uri, "revisions": second},
        succession(),
    ]


def succession() -> Map:
    """The creator's seat is vacated. Bob becomes the admin, invites her back and sets her role."""
    chain = Chain("example.org", ALICE, NONCE[8:])
    revisions = [chain.accept(chain.create(AUTHORITY.public), AUTHORITY)]
    revisions.append(
        chain.accept(chain.join(ALICE, BOB, 1, TIME), AUTHORITY, NEXT_AUTHORITY.public)
    )
    revisions.append(chain.accept(chain.vacate(NEXT_AUTHORITY, ALICE), NEXT_AUTHORITY))
    revisions.append(chain.accept(chain.promote(NEXT_AUTHORITY), NEXT_AUTHORITY))
    revisions.append(chain.accept(chain.join(BOB, ALICE, ALL_RIGHTS, TIME), NEXT_AUTHORITY))
    chain.seats[ALICE], chain.epoch = 1, 3
    change = {"set_rights": (ALICE.address, rights(1))}
    proposal = chain.propose(BOB, change, transcript("set-rights", ALICE.address, 1))
    revisions.append(chain.accept(proposal, NEXT_AUTHORITY))
    return {"uri": chain.uri, "revisions": revisions}


def change_log() -> Map:
    tags = [tag(account.recovery_key.public) for account in (ALICE, BOB)]
    head = Head().append(tags[0]).append(tags[1])
    return {
        "domain": "example.org",
        "relay_seed": seed("authority"),
        "tags": b"".join(tags),
        "head": {"size": head.size, "digest": head.digest},
        "check": head.check,
        "signature": AUTHORITY.sign(head.page_end("example.org")),
    }


def approval() -> Map:
    manager, user = "manager.example.org", ALICE.address.encode()
    by = (manager, Key(seed("manager")))
    return {
        "manager": manager,
        "manager_seed": seed("manager"),
        "time": TIME,
        "approval": authorization("example.org", by, "approve-login", TIME, user),
    }


def group(drawn: Map) -> Map:
    wrap = seed("wrap")
    key_id = derive(wrap, "sender-key-id")[:16]

    def seal(kind: bytes, value: object) -> bytes:
        padded = pad(to_cbor(value), 17 + AEAD_OVERHEAD, [656])
        return b"\3" + key_id + aead(wrap, kind, padded, NONCE)

    first = vodozemac.ExportedSessionKey(base64.b64encode(drawn["megolm_key"]).decode().rstrip("="))
    later = vodozemac.InboundGroupSession.import_session(first).export_at(SIGNED_AT)
    assert later
    signed = transcript("sender-key", URI, wrap, [unb64(later.to_base64())])
    signature = ALICE.first.key.sign(signed)
    parcel = {
        "key": {"session": drawn["megolm_key"], "wrap": wrap},
        "author": (ALICE.credential(), signature),
        "signed_at": SIGNED_AT,
    }
    info = transcript("parcel", URI, BOB.address, BOB.first.id.raw)
    return {
        "uri": URI,
        "wrap": wrap,
        "key_id": key_id,
        "parcel": to_bob(drawn, info).seal(to_cbor(parcel)),
        "message": {"plaintext": AUTHORED[16:], "body": seal(b"message", drawn["megolm_message"])},
        "note": {"value": "Noted", "body": seal(b"note", "Noted")},
    }


def compute(drawn: Map) -> str:
    secret, code, content = seed("capability"), NONCE[:15], b"A small file"
    device_keys = (BOB.address, BOB.first.key.public, BOB.first.olm_key)
    chunk = content.ljust(padded_size(len(content)), b"\0")
    vectors = {
        "about": ABOUT,
        "drawn": drawn,
        "alice": keys(ALICE),
        "bob": keys(BOB),
        "capability": {
            "secret": secret,
            "hashes": {label: digest(label, secret) for label in CAPABILITIES},
            "link_holder_for_bob": derive(secret, "link-holder", BOB.address)[:16],
            "download_key": derive(secret, "media-download"),
        },
        "request_by_alice": request(),
        "approval_for_alice": approval(),
        "acks_by_bob": acks(),
        "alice_to_bob": direct(drawn),
        "chains": chains(),
        "change_log": change_log(),
        "group_alice_to_bob": group(drawn),
        "file": {
            "key": secret,
            "content": content,
            "chunk": aead(secret, transcript("chunk", len(content), 0), chunk, NONCE),
            "padded_sizes": [(size, padded_size(size)) for size in (0, 4097, 8192, 5_000_001)],
        },
        "device_code_of_bob": {
            "text": device_code_text(code),
            "id": derive(code, "device-code-id")[:16],
            "binding": derive(code, "device-code-keys", *device_keys),
            "proof": derive(code, "device-code-proof"),
        },
        "safety_number": safety_number(
            *((each.address, each.recovery_key.public) for each in (ALICE, BOB))
        ),
        "user_id": {
            "id": "auth0|Alice",
            "address": f"id--{digest('user-id', 'auth0|Alice')[:20].hex()}.example.org",
        },
    }
    return json.dumps(vectors, default=to_json, indent=2) + "\n"


def recompute() -> str:
    """Keeps the file's random values."""
    drawn = json.loads(FILE.read_text())["drawn"]
    return compute({name: unb64(value) for name, value in drawn.items()})


if __name__ == "__main__":
    FILE.write_text(recompute() if FILE.exists() else compute(draw()))
