// What the Kotlin examples in the docs take for granted, so that they can be compiled.
package docs

import java.io.File
import restante.ChatRow
import restante.Client
import restante.Message
import restante.TimelineRow

/** Stands for Android's. */
class Context(val noBackupFilesDir: File)

lateinit var client: Client
lateinit var context: Context
lateinit var home: String
lateinit var key: ByteArray
lateinit var pem: String
lateinit var url: String

fun show(message: Message) = println(message)

fun showChats(rows: List<ChatRow>) = println(rows)

fun showChat(title: String, rows: List<TimelineRow>) = println("$title: $rows")
