//! Runs a target under the recorder, or under another profiler, and adds what it recorded to a draft.

mod alternate;
mod cards;
mod check;
mod collector;
mod counters;
#[path = "../recorder/format.rs"]
mod format;
mod hottest;
pub mod in_place;
mod job;
mod layers;
mod native;
mod plan;
mod processes;
mod python;
mod sidecar;
mod signals;
mod sites;
mod spool;
mod standby;
mod subject;
mod target;
mod tools;
mod watch;
mod workspace;

pub use alternate::alternately;
pub use cards::serve as watch_cards;
pub use check::{Checkup, check};
pub use collector::Collector;
pub use counters::serve as sample_counters;
pub use format::rank_from_environment;
pub use plan::{Plan, Profiler, ProfilerApi, Window};
pub use standby::Standby;
