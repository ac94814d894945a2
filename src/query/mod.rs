//! Typed questions that return typed reports. A report's fields are its JSON output.

pub mod breakdown;
mod counters_join;
mod inquiry;
pub mod kernels;
pub mod layers;
mod listing;
pub mod lookup;
pub mod ranges;
pub mod sessions;
pub mod suggest;
pub mod summary;

pub use inquiry::{Data, Inquiry, Need, Selection};
pub use listing::Listing;
