//! What has ended stops: revoked devices, and accounts that are reset, suspended or deleted.

mod admins;
mod following;
mod invite_only;
mod keys;
mod log;
mod peers;
mod relays;
mod resuming;
mod series;
mod tombstones;
