//! Sessions on disk: one SQLite file each, never changed once it has its name.

mod catalogue;
mod load;
mod migrate;
mod reader;
mod rows;
mod session;
mod write;

pub use catalogue::{Catalogue, LATEST, PREVIOUS, SESSION_SUFFIX, SUMMARY_SUFFIX};
pub use load::Depth;
pub use session::{Session, StoredLayer};
pub use write::Writer;

/// "dGPU".
const APPLICATION_ID: i32 = 0x6447_5055;
/// The version of schema.sql. Raising it takes a step in `migrate`.
const FORMAT_VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const VIEWS: &str = include_str!("views.sql");
