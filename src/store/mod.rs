//! Sessions on disk: one SQLite file each, never changed once it has its name. Rows go in and come
//! out; nothing is worked out here.

mod catalogue;
mod format;
mod layer_reader;
mod layer_writer;
mod migrate;
mod rows;
mod session;
mod views;
mod writer;

pub use catalogue::{Catalogue, LATEST, PREVIOUS, SESSION_SUFFIX, SUMMARY_SUFFIX, SaveAs};
pub use layer_reader::Depth;
pub use session::{Session, StoredLayer};
pub use views::view_names;
pub use writer::Writer;
