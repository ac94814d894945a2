//! Typed questions that return typed reports. A report's fields are its JSON output.

pub mod breakdown;
pub mod code;
pub mod counters;
mod data;
mod digests;
mod inquiry;
pub mod kernel;
pub mod kernels;
pub mod layers;
mod listing;
mod long_list;
pub mod lookup;
pub mod memory;
mod need;
pub mod operator;
mod partners;
pub mod piece;
pub mod ranges;
pub mod rates;
pub mod roof;
pub mod sessions;
mod sources;
pub mod sql;
pub mod suggest;
mod sum;
pub mod summary;
pub mod timeline;
pub mod transfers;

pub use data::Data;
pub use inquiry::{Inquiry, Selection};
pub use listing::{Largest, Listing};
pub use long_list::LongList;
pub use need::Need;
