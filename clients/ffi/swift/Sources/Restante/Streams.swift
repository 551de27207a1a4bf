/// Values that are fetched one at a time, as the loop asks. It ends when its task is cancelled.
public struct Updates<Element: Sendable>: AsyncSequence, AsyncIteratorProtocol, Sendable {
    /// A value, and the means to get the one after it.
    typealias Step = (value: Element, rest: Updates<Element>)

    private let fetch: @Sendable () async throws -> Step?

    init(_ fetch: @escaping @Sendable () async throws -> Step?) {
        self.fetch = fetch
    }

    public func makeAsyncIterator() -> Updates<Element> { self }

    public mutating func next() async throws -> Element? {
        if Task.isCancelled { return nil }
        // A call into Rust cannot be cancelled, so it runs in a task that can be left behind.
        let fetch = self.fetch
        let answer = AsyncThrowingStream<Step, Swift.Error> { continuation in
            Task {
                do {
                    if let step = try await fetch() { continuation.yield(step) }
                    continuation.finish()
                } catch {
                    continuation.finish(throwing: error)
                }
            }
        }
        for try await step in answer {
            self = step.rest
            return step.value
        }
        return nil
    }
}

extension Client {
    /// Every event, across suspensions. One counts as handled when the loop asks for the next, so
    /// the one in hand at a crash or a cancellation comes again. Read it in one place.
    public func events() -> Updates<Event> { events(after: nil) }

    /// The connection's state, now and as it changes.
    public func connectionStates() -> Updates<ConnectionState> { states(after: nil) }

    /// The latest uploads and downloads, whenever one of them moves.
    public func transfers() -> Updates<[Transfer]> { transfers(after: []) }

    private func events(after handled: Int64?) -> Updates<Event> {
        Updates<Event> {
            let pending = try await self.nextEvent(handled: handled)
            return (pending.event, self.events(after: pending.id))
        }
    }

    private func states(after known: ConnectionState?) -> Updates<ConnectionState> {
        Updates<ConnectionState> {
            let state = await self.nextConnectionState(known: known)
            return (state, self.states(after: state))
        }
    }

    private func transfers(after known: [Transfer]) -> Updates<[Transfer]> {
        Updates<[Transfer]> {
            let latest = await self.nextTransfers(known: known)
            return (latest, self.transfers(after: latest))
        }
    }
}

extension PresenceWatch {
    /// Each change, until `stop()`.
    public func changes() -> Updates<PresenceChange> {
        Updates<PresenceChange> {
            guard let change = try await self.next() else { return nil }
            return (change, self.changes())
        }
    }
}

extension Call {
    /// What the other side does, until this side hangs up.
    public func events() -> Updates<CallEvent> {
        Updates<CallEvent> {
            guard let event = try await self.next() else { return nil }
            return (event, self.events())
        }
    }
}
