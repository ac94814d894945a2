//! Runs kernels here and now: `bench` checks and times the user's, and `probe` measures the card's ceilings.
//! `collect` shares its watch on the cards' clocks, and the ceilings that were probed.

pub mod bench;
mod cache;
mod checks;
mod clocks;
mod cuda;
mod data;
mod monitor;
pub mod probe;
mod readings;
mod signature;
pub mod spec;
mod stopping;

pub use cache::attach_cached_ceilings;
pub use monitor::{Log, Monitor, unix_ns};
pub use readings::{Own, attach_readings};
