//! The simulation and the benchmarks: real clients against the stack of `restante-dev`.
//!
//! Both the library and the command are internal to Restante, with no stable interface.

mod bench;
mod cli;
mod quota;
mod simulate;

pub use cli::run;
