"""A local stack for each test, and accounts on it."""

import asyncio
import secrets
import tempfile
import unittest
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from stack import relay

import restante
from restante import Client, ClientOptions, Draft, Registration

T = TypeVar("T")
PATIENCE = timedelta(minutes=1)


async def first(kind: type[T], stream: AsyncIterator[object]) -> T:
    async with asyncio.timeout(PATIENCE.total_seconds()):
        async for item in stream:
            if isinstance(item, kind):
                return item
    raise AssertionError(f"the stream ended without a {kind}")


class AccountTest(unittest.IsolatedAsyncioTestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.relay = self.enterContext(relay(self.folder))
        self.key = secrets.token_bytes(32)

    def options(self, home: str, key: bytes | None = None) -> ClientOptions:
        return ClientOptions(home=str(self.folder / home), store_key=key or self.key)

    async def person(self, name: str, secret: bytes | None = None) -> Client:
        registration = Registration(relay=self.relay, name=name, recovery_secret=secret)
        client = (await restante.create_account(self.options(name), registration)).client
        self.addAsyncCleanup(client.suspend)
        return client

    async def pair(self) -> tuple[Client, Client]:
        alice, bob = await self.person("alice"), await self.person("bob")
        await alice.send("bob", Draft(text="hello"))
        await bob.send("alice", Draft(text="hi"))
        await alice.sync()
        return alice, bob
