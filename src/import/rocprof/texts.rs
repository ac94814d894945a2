//! The texts that a database's records refer to by id.

use crate::import::database::Database;
use crate::limits;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Each is fetched when it is first needed: most name kernels that never ran.
pub struct Texts<'a> {
    db: &'a Database,
    table: String,
    column: &'static str,
    known: FxHashMap<i64, Rc<str>>,
    bytes: usize,
}

impl<'a> Texts<'a> {
    pub fn new(db: &'a Database, table: String, column: &'static str) -> Self {
        Self { db, table, column, known: FxHashMap::default(), bytes: 0 }
    }

    /// Empty if there is none.
    pub fn get(&mut self, id: Option<i64>) -> Result<Rc<str>> {
        let Some(id) = id else { return Ok("".into()) };
        if let Some(text) = self.known.get(&id) {
            return Ok(text.clone());
        }
        let text = self.db.value(&self.table, self.column, id)?.unwrap_or_default();
        self.bytes += text.len();
        if self.bytes > limits::ALL_NAMES_BYTES {
            self.known.clear();
            self.bytes = text.len();
        }
        Ok(self.known.entry(id).or_insert(String::from_utf8_lossy(&text).into()).clone())
    }
}
