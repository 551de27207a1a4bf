// Sends back whatever it is sent, and joins any group: ExampleKt RELAY_URL NAME
import java.nio.file.Files
import java.security.SecureRandom
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.runBlocking
import restante.*

fun main(args: Array<String>): Unit = runBlocking {
    val (relay, name) = args
    val folder = Files.createTempDirectory("restante")
    // An app keeps this key in the Android Keystore, and calls openAccount on later runs.
    val key = ByteArray(32).also(SecureRandom()::nextBytes)
    val options = ClientOptions(home = "$folder/home", storeKey = key)
    val client = createAccount(options, Registration(relay = relay, name = name)).client
    client.connect()
    println(client.createLink(LinkOptions(allowInvitations = true)).link)

    client.events().collect { event ->
        when (event) {
            is Event.MessageReceived -> {
                // A screen would go on collecting the timeline's states, and draw their rows.
                val state = client.timeline(event.message.chat, event.message).use { it.states().first() }
                val message = state.rows.mapNotNull { it.message }.last { it.id == event.message.id }
                client.markRead(message.chat)
                val path = message.file?.let { "$folder/${message.id}" }
                if (path != null) client.download(message, path)
                client.send(message.chat, Draft(text = message.text, file = path, refersTo = message.id))
            }
            is Event.StatusChanged -> if (event.status.state == MessageState.READ) println("read ${event.status.id}")
            is Event.Gap -> println("missing ${event.missing} ${event.chat}")
            is Event.Invited -> println("joined ${client.acceptInvitation(event.uri).uri}")
            else -> {}
        }
    }
}
