"""A relay's change log, which says whose keys to look at again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from nacl.exceptions import BadSignatureError

from .encoding import Map, digest, transcript, unb64
from .identity import verify

TAG_BYTES = 3
CHECK_BYTES = 6
PAGE_ENTRIES = 1024


class BrokenLogError(Exception):
    """The log is not the one that was followed so far."""


def tag(recovery_key: bytes) -> bytes:
    return digest("change-tag", recovery_key)[:TAG_BYTES]


def tags_in(text: str) -> list[bytes]:
    raw = unb64(text)
    return [raw[start : start + TAG_BYTES] for start in range(0, len(raw), TAG_BYTES)]


@dataclass(frozen=True)
class Head:
    size: int = 0
    digest: bytes = bytes(32)

    def append(self, entry: bytes) -> "Head":
        return Head(self.size + 1, digest("change", self.digest, entry))

    @property
    def check(self) -> bytes:
        return self.digest[:CHECK_BYTES]

    def page_end(self, domain: str) -> bytes:
        """What the relay signs."""
        return transcript("change-log", domain, self.size, self.digest)


class Follower:
    def __init__(self, domain: str, keys: Sequence[bytes]) -> None:
        self.head: Head | None = None
        self.signed: Head | None = None
        self._domain, self._keys = domain, keys

    def request(self) -> Map:
        return {"after": self.head.size} if self.head else {}

    def take(self, answer: Map) -> list[bytes]:
        """Gives the new tags. Nothing changes unless the whole answer verifies."""
        head, signed = self.head, self.signed
        if "restart" in answer:
            head = Head(answer["restart"]["size"], unb64(answer["restart"]["digest"]))
        if not head:
            raise BrokenLogError("a first answer must say where the log is")
        ends = {page["size"]: unb64(page["signature"]) for page in answer.get("pages", [])}
        tags = tags_in(answer.get("tags", ""))
        for entry in tags:
            head = head.append(entry)
            if head.size in ends:
                self._verify(head, ends[head.size])
                signed = head
        if head.check != unb64(answer["check"]):
            raise BrokenLogError("the check does not match")
        self.head, self.signed = head, signed
        return tags + tags_in(answer.get("unnumbered", ""))

    def _verify(self, head: Head, signature: bytes) -> None:
        for key in self._keys:
            with suppress(BadSignatureError):
                return verify(key, head.page_end(self._domain), signature)
        raise BrokenLogError("a page is not signed by the relay")
