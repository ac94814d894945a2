//! AMD's profilers. Each of their formats is read into a `Recording` for each process, which becomes a layer.

mod counters;
pub mod csv;
pub mod files;
mod host;
pub mod json;
mod processes;
mod recording;
mod records;
pub mod rocpd;
pub mod rpd;
mod sheet;
mod summary;
mod texts;
