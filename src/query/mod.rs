//! Typed questions that return typed reports. A report's fields are its JSON output.

pub mod breakdown;
pub mod counters;
mod inquiry;
pub mod kernels;
pub mod layers;
mod listing;
pub mod lookup;
pub mod memory;
pub mod piece;
pub mod ranges;
pub mod roof;
pub mod sessions;
pub mod suggest;
pub mod summary;
pub mod timeline;

pub use inquiry::{Data, Inquiry, Need, Selection};
pub use listing::{Largest, Listing};
