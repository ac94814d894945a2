//! The way from sources to a stored session, and from what the user typed to an open one.

mod draft;
mod files;
mod provenance;
mod resolve;
mod stored;
mod windows;

pub use draft::{Destination, Draft};
pub use files::import_files;
pub use provenance::commit;
pub use resolve::{load, locate, open, open_headers, resolve, unknown_session};
pub use stored::{Prepared, overview, parties, profile};
