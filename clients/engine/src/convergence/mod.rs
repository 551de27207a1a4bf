//! Whatever order things arrive in, and however often, devices end alike.

mod replicas;
mod timelines;
