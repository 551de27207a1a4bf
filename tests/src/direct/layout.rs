//! What may link and use what, and that the template and the protocol name the same routes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{World, files_under};

const CLIENT_CRATES: [&str; 4] = ["restante", "restante-engine", "restante-db", "restante-crypto"];

#[test]
fn no_function_links_the_clients_crypto_or_another_function() {
    let folders = std::fs::read_dir(root().join("functions")).unwrap();
    let folders = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let functions: Vec<_> = folders.map(|folder| linked_by(&folder)).collect();
    assert!(functions.len() >= 3);

    for (function, linked) in &functions {
        assert!(linked.contains("restante-protocol"), "{function}: {linked:?}");
        let siblings = functions.iter().map(|(name, _)| name.as_str());
        for forbidden in siblings.chain(CLIENT_CRATES).chain(["vodozemac", "hpke"]) {
            assert!(!linked.contains(forbidden), "{function} links {forbidden}");
        }
    }
}

#[test]
fn the_sdk_links_nothing_of_the_server() {
    let (_, linked) = linked_by(&root().join("clients/sdk"));
    assert!(linked.contains("vodozemac"));
    for name in &linked {
        // aws-lc is the cryptography under TLS, and talks to nobody.
        let is_aws =
            (name.starts_with("aws") && !name.starts_with("aws-lc")) || name.starts_with("lambda");
        let is_server = name.starts_with("restante-")
            && name != "restante-protocol"
            && !CLIENT_CRATES.contains(&name.as_str());
        assert!(!is_aws && !is_server, "the SDK links {name}");
    }
}

#[test]
fn the_engine_and_its_store_link_no_runtime_or_http_client() {
    for folder in ["clients/engine", "clients/db"] {
        let (package, linked) = linked_by(&root().join(folder));
        assert!(linked.contains("rusqlite"), "{package}: {linked:?}");
        for forbidden in ["tokio", "reqwest", "hyper", "tempfile", "mio"] {
            assert!(!linked.contains(forbidden), "{package} links {forbidden}");
        }
    }
}

#[test]
fn the_engine_and_its_store_use_no_file_clock_or_global_generator() {
    for (path, code) in ["clients/engine", "clients/db"].into_iter().flat_map(sources) {
        for forbidden in
            ["std::fs", "SystemTime::now", "time::Instant", "Instant::now", "rand::rng"]
        {
            assert!(!mentions(&code, forbidden), "{path:?} uses {forbidden}");
        }
    }
}

#[test]
fn each_module_of_the_engine_uses_only_those_above_it() {
    let files = sources("clients/engine");
    let (_, lib) = files.iter().find(|(path, _)| path == Path::new("lib.rs")).unwrap();
    let order: Vec<_> = lib
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    let mut edges = 0;
    for (path, code) in files.iter().filter(|(path, _)| path != Path::new("lib.rs")) {
        let position = order.iter().position(|module| *module == module_of(path)).unwrap();
        for used in names_under(code, "crate") {
            assert!(order[..=position].contains(&used), "{path:?} uses {used}");
            edges += 1;
        }
    }
    assert!(edges > order.len());
}

#[test]
fn the_sdk_reaches_the_machine_only_through_its_platform() {
    let files = sources("clients/sdk");
    for forbidden in ["std::fs", "tokio::time", "tokio::spawn", "reqwest", "rand::rng"] {
        let users = files.iter().filter(|(_, code)| mentions(code, forbidden));
        let mut modules: BTreeSet<_> = users.map(|(path, _)| module_of(path)).collect();
        // `Phone` is for native apps alone.
        modules.remove("background");
        assert_eq!(modules, BTreeSet::from(["platform"]), "{forbidden}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_template_routes_exactly_the_protocols_calls() {
    let mut declared = BTreeSet::new();
    for (_, source) in files_under(&root().join("shared/protocol/src/api")) {
        for line in String::from_utf8(source).unwrap().lines().filter(|line| line.contains("=>")) {
            let route = line.trim().strip_prefix('"').and_then(|rest| rest.split_once("\":"));
            declared.extend(route.map(|(route, _)| route.to_owned()));
        }
    }
    assert!(declared.contains("POST /messages"));

    let routes = World::new().await.stack.routes().into_iter().map(|(route, _)| route);
    assert_eq!(routes.filter(|route| !route.starts_with('$')).collect::<BTreeSet<_>>(), declared);
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The package in `folder`, and every crate that a build of it alone links.
fn linked_by(folder: &Path) -> (String, BTreeSet<String>) {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--edges", "normal", "--prefix", "none", "--color", "never"])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let mut names =
        tree.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned);
    (names.next().unwrap(), names.collect())
}

/// A package's files by their paths under `src`, without comments and tests.
fn sources(package: &str) -> Vec<(PathBuf, String)> {
    let folder = root().join(package).join("src");
    let mut sources = Vec::new();
    for (path, bytes) in files_under(&folder) {
        let is_test = ["fixture.rs", "bounds", "convergence"]
            .iter()
            .any(|it| path.starts_with(folder.join(it)));
        if path.extension().is_none_or(|end| end != "rs") || is_test {
            continue;
        }
        let text = String::from_utf8(bytes).unwrap();
        let code = text.split("#[cfg(test)]\nmod ").next().unwrap();
        let lines: Vec<_> = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
        sources.push((path.strip_prefix(&folder).unwrap().to_owned(), lines.join("\n")));
    }
    sources
}

fn module_of(path: &Path) -> &str {
    path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
}

/// Whether `code` has a name, or a path of two names, even in a list of imports.
fn mentions(code: &str, path: &str) -> bool {
    match path.split_once("::") {
        Some((parent, name)) => names_under(code, parent).contains(&name),
        None => code.contains(path),
    }
}

/// Each `a` of `parent::a`, and each `a` and `b` of `parent::{a::{c, d}, b}`.
fn names_under<'a>(code: &'a str, parent: &str) -> Vec<&'a str> {
    fn first_name(text: &str) -> &str {
        text.trim_start().split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap()
    }
    let (prefix, mut names) = (format!("{parent}::"), Vec::new());
    for (start, _) in code.match_indices(prefix.as_str()) {
        let (rest, mut depth) = (&code[start + prefix.len()..], 0);
        names.push(first_name(rest));
        for (position, next) in rest.char_indices() {
            depth += i32::from(next == '{') - i32::from(next == '}');
            if depth <= 0 {
                break;
            }
            if depth == 1 && matches!(next, '{' | ',') {
                names.push(first_name(&rest[position + 1..]));
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}
