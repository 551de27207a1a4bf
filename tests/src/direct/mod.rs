//! Direct chats: two people, three ticks, and everything that can go wrong between them.

mod acks;
mod bad_input;
mod ciphertext;
mod cli;
mod crashes;

mod field;
mod helpers;
mod layout;
mod pair_budget;
mod queue;
mod repair;
