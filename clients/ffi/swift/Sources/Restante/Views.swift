/// A chat list's rows, and the diffs that have led to them.
public struct ChatListState: Sendable {
    public let rows: [ChatRow]
    public let diffs: [ChatListDiff]
    public let hasMore: Bool
}

/// A timeline's rows, and the diffs that have led to them.
public struct TimelineState: Sendable {
    public let rows: [TimelineRow]
    public let diffs: [TimelineDiff]
    public let header: TimelineHeader
}

extension ChatList {
    /// The list, now and as it changes, across suspensions. Each loop starts from a snapshot.
    public func states() -> Updates<ChatListState> { states(nil, after: []) }

    private func states(_ reader: ChatListUpdates?, after shown: [ChatRow]) -> Updates<ChatListState> {
        Updates<ChatListState> {
            let reader = reader ?? self.updates()
            let update = try await reader.next()
            var rows = shown
            for diff in update.diffs {
                rows.replaceSubrange(Int(diff.index)..<Int(diff.index + diff.removed), with: diff.inserted)
            }
            let state = ChatListState(rows: rows, diffs: update.diffs, hasMore: update.hasMore)
            return (state, self.states(reader, after: rows))
        }
    }
}

extension Timeline {
    /// The timeline, now and as it changes, across suspensions. Each loop starts from a snapshot.
    public func states() -> Updates<TimelineState> { states(nil, after: []) }

    private func states(_ reader: TimelineUpdates?, after shown: [TimelineRow]) -> Updates<TimelineState> {
        Updates<TimelineState> {
            let reader = reader ?? self.updates()
            let update = try await reader.next()
            var rows = shown
            for diff in update.diffs {
                rows.replaceSubrange(Int(diff.index)..<Int(diff.index + diff.removed), with: diff.inserted)
            }
            let state = TimelineState(rows: rows, diffs: update.diffs, header: update.header)
            return (state, self.states(reader, after: rows))
        }
    }
}
