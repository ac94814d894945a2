//! Records as CSV, with the field names and the unscaled numbers of the JSON output.

use super::{Records, harmless};
use anyhow::Result;
use serde_json::Value;
use std::io::Write;

/// A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text.
fn literal(text: &str) -> String {
    let text = harmless(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into_owned() }
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => literal(text),
        Some(other) => harmless(&other.to_string()).into_owned(),
    }
}

pub fn write(out: &mut dyn Write, records: Records) -> Result<()> {
    let (mut writer, mut keys) = (csv::Writer::from_writer(out), Vec::<String>::new());
    // The csv crate hides the kind of an I/O error, by which a closed pipe is recognised.
    let io_error = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    };
    for record in records {
        let record = record?;
        if keys.is_empty() {
            keys.extend(record.as_object().into_iter().flat_map(|fields| fields.keys().cloned()));
            writer.write_record(keys.iter().map(|key| literal(key))).map_err(io_error)?;
        }
        writer.write_record(keys.iter().map(|key| cell(record.get(key)))).map_err(io_error)?;
    }
    Ok(writer.flush()?)
}
