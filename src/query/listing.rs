//! The rows of a report, cut to `--limit`.

use serde::Serialize;

/// Serialises as the list of its rows.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Listing<T> {
    pub rows: Vec<T>,
    /// How many rows the limit cut off.
    #[serde(skip)]
    pub more: usize,
}

impl<T> Listing<T> {
    /// Rows past the limit are never made, so `rows` can be a lazy map over millions.
    pub fn new(rows: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>, limit: Option<usize>) -> Self {
        let rows = rows.into_iter();
        let shown = limit.unwrap_or(usize::MAX).min(rows.len());
        Self { more: rows.len() - shown, rows: rows.take(shown).collect() }
    }
}

impl<T> std::ops::Deref for Listing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.rows
    }
}
