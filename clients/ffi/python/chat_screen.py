"""All that a chat screen needs. Its buttons call `timeline`: send, react, load_earlier, retry."""

from collections.abc import AsyncIterator

from restante import Timeline, TimelineRow, timeline_states

TICKS = {"QUEUED": "·", "DELIVERED_RECIPIENT_RELAY": "✓", "DELIVERED_CLIENT": "✓✓", "READ": "✓✓✓"}


async def screens(timeline: Timeline) -> AsyncIterator[list[str]]:
    """The lines to draw, whenever they change."""
    async for state in timeline_states(timeline):
        typing = [f"{person.name} is typing…" for person in state.header.typing]
        yield [state.header.title, *map(line, state.rows), *typing]
        if any(row.message and row.message.is_unread for row in state.rows):
            await timeline.mark_read()


def line(row: TimelineRow) -> str:
    if not (row.message and row.sender):
        return f"({row.activity.text})" if row.activity else ""
    message = row.message
    quote = f"[{row.quoted.name}: {message.quote.text}]" if row.quoted and message.quote else ""
    text = "(retracted)" if message.is_retracted else message.text or message.fallback
    files = [f"<{file.name}>" for file in message.files]
    reactions = [f"{reaction.emoji}{len(reaction.senders)}" for reaction in message.reactions]
    ticks = TICKS.get(message.state.name, "✗") if message.state else ""
    return " ".join(filter(None, [f"{row.sender.name}:", quote, text, *files, *reactions, ticks]))
