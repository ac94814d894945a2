//! The tables of `nsys stats`, as CSV or as it prints them. Its reports describe the same work, so one is used: the
//! GPU trace, else a summary of the kernels with that of the copies.

mod calls;
mod measure;
mod report;
mod sheet;
mod starts;

use super::table::{Header, Row};
use crate::error::problem;
use crate::model::{Diagnostic, Layer, Warning};
use anyhow::Result;
use calls::Calls;
use report::Report;
use rustc_hash::FxHashMap;
use sheet::Sheet;

const HINT: &str = "Import the .nsys-rep or its SQLite export, or the output of `nsys stats -r cuda_gpu_trace -f csv REPORT`.";

/// Whether a row is the header of a report that is not known here: it has no number, and a title with a unit.
fn is_other_header(row: &Row) -> bool {
    !row.cells.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()))
        && row.cells.iter().any(|cell| cell.ends_with(')') && cell.contains(" ("))
}

#[derive(Default)]
pub struct Reader {
    sheets: FxHashMap<Report, Sheet>,
    current: Option<Report>,
    calls: Calls,
    /// If the current table is a summary of calls.
    call_columns: Option<calls::Columns>,
    /// A `Processing` line, or under -q an empty one, announces a report. Any other header of a CSV that comes again
    /// goes on with its table.
    is_announced: bool,
    repeats: bool,
    /// What the text has in place of kernels.
    subject: Option<&'static str>,
}

impl Reader {
    pub fn header(&mut self, header: Header) -> Result<()> {
        let is_new = std::mem::take(&mut self.is_announced) || header.is_printed();
        self.current = None;
        self.call_columns = calls::Columns::of(&header);
        let report = match Report::of(&header) {
            Ok(report) => report,
            Err(subject) => {
                self.subject = Some(subject);
                return Ok(());
            }
        };
        match self.sheets.get(&report) {
            Some(sheet) if is_new || sheet.header.titles != header.titles => self.repeats = true,
            Some(_) => self.current = Some(report),
            None => {
                self.sheets.insert(report, Sheet::new(report, header)?);
                self.current = Some(report);
            }
        }
        Ok(())
    }

    /// Returns false for a row that is damaged.
    pub fn row(&mut self, row: &Row) -> Result<bool> {
        if is_other_header(row) {
            self.current = None;
        }
        if let Some(columns) = self.call_columns {
            self.calls.note(row, columns);
        }
        self.is_announced = false;
        self.current.and_then(|report| self.sheets.get_mut(&report)).map_or(Ok(true), |sheet| sheet.row(row))
    }

    pub fn other(&mut self, line: &str) {
        // The next report may have a header that is not known here.
        if line.trim_start_matches('"').starts_with("Processing [") {
            self.current = None;
            self.is_announced = true;
            self.subject.get_or_insert("no table of GPU work");
        }
        if line.starts_with("Generating SQLite file") || line.ends_with("' stats report") {
            self.subject.get_or_insert("no table of GPU work");
        }
        self.is_announced |= line.trim_matches([' ', ',', ';', '\t']).is_empty();
    }

    /// The error for a text without kernels, if it is from `nsys stats` at all.
    pub fn refusal(&self) -> Option<anyhow::Error> {
        let subject = if self.sheets.contains_key(&Report::CopySummary) { "copies" } else { self.subject? };
        Some(problem(
            Diagnostic::NoKernels,
            format!("this `nsys stats` report has {subject}, and no kernels"),
            HINT,
        ))
    }

    /// `None` without a table of kernels. `warnings` are those of the text as a whole.
    pub fn finish(mut self, mut warnings: Vec<Warning>) -> Result<Option<Layer>> {
        let best = [Report::Trace, Report::GpuSummary, Report::KernelSummary]
            .iter()
            .find_map(|report| self.sheets.remove_entry(report));
        let Some((report, mut sheet)) = best else { return Ok(None) };
        if let Some(copies) = self.sheets.remove(&Report::CopySummary)
            && report == Report::KernelSummary
        {
            sheet.take_over_copies(copies)?;
        }
        if self.repeats {
            let message = "The file has a report twice. Only the first was read.";
            warnings.push(Warning::new(Diagnostic::RepeatedTable, message));
        }
        let mut layer = sheet.finish(warnings)?;
        // The calls of all reports are summed, and the kernels of only one.
        if !self.repeats {
            layer.info.warnings.extend(self.calls.warning(layer.info.coverage.launches));
        }
        Ok(Some(layer))
    }
}
