"""Direct messages from one device to one other, started from this side. It stays in epoch 0."""

import os
import secrets

import cbor2
import vodozemac

from .ciphers import AEAD_OVERHEAD, ENVELOPE_OVERHEAD, Context, aead, open_aead
from .encoding import Map, derive, pad, to_cbor, transcript, unb64
from .identity import Account, device_id, verify

BODY_SIZES = (864, 1888, 3936, 16224)
NONCES = 1 << 16


class Channel:
    def __init__(self, account: Account, found: Map) -> None:
        """`found` is a verified lookup of a peer who has one device."""
        [device], [bundle] = found["identity"]["devices"], found["devices"]
        self.peer_key = unb64(device["signing_key"])
        self.peer_device = device_id(self.peer_key)
        self._account = account
        self._own = (account.address, account.first.id.raw)
        self._peer = (found["identity"]["address"], self.peer_device.raw)
        self._pair_secret = os.urandom(32)
        self._list = tuple(found["identity"]["list"][key] for key in ("generation", "version"))
        self._sent_nonces: list[int] = []
        self._received_nonces: list[int] = []
        self.acked = 0

        prekeys = bundle["prekeys"]
        self._envelope_key = unb64(prekeys["envelope_key"])
        key = unb64(prekeys["last_resort_key"])
        signed = transcript("prekeys", prekeys["serial"], self._envelope_key, key)
        verify(self.peer_key, signed, unb64(prekeys["signature"]))
        if one_time := bundle.get("one_time_key"):
            key = unb64(one_time["key"])
            verify(self.peer_key, transcript("one-time-key", key), unb64(one_time["signature"]))
        curve = vodozemac.Curve25519PublicKey.from_bytes
        self._olm = account.first.olm.create_outbound_session(
            curve(unb64(device["olm_key"])), curve(key)
        )

    def envelope(self, payload: Map) -> bytes:
        context = Context.to(self._envelope_key, transcript("envelope", *self._peer))
        numbered = self._encrypt(payload)
        signed = handshake(self._own + self._peer, context, self._pair_secret, numbered)
        letterhead = {
            "f": self._account.address,
            "d": self._account.first.id,
            "i": self._account.identity(),
            "p": self._pair_secret,
            "c": numbered,
            "s": self._account.first.key.sign(signed),
        }
        return context.seal(pad(to_cbor(letterhead), ENVELOPE_OVERHEAD, BODY_SIZES))

    def wrap(self, payload: Map) -> bytes:
        key = derive(self._pair_secret, "wrap", *self._own, *self._peer)
        return aead(key, b"", pad(to_cbor(self._encrypt(payload)), AEAD_OVERHEAD, BODY_SIZES))

    def open(self, body: bytes) -> Map:
        if body[0] == 1:
            info = transcript("envelope", *self._own)
            context = self._account.first.envelope_key.context(body, info)
            letterhead = cbor2.loads(context.open(body))
            numbered = letterhead["c"]
            signed = handshake(self._peer + self._own, context, letterhead["p"], numbered)
            verify(self.peer_key, signed, letterhead["s"])
        else:
            key = derive(self._pair_secret, "wrap", *self._peer, *self._own)
            numbered = cbor2.loads(open_aead(key, b"", body))
        message = vodozemac.AnyOlmMessage.from_parts(*numbered["m"])
        payload: Map = cbor2.loads(self._olm.decrypt(message))
        self._take_header(numbered)
        return payload

    @property
    def sent(self) -> int:
        return len(self._sent_nonces)

    def _take_header(self, numbered: Map) -> None:
        (nonce, ack_sum), ack = numbered["r"], numbered.get("a", 0)
        if (numbered.get("e", 0), numbered["n"]) != (0, len(self._received_nonces) + 1):
            raise ValueError("a packet is out of turn")
        if not self.acked <= ack <= self.sent or ack_sum != sum(self._sent_nonces[:ack]) % NONCES:
            raise ValueError("an ack is for packets that were not sent")
        self._received_nonces.append(nonce)
        self.acked = ack

    def _encrypt(self, payload: Map) -> Map:
        self._sent_nonces.append(secrets.randbelow(NONCES))
        return {
            "n": self.sent,
            "m": self._olm.encrypt(to_cbor(payload)).to_parts(),
            "a": len(self._received_nonces),
            "r": (self._sent_nonces[-1], sum(self._received_nonces) % NONCES),
            "l": self._list,
        }


def handshake(
    path: tuple[str | bytes, ...], context: Context, secret: bytes, numbered: Map
) -> bytes:
    fields = [numbered["n"], *numbered["m"]]
    if "l" in numbered:
        fields += [numbered.get("e", 0), numbered.get("a", 0), *numbered["r"], *numbered["l"]]
    return transcript("handshake", *path, context.binding(), secret, *fields)
