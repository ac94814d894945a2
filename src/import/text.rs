//! Text that is not JSON: what Nsight Compute, `nsys stats` or rocprof write as CSV or print, or else a log that
//! says why there is none. A job's log may have the output of the first two together.

use super::table::{Item, Tables};
use super::{Origin, Trace, Writer, ncu, not_a_trace, nsys_stats, rocprof};
use anyhow::Result;
use std::io::Read;

/// Which tool wrote a text.
pub struct Kind {
    pub writer: Writer,
    /// Whether it is laid out for a terminal, and so rounded and cut.
    pub is_printed: bool,
}

/// Goes by the first known table anywhere in the text, or by Nsight Compute's log.
pub fn kind(source: impl Read) -> Option<Kind> {
    let mut tables = Tables::new(source);
    let mut log = ncu::Log::default();
    let mut page = ncu::page::Reader::default();
    while let Ok(Some(item)) = tables.read() {
        match item {
            Item::Header(header) => {
                return Some(Kind { writer: header.writer, is_printed: header.is_printed() });
            }
            // The summary that rocprofv3 prints has a bar after its last column too.
            Item::Other(line) if rocprof::csv::is_header(&line) => {
                return Some(Kind { writer: Writer::Rocprof, is_printed: line.trim_end().ends_with('|') });
            }
            Item::Row(_) => {}
            Item::Other(line) => {
                log.note(&line);
                if page.line(0, &line).is_err() || page.has_launches() {
                    return Some(Kind { writer: Writer::Ncu, is_printed: true });
                }
            }
        }
    }
    log.has_failed().then_some(Kind { writer: Writer::Ncu, is_printed: false })
}

/// A layer for each tool that has GPU work in the text.
pub fn read(source: impl Read, origin: Origin) -> Result<Trace> {
    let mut tables = Tables::new(source);
    let mut log = ncu::Log::default();
    let mut page = ncu::page::Reader::default();
    let mut nsys = nsys_stats::Reader::default();
    let mut ncu_csv: Option<ncu::csv::Reader> = None;
    while let Some(item) = tables.read()? {
        match item {
            Item::Header(header) if header.writer == Writer::Ncu => match &mut ncu_csv {
                Some(reader) => reader.header(header)?,
                None => ncu_csv = Some(ncu::csv::Reader::new(header)),
            },
            Item::Header(header) => nsys.header(header)?,
            Item::Row(row) => {
                let is_sound = match &mut ncu_csv {
                    Some(reader) if tables.writer() == Some(Writer::Ncu) => reader.row(&row)?,
                    _ => nsys.row(&row)?,
                };
                if !is_sound {
                    tables.drop_row(row.line);
                }
            }
            Item::Other(line) if ncu_csv.is_none() && rocprof::csv::is_header(&line) => {
                return rocprof::csv::read(tables.into_rest(line), origin);
            }
            Item::Other(line) => {
                log.note(&line);
                nsys.other(&line);
                page.line(tables.line_number(), &line)?;
            }
        }
    }
    let nsys_refusal = nsys.refusal();
    let mut layers = Vec::from_iter(nsys.finish(tables.warnings(Writer::Nsys))?);
    if let Some(reader) = ncu_csv {
        layers.push(reader.finish(&log, tables.warnings(Writer::Ncu))?);
    } else if page.has_launches() {
        layers.push(page.finish(&log, tables.is_cut())?);
    } else if layers.is_empty() {
        let refusal = log.error().or(nsys_refusal);
        return Err(refusal.unwrap_or_else(|| not_a_trace("its content matches no known format")));
    }
    Ok(layers.into())
}
