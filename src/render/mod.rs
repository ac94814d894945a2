//! A report as a table, JSON, CSV or Markdown. Names come from other people's files, so each
//! format has one place where text is made harmless, and everything passes through it.

mod basics;
mod bench;
mod check;
mod csv;
mod diff;
mod findings;
mod headline;
mod history;
pub mod html;
mod junit;
mod markdown;
mod page;
mod probe;
mod queries;
mod summary;
mod tensors;
mod terminal;
mod utilization;

pub use basics::Done;
pub use diff::ShownDiff;
pub use junit::junit;
pub use page::{Page, Table, Tone};
pub use terminal::Terminal;

use crate::model::{Source, Warning};
use crate::query::LongList;
use crate::text::harmless;
use anyhow::Result;
use serde::Serialize;
use std::io::Write;

/// The version of the JSON output. Fields are added within a version, never changed or removed.
const SCHEMA: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
}

/// Writes a CSV table.
pub type Records<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;

/// Each row must serialise as an object.
pub fn records<T: Serialize + Sync>(rows: &[T]) -> Records<'_> {
    Box::new(|out| csv::write(out, rows.len(), &|at, batch| batch.push(&rows[at])))
}

pub fn long_records<T: Serialize>(list: &LongList<T>) -> Records<'_> {
    Box::new(|out| csv::write(out, list.len(), &|at, batch| batch.push(&list.row(at))))
}

/// For rows that are made for the table alone.
pub fn made_records<'a, T: Serialize + Sync + 'a>(
    rows: impl IntoIterator<Item = serde_json::Result<T>> + 'a,
) -> Records<'a> {
    Box::new(|out| records(&rows.into_iter().collect::<Result<Vec<_>, _>>()?)(out))
}

/// How a report looks. Its JSON form is its `Serialize`.
pub trait Report: Serialize {
    /// Writes the report for a person: the answer first.
    fn present(&self, page: &mut Page);

    /// Its main list. By default the report itself is the only row.
    fn records(&self) -> Records<'_> {
        made_records([serde_json::to_value(self)])
    }
}

/// What accompanies any report.
#[derive(Default)]
pub struct Remarks {
    pub source: Option<Source>,
    /// Whether the session has other sources, so that a person should be told which one answered.
    pub names_source: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Envelope<'a, R> {
    schema: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    #[serde(flatten)]
    report: &'a R,
    warnings: &'a [Warning],
}

fn write_json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}

/// Writes the report to standard output and, unless JSON holds them, its warnings to standard error.
pub fn print<R: Report>(report: &R, format: Format, remarks: &Remarks) -> Result<()> {
    let mut out = std::io::BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    let page = |width| {
        let mut page = Page::new(width);
        report.present(&mut page);
        if let Some(source) = remarks.source
            && remarks.names_source
        {
            page.note(format!("From the {source} layer."));
        }
        page
    };
    match format {
        Format::Json => write_json(
            &mut out,
            &Envelope { schema: SCHEMA, source: remarks.source, report, warnings: &remarks.warnings },
        )?,
        Format::Csv => report.records()(&mut out)?,
        Format::Markdown => markdown::write(&mut out, page(Terminal::USUAL_WIDTH), &remarks.warnings)?,
        Format::Table => {
            let terminal = Terminal::of_stdout();
            terminal.write(&mut out, page(terminal.width))?;
        }
    }
    out.flush()?;
    if format != Format::Json {
        remarks.warnings.iter().for_each(|warning| tell("warning", &warning.message));
    }
    Ok(())
}

/// A line on standard error. If that is closed, nobody is left to tell.
pub fn tell(kind: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(harmless).collect();
    drop(writeln!(std::io::stderr(), "{kind}: {}", lines.join("\n  ")));
}

pub fn print_error(error: &anyhow::Error, format: Format) {
    let (code, hint) = crate::error::code_and_hint(error);
    let message = format!("{error:#}");
    tell("error", &message);
    tell("hint", &hint);
    if format == Format::Json {
        let json =
            serde_json::json!({"schema": SCHEMA, "error": {"code": code, "message": message, "hint": hint}});
        // The error has been told above, and the exit status follows.
        drop(write_json(&mut std::io::stdout(), &json));
    }
}
