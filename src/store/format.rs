//! What makes a SQLite file a session.

use crate::model::{Message, VariantId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// "dGPU".
pub const APPLICATION_ID: i32 = 0x6447_5055;
/// The version of schema.sql. Raising it takes a step in `migrate`.
pub const FORMAT_VERSION: i32 = 2;
pub const SCHEMA: &str = concat!(include_str!("schema.sql"), include_str!("derived.sql"));
pub const VIEWS: &str = include_str!("views.sql");

/// An entry of the part `messages`, which is a JSON array. It ends in the message's bus factor, for the views.
#[derive(Serialize, Deserialize)]
pub struct StoredMessage(pub VariantId, pub Arc<Message>, pub Option<f64>);
