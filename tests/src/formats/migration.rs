//! Migrating a store of format 1 is all or nothing, and gives what a new store has.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc, time::Duration};

use restante::{Client, ErrorCode, Message, Options, Query, Time};
use restante_dev::TestClock;
use rusqlite::{Connection, types::Value};

use super::fixture::{FACTS, FULL, root};
use crate::support::{World, copy_folder, files_under, process::Cli, scratch, until};

/// The kinds of record that become rows of `deferred`.
const MOVED: [&str; 5] = ["awaited", "group-errand", "held", "group-waiting", "early"];

#[test]
fn a_migration_that_fails_late_changes_nothing() {
    let folder = scratch();
    let options = copy_home(folder.path(), "alice");
    set_trap(&options, "SELECT RAISE(ABORT, 'trapped');");
    let before = dump(&options);

    let error = Client::open(options.clone()).unwrap_err();
    assert_eq!(error.error_code(), ErrorCode::Store);
    assert!(error.to_string().contains("trapped"), "{error}");

    assert!(dump(&options) == before);
    migrates_whole_without_the_trap(&options);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_that_is_killed_midway_changes_nothing() {
    let folder = scratch();
    let options = copy_home(folder.path(), "alice");
    // It writes more than SQLite's cache holds, so that changed pages reach the log, and never ends.
    set_trap(
        &options,
        "INSERT INTO ballast VALUES (zeroblob(8000000));
         SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n);",
    );
    let before = dump(&options);

    let (running, log) =
        (Cli::at(&options.home).spawn(&["chats"]), options.home.join("store.db-wal"));
    until("the migration is in the trap", || {
        fs::metadata(&log).is_ok_and(|log| log.len() > 4_000_000)
    })
    .await;
    let rival = open(&options);
    rival.busy_timeout(Duration::ZERO).unwrap();
    let locked = rival.execute_batch("BEGIN IMMEDIATE").unwrap_err();
    assert_eq!(locked.sqlite_error_code(), Some(rusqlite::ErrorCode::DatabaseBusy));
    drop(rival);
    running.kill().await;

    assert!(dump(&options) == before);
    migrates_whole_without_the_trap(&options);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migrated_store_has_the_schema_of_a_new_one() {
    let world = World::new().await;
    let new = schema(&open(&world.person("newcomer").await.options));
    for name in homes() {
        let options = copy_home(world.folder.path(), &name);
        migrate(&options);
        assert_eq!(schema(&open(&options)), new, "{name}");
    }
}

#[test]
fn every_record_that_stays_keeps_its_kind() {
    let (folder, mut kinds) = (scratch(), BTreeSet::new());
    for name in homes() {
        let options = copy_home(folder.path(), &name);
        let mut before = records(&options);
        before.retain(|(kind, _)| !MOVED.contains(&kind.as_str()));
        migrate(&options);

        let after = records(&options);
        let lost: Vec<_> = before.difference(&after).map(|(kind, _)| kind).collect();
        assert!(lost.is_empty(), "{name} has lost {lost:?}");
        assert!(!after.iter().any(|(kind, _)| MOVED.contains(&kind.as_str())), "{name}");
        assert!(rows(&open(&options), "SELECT source FROM damaged").is_empty(), "{name}");
        kinds.extend(before.into_iter().map(|(kind, _)| kind));
    }
    assert_eq!(kinds.len(), 41 - MOVED.len());

    // A row would also stay if its kind had been renamed, and never be read again.
    let engine = files_under(&root().join("../../clients/engine/src"));
    let source: String =
        engine.into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect();
    for kind in kinds {
        assert!(source.contains(&format!(" = \"{kind}\"")), "no record has the kind {kind}");
    }
}

fn facts() -> serde_json::Value {
    serde_json::from_slice(&fs::read(root().join(FULL).join(FACTS)).unwrap()).unwrap()
}

fn homes() -> Vec<String> {
    facts()["homes"].as_object().unwrap().keys().cloned().collect()
}

/// A copy in `folder`, with its clock standing at the recorded time. It has no relay.
fn copy_home(folder: &Path, name: &str) -> Options {
    let time: Time = serde_json::from_value(facts()["time"].clone()).unwrap();
    let mut options = Options::new(folder.join(name));
    options.clock = Arc::new(TestClock::frozen_at(time));
    copy_folder(&root().join(FULL).join(name), &options.home);
    options
}

/// A home whose registration was cut short is migrated too, and then has no account to show.
fn migrate(options: &Options) {
    if let Err(error) = Client::open(options.clone()) {
        assert_eq!(error.error_code(), ErrorCode::NotInitialized, "{error}");
    }
}

/// Runs `statements` when the search index is built, which is after the tables have been altered
/// and the records moved.
fn set_trap(options: &Options, statements: &str) {
    let script = format!(
        "CREATE TABLE ballast (value BLOB);
         CREATE TRIGGER trap BEFORE INSERT ON terms BEGIN {statements} END"
    );
    open(options).execute_batch(&script).unwrap();
}

fn migrates_whole_without_the_trap(options: &Options) {
    open(options).execute_batch("DROP TRIGGER trap; DROP TABLE ballast").unwrap();
    let history = |options: &Options| -> Vec<Message> {
        Client::open(options.clone()).unwrap().history(&Query::default()).unwrap()
    };
    let folder = scratch();
    let expected = history(&copy_home(folder.path(), "alice"));
    assert!(!expected.is_empty());
    assert_eq!(history(options), expected);
}

fn open(options: &Options) -> Connection {
    Connection::open(options.home.join("store.db")).unwrap()
}

fn rows(sql: &Connection, query: &str) -> Vec<Vec<Value>> {
    let mut select = sql.prepare(query).unwrap();
    let columns = select.column_count();
    let found = select.query_map([], |row| {
        (0..columns).map(|column| row.get(column)).collect::<rusqlite::Result<Vec<Value>>>()
    });
    found.unwrap().map(Result::unwrap).collect()
}

/// With the format's number.
fn schema(sql: &Connection) -> Vec<Vec<Value>> {
    let objects = "SELECT type, name, sql FROM sqlite_schema ORDER BY name";
    [rows(sql, "PRAGMA user_version"), rows(sql, objects)].concat()
}

/// The schema, and every row of every table.
fn dump(options: &Options) -> Vec<Vec<Value>> {
    let sql = open(options);
    let mut all = schema(&sql);
    for table in rows(&sql, "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name") {
        let Value::Text(name) = &table[0] else { panic!("{table:?}") };
        all.extend(rows(&sql, &format!("SELECT * FROM {name}")));
    }
    all
}

/// The kind and key of each.
fn records(options: &Options) -> BTreeSet<(String, Vec<u8>)> {
    let sql = open(options);
    let mut select = sql.prepare("SELECT kind, key FROM records").unwrap();
    let found = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    found.map(Result::unwrap).collect()
}
