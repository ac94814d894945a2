//! Records as CSV, with the field names and the unscaled numbers of the JSON output.

use super::fields::Fields;
use super::harmless;
use crate::error::joined;
use anyhow::Result;
use serde::Serialize;
use std::borrow::Cow;
use std::io::Write;

/// Rows that one thread formats at a time.
const CHUNK_ROWS: usize = 4096;

/// A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text.
fn literal(text: &str) -> Cow<'_, str> {
    let text = harmless(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text }
}

fn lines(rows: &[impl Serialize], columns: &[String]) -> Result<Vec<u8>> {
    let (mut writer, mut fields) = (csv::Writer::from_writer(Vec::new()), Fields::default());
    for row in rows {
        fields.read(row)?;
        for (at, column) in columns.iter().enumerate() {
            let (value, is_text) = fields.get(column, at);
            writer.write_field(if is_text { literal(value) } else { harmless(value) }.as_bytes())?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.into_inner()?)
}

/// The first row names the columns.
pub fn write(out: &mut dyn Write, rows: &[impl Serialize + Sync]) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let (mut header, mut fields) = (csv::Writer::from_writer(Vec::new()), Fields::default());
    fields.read(first)?;
    let columns: &Vec<String> = &fields.names().map(str::to_owned).collect();
    header.write_record(columns.iter().map(|column| literal(column).into_owned()))?;
    out.write_all(&header.into_inner()?)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rows.chunks(cores * CHUNK_ROWS).try_for_each(|round| {
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                round.chunks(CHUNK_ROWS).map(|chunk| scope.spawn(|| lines(chunk, columns))).collect();
            threads.into_iter().try_for_each(|thread| Ok(out.write_all(&joined(thread)?)?))
        })
    })
}
