"""Sends back whatever it is sent, and joins any group: example.py RELAY_URL NAME"""

import asyncio
import secrets
import sys
import tempfile

import restante
from restante import ClientOptions, Draft, LinkOptions, MessageState, Registration


async def main(relay: str, name: str) -> None:
    folder = tempfile.mkdtemp()
    # A real program keeps this key in a secret store, and calls open_account on later runs.
    options = ClientOptions(home=f"{folder}/home", store_key=secrets.token_bytes(32))
    client = (await restante.create_account(options, Registration(relay=relay, name=name))).client
    await client.connect()
    print((await client.create_link(LinkOptions(allow_invitations=True))).link, flush=True)

    async for event in restante.events(client):
        match event:
            case restante.MessageReceived(message=message):
                await client.mark_read(message.chat)
                path = f"{folder}/{message.id}" if message.file else None
                if path:
                    await client.download(message, path)
                echo = Draft(text=message.text, file=path, refers_to=message.id)
                await client.send(message.chat, echo)
            case restante.StatusChanged(status=status) if status.state == MessageState.READ:
                print("read", status.id, flush=True)
            case restante.Gap(chat=chat, missing=missing):
                print("missing", missing, chat, flush=True)
            case restante.Invited(uri=uri):
                print("joined", (await client.accept_invitation(uri)).uri, flush=True)


asyncio.run(main(sys.argv[1], sys.argv[2]))
