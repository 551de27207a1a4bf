"""The short examples of the docs, as they stand there. CHECKOUT is the repository's root."""

import ast
import os
import re
import secrets
import tempfile
import unittest
from pathlib import Path

from accounts import AccountTest
from app import app

import restante


def examples(page: str) -> list[str]:
    text = Path(os.environ["CHECKOUT"], "docs", page).read_text("utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.S)


async def run(page: str, containing: str, **names: object) -> None:
    [code] = [it for it in examples(page) if containing in it]
    await eval(compile(code, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)


class SeenError(Exception):
    """Leaves an example's endless loop."""


class ChatPageTest(AccountTest):
    async def test_the_timeline_prints_what_it_sends(self) -> None:
        def show(line: str) -> None:
            if line.endswith(": Hello"):
                raise SeenError

        alice, _ = await self.pair()
        with self.assertRaises(SeenError):
            await run("chat.md", "timeline_states", client=alice, print=show)


class IntegratePageTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.app = self.enterContext(app(self.folder))
        options = restante.ManagerOptions(relay=self.app.url, secret=bytes.fromhex(self.app.secret))
        self.manager = await restante.connect_manager(options)

    async def test_a_bot_is_seated(self) -> None:
        home, key = str(self.folder / "bot"), secrets.token_bytes(32)
        options = restante.ClientOptions(home=home, store_key=key, manager_keys=[self.app.key])
        names = {"manager": self.manager, "options": options, "GroupSpec": restante.GroupSpec}
        await run("integrate.md", "create_bot", **names)
        self.assertEqual([group.key for group in await self.manager.groups()], ["ticket-7"])

    async def test_a_name_is_freed(self) -> None:
        self.app.log_in("old", "ann")
        await run("integrate.md", "free_name", manager=self.manager, user_id="ann")
        self.app.log_in("new", "ann")
        [refusal] = self.app.run("old", "inbox", may_fail=True)
        self.assertEqual(refusal["error"], "unknown_device")
