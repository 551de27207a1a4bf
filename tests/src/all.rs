//! Every test that needs the whole stack, in one binary so that it links once.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod backend;
mod backup;
mod chat;
mod commands;
mod devices;
mod direct;
mod docs;
mod endings;
mod everyday;
mod federation;
mod files;
mod formats;
mod groups;
mod healing;
mod history;
mod limits;
mod login;
mod operate;
mod outbound;
mod phone;
mod privacy;
mod properties;
mod push;
mod refusals;
mod requirements;
mod restore;
mod simulation;
mod spec;
mod support;
mod trouble;
mod written;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
