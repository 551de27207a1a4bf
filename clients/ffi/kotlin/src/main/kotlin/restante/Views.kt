package restante

import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow

/** A chat list's rows, and the diffs that have led to them. */
data class ChatListState(val rows: List<ChatRow>, val diffs: List<ChatListDiff>, val hasMore: Boolean)

/** A timeline's rows, and the diffs that have led to them. */
data class TimelineState(val rows: List<TimelineRow>, val diffs: List<TimelineDiff>, val header: TimelineHeader)

/** The list, now and as it changes, across suspensions. Each collector starts from a snapshot. */
fun ChatList.states(): Flow<ChatListState> = flow {
    val rows = mutableListOf<ChatRow>()
    updates().use { updates ->
        while (true) {
            val update = updates.next()
            update.diffs.forEach { rows.splice(it.index, it.removed, it.inserted) }
            emit(ChatListState(rows.toList(), update.diffs, update.hasMore))
        }
    }
}

/** The timeline, now and as it changes, across suspensions. Each collector starts from a snapshot. */
fun Timeline.states(): Flow<TimelineState> = flow {
    val rows = mutableListOf<TimelineRow>()
    updates().use { updates ->
        while (true) {
            val update = updates.next()
            update.diffs.forEach { rows.splice(it.index, it.removed, it.inserted) }
            emit(TimelineState(rows.toList(), update.diffs, update.header))
        }
    }
}

private fun <T> MutableList<T>.splice(index: UInt, removed: UInt, inserted: List<T>) {
    subList(index.toInt(), (index + removed).toInt()).clear()
    addAll(index.toInt(), inserted)
}
