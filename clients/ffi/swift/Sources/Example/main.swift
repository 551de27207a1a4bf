// Sends back whatever it is sent, and joins any group: Example RELAY_URL NAME
import Foundation
import Restante

func say(_ line: String) { FileHandle.standardOutput.write(Data("\(line)\n".utf8)) }

let folder = FileManager.default.temporaryDirectory.appendingPathComponent(UUID().uuidString).path
// An app keeps this key in the keychain, and calls openAccount on later runs.
let key = Data((0..<32).map { _ in UInt8.random(in: .min ... .max) })
let options = ClientOptions(home: "\(folder)/home", storeKey: key)
let registration = Registration(relay: CommandLine.arguments[1], name: CommandLine.arguments[2])
let client = try await createAccount(options: options, registration: registration).client
try await client.connect()
say(try await client.createLink(options: LinkOptions(allowInvitations: true)).link)

for try await event in client.events() {
    switch event {
    case .messageReceived(let message):
        _ = try await client.markRead(chat: message.chat)
        let path = message.file.map { _ in "\(folder)/\(message.id)" }
        if let path { _ = try await client.download(message: message, path: path) }
        let echo = Draft(text: message.text, file: path, refersTo: message.id)
        _ = try await client.send(chat: message.chat, draft: echo)
    case .statusChanged(let status) where status.state == .read:
        say("read \(status.id)")
    case .gap(let chat, _, let missing):
        say("missing \(missing) \(chat)")
    case .invited(let uri, _, _):
        let group = try await client.acceptInvitation(uri: uri)
        say("joined \(group.uri)")
    default:
        break
    }
}
