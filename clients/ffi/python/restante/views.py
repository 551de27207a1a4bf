"""The chat list and timelines, for `async for`. Each state has all rows, and what has changed."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from ._native import (
    ChatList,
    ChatListDiff,
    ChatRow,
    Timeline,
    TimelineDiff,
    TimelineHeader,
    TimelineRow,
)

__all__ = ["ChatListState", "TimelineState", "chat_list_states", "timeline_states"]


@dataclass(frozen=True)
class ChatListState:
    rows: tuple[ChatRow, ...]
    diffs: list[ChatListDiff]
    has_more: bool


@dataclass(frozen=True)
class TimelineState:
    rows: tuple[TimelineRow, ...]
    diffs: list[TimelineDiff]
    header: TimelineHeader


async def chat_list_states(chats: ChatList) -> AsyncIterator[ChatListState]:
    """The list, now and as it changes, across suspensions."""
    updates = chats.updates()
    rows: list[ChatRow] = []
    while True:
        update = await updates.next()
        for diff in update.diffs:
            rows[diff.index : diff.index + diff.removed] = diff.inserted
        yield ChatListState(tuple(rows), list(update.diffs), update.has_more)


async def timeline_states(timeline: Timeline) -> AsyncIterator[TimelineState]:
    """The timeline, now and as it changes, across suspensions."""
    updates = timeline.updates()
    rows: list[TimelineRow] = []
    while True:
        update = await updates.next()
        for diff in update.diffs:
            rows[diff.index : diff.index + diff.removed] = diff.inserted
        yield TimelineState(tuple(rows), list(update.diffs), update.header)
