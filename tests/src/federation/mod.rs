//! People on separately run relays.
//!
//! Every relay and client here has a fixed map of relays, or a made-up network, so no name is looked up.

mod answers;
mod budgets;
mod direct;
mod discovery;
mod forwarding;
mod front;
mod groups;
mod outages;
mod processes;
mod providing;
pub(crate) mod site;
mod trust;
mod wire;
