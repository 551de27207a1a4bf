//! The examples in the docs. Each Rust block stands word for word in a module here.

#[rustfmt::skip]
mod chat;
#[rustfmt::skip]
mod integrate;

use std::{fs, path::Path};

use crate::support::{
    World,
    process::{command, finish},
};

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let starts =
        text.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
    starts.iter().map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[test]
fn every_rust_example_is_compiled() {
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    let compiled = squeeze(concat!(include_str!("chat.rs"), include_str!("integrate.rs")));
    let pages = fs::read_dir(checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let examples: Vec<_> = pages
        .chain([checkout().join("README.md")])
        .flat_map(|page| blocks(&page, "rust"))
        .collect();
    assert!(!examples.is_empty());
    for paragraph in examples.iter().flat_map(|example| example.split("\n\n")) {
        assert!(compiled.contains(&squeeze(paragraph)), "tests/src/docs lacks:\n{paragraph}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_readmes_commands_deliver_a_message() {
    let world = World::new().await;
    let script = blocks(&checkout().join("README.md"), "sh").concat();
    let script = (script.replace("http://127.0.0.1:4780", world.stack.http()))
        .replace("/tmp/", &format!("{}/", world.path("homes").display()));
    let mut printed = Vec::new();
    for line in script.lines().filter(|line| !line.contains("--follow")) {
        let Some(line) = line.strip_prefix("restante ") else { continue };
        // Every second part is in quotes.
        let parts =
            line.split('#').next().unwrap().split('"').zip([false, true].into_iter().cycle());
        let args =
            parts.flat_map(
                |(part, is_quoted)| {
                    if is_quoted { vec![part] } else { part.split_whitespace().collect() }
                },
            );
        let ran = finish(command("restante").args(args), b"").await;
        assert_eq!(ran.code, 0, "{line}: {ran:?}");
        printed.push(ran.stdout);
    }
    let [.., read, status] = &printed[..] else { panic!("the README has too few commands") };
    assert!(read.contains("Lunch at noon?"), "{read}");
    assert!(status.contains("✓✓✓"), "{status}");
}
