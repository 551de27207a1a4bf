"""The independent client follows the change log of the local stack."""

import copy
from pathlib import Path

import pytest

from peer.changes import PAGE_ENTRIES, BrokenLogError, Follower, tag
from peer.encoding import b64, unb64
from peer.identity import Account
from peer.relay import Relay
from stack import MANAGER, Cli


def follow(relay: Relay) -> Follower:
    follower = Follower(relay.domain, [unb64(key) for key in relay.about["keys"]])
    read(relay, follower)
    return follower


def read(relay: Relay, follower: Follower) -> list[bytes]:
    tags, more = [], True
    while more:
        answer = relay.post("/changes", follower.request())
        tags += follower.take(answer)
        more = answer.get("more", False)
    return tags


def manage(relay: Relay, account: Account, action: str) -> None:
    manager = (f"manager.{relay.domain}", MANAGER)
    relay.post("/accounts/manage", {"address": account.address, "action": action}, manager)


def test_each_change_of_an_account_adds_its_tag(relay: Relay, tmp_path: Path) -> None:
    follower, place = follow(relay), ("ada", f"--relay={relay.url}")
    first, tablet, phone = (Cli(tmp_path / name) for name in ("first", "tablet", "phone"))
    [made] = first("init", *place)
    (tmp_path / "phrase").write_text(made["recovery_phrase"])
    own = [tag(unb64(relay.look_up(made["address"])["identity"]["recovery_key"]))]
    assert read(relay, follower) == []

    [asked] = tablet("device", "request", *place)
    first("device", "approve", asked["code"])
    assert read(relay, follower) == own
    first("device", "revoke", asked["device"])
    assert read(relay, follower) == own
    phone("recover", *place, f"--phrase-file={tmp_path / 'phrase'}")
    assert read(relay, follower) == own
    phone("account", "delete", "--yes")
    assert read(relay, follower) == own
    assert follower.head == follow(relay).head


def test_a_changed_entry_fails_the_check(relay: Relay) -> None:
    follower = follow(relay)
    manage(relay, relay.register("ben"), "suspend")
    answer = relay.post("/changes", follower.request())
    other = bytes(byte ^ 1 for byte in unb64(answer["tags"]))
    with pytest.raises(BrokenLogError, match="check"):
        follower.take(answer | {"tags": b64(other)})


def test_a_full_page_is_signed(relay: Relay) -> None:
    follower, account = follow(relay), relay.register("cleo")
    behind = copy.copy(follower)
    for _ in range(PAGE_ENTRIES // 2 + 1):
        manage(relay, account, "suspend")
        manage(relay, account, "resume")
    assert set(read(relay, follower)) == {tag(account.recovery_key.public)}
    assert follower.signed
    assert follower.signed.size == PAGE_ENTRIES

    answer = relay.post("/changes", behind.request())
    [page] = answer["pages"]
    with pytest.raises(BrokenLogError, match="not signed"):
        behind.take(answer | {"pages": [page | {"signature": b64(MANAGER.sign(b""))}]})
    assert len(behind.take(answer)) == PAGE_ENTRIES + 2
    assert behind.head == follower.head
