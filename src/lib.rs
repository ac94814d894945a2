//! `dbg gpu`: a GPU profiler that says why a program is slow, and whether a change made it slower.
//!
//! This crate is a program. Its stable interfaces are the command line, the JSON output and the SQL
//! views; docs/architecture.md explains the modules.

#[path = "recorder/abi.rs"]
mod abi;
mod analysis;
mod cli;
mod collect;
mod derive;
mod diff;
mod error;
mod export;
mod history;
mod import;
mod ingest;
#[path = "recorder/ledger.rs"]
mod ledger;
mod limits;
mod live;
mod model;
mod names;
mod progress;
mod query;
mod render;
mod scratch;
mod session;
mod sqlite;
mod stats;
mod store;
mod text;
mod threads;
mod toolkit;
mod units;

#[cfg(fuzzing)]
pub use import::fuzz;

/// Runs the `dbg` command line on this process's arguments.
pub fn run() -> std::process::ExitCode {
    sqlite::configure();
    cli::run()
}
