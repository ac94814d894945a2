//! The text that Nsight Compute prints: for each launch a heading, then sections with a table of metrics and advice.
//! It is fed a line at a time, and passes over those that are not its own.

use super::advice::Advice;
use super::heading::Heading;
use super::values::Values;
use super::{Launch, Log};
use crate::import::table::columns::{Columns, spaced, split_chars};
use crate::model::*;
use crate::units::counted;
use anyhow::Result;

/// Name, unit and value; or in a summary name, unit, minimum, maximum and average.
const WIDTHS: [usize; 2] = [3, 5];

/// A cell that may go on in the next line.
#[derive(Default)]
struct Wrapped {
    text: String,
    /// Whether its last line filled the column, and so may end inside a word.
    is_full: bool,
}

impl Wrapped {
    fn add(&mut self, part: &str, width: usize) {
        if !part.is_empty() && self.text.len() < crate::limits::NAME_BYTES {
            if !self.is_full && !self.text.is_empty() {
                self.text.push(' ');
            }
            self.text.push_str(part);
        }
        self.is_full = part.chars().count() >= width;
    }
}

#[derive(Default)]
struct MetricRow {
    name: Wrapped,
    unit: Wrapped,
    value: Wrapped,
    line: u64,
    /// Whether it reaches as far as its table does.
    is_whole: bool,
}

impl MetricRow {
    fn add(&mut self, cells: &[String], columns: &Columns) {
        let spans = columns.spans();
        for (cell, at) in [(&mut self.name, 0), (&mut self.unit, 1), (&mut self.value, spans.len() - 1)] {
            cell.add(&cells[at], spans[at].len());
        }
    }
}

enum Line<'a> {
    Heading(Heading),
    Section(&'a str),
    Rule(Columns),
    Header { is_of_metrics: bool },
    Advice(Advice),
    Row(MetricRow),
}

#[derive(Default)]
enum Owner {
    /// Metrics that come now have no heading.
    #[default]
    None,
    /// A heading counts once a table follows, whose rule shows the margin.
    Announced(String),
    Launch(usize),
    /// A launch without a heading, which has been counted as lost.
    Lost,
}

#[derive(Default)]
pub struct Reader {
    values: Values,
    owner: Owner,
    /// What a summary by GPU has said of the kernels that follow.
    device: Option<u32>,
    capability: Option<(u32, u32)>,
    /// The characters that a log puts before each line.
    margin: usize,
    section: String,
    /// The section that the launch began with. If it comes again, a heading is missing.
    first_section: Option<String>,
    columns: Option<Columns>,
    /// Whether the last header was of a table without metrics.
    is_other_table: bool,
    follows_section: bool,
    /// Whether the section's table began with a rule, and so ends with one.
    is_boxed: bool,
    row: Option<MetricRow>,
    advice: Option<Advice>,
    lost_launches: u64,
}

impl Reader {
    pub fn has_launches(&self) -> bool {
        !self.values.launches.is_empty()
    }

    pub fn line(&mut self, number: u64, line: &str) -> Result<()> {
        let text = split_chars(line, self.margin).1;
        if text.trim().is_empty() || self.advice.as_mut().is_some_and(|advice| advice.take(text)) {
            return Ok(());
        }
        if self.continues_row(line) {
            return Ok(());
        }
        let Some(known) = self.recognise(number, line, text) else { return Ok(()) };
        self.flush()?;
        let follows_section = std::mem::take(&mut self.follows_section);
        match known {
            Line::Heading(heading) => self.heading(heading, line),
            Line::Section(name) => self.section(name),
            Line::Rule(columns) => {
                self.is_boxed |= follows_section;
                self.rule(columns, line)?;
            }
            Line::Header { is_of_metrics } => self.is_other_table = !is_of_metrics,
            Line::Advice(advice) => self.advice = Some(advice),
            Line::Row(row) => self.row = Some(row),
        }
        Ok(())
    }

    /// `text` is the line without its margin.
    fn recognise<'a>(&self, number: u64, line: &'a str, text: &str) -> Option<Line<'a>> {
        let header = || Line::Header { is_of_metrics: line.contains("Metric Unit") };
        (Heading::parse(text).map(Line::Heading))
            .or_else(|| Some(Line::Section(line.split_once("Section: ")?.1.trim())))
            .or_else(|| Columns::of_rule(line).map(Line::Rule))
            .or_else(|| line.contains("Metric Name").then(header))
            .or_else(|| Advice::begin(text, &self.section).map(Line::Advice))
            .or_else(|| self.table_line(number, line))
    }

    fn heading(&mut self, heading: Heading, line: &str) {
        match heading {
            Heading::Device { index, capability } => {
                self.device = Some(index);
                self.capability = capability;
            }
            Heading::Kernel(_) => {
                self.owner = Owner::Announced(line.to_owned());
                self.first_section = None;
                self.begin_section("");
            }
        }
    }

    fn begin_section(&mut self, name: &str) {
        name.clone_into(&mut self.section);
        self.columns = None;
        self.is_other_table = false;
        self.is_boxed = false;
    }

    fn section(&mut self, name: &str) {
        if self.first_section.as_deref() == Some(name) {
            self.owner = Owner::None;
        }
        self.first_section.get_or_insert_with(|| name.to_owned());
        self.begin_section(name);
        self.follows_section = true;
    }

    fn rule(&mut self, columns: Columns, line: &str) -> Result<()> {
        self.columns = None;
        if !WIDTHS.contains(&columns.spans().len()) {
            return Ok(());
        }
        match &self.owner {
            Owner::Announced(heading) => {
                self.margin = split_chars(line, columns.spans()[0].start).0.trim_end().chars().count();
                let Some(Heading::Kernel(launch)) = Heading::parse(split_chars(heading, self.margin).1)
                else {
                    return Ok(());
                };
                let device = launch.device.or(self.device);
                let capability = launch.capability.or(self.capability);
                self.owner =
                    Owner::Launch(self.values.add_launch(Launch { device, capability, ..launch })?);
            }
            Owner::None if self.is_boxed => {
                self.lost_launches += 1;
                self.owner = Owner::Lost;
            }
            _ => {}
        }
        self.columns = Some(columns);
        Ok(())
    }

    /// Takes a line that holds the rest of a long name or value.
    fn continues_row(&mut self, line: &str) -> bool {
        let (Some(row), Some(columns)) = (&mut self.row, &self.columns) else { return false };
        let Some(cells) = columns.cells(line) else { return false };
        let is_rest_of_name =
            row.name.is_full && !cells[0].contains(' ') && cells[1..].iter().all(String::is_empty);
        let goes_on = cells[0].is_empty() || is_rest_of_name;
        if goes_on {
            row.add(&cells, columns);
        }
        goes_on
    }

    fn table_line(&self, number: u64, line: &str) -> Option<Line<'static>> {
        let columns = self.columns.as_ref()?;
        let spans = columns.spans();
        let (margin, text) = split_chars(line, spans[0].start);
        let starts_at_edge = !text.starts_with(' ') && margin.chars().skip(self.margin).all(|c| c == ' ');
        if self.is_other_table || !starts_at_edge {
            return None;
        }
        let cells = columns.cells(line).or_else(|| {
            let mut cells = spaced(text);
            if cells.len() + 1 == spans.len() {
                cells.insert(1, String::new());
            }
            (cells.len() == spans.len()).then_some(cells)
        })?;
        // No unit has several words, but the titles of other tables do.
        if cells[1].contains(' ') {
            return Some(Line::Header { is_of_metrics: false });
        }
        // A summary's values are set flush left.
        let is_whole = spans.len() > WIDTHS[0] || line.chars().count() >= spans[spans.len() - 1].end;
        let mut row = MetricRow { line: number, is_whole, ..MetricRow::default() };
        row.add(&cells, columns);
        (!row.value.text.is_empty()).then_some(Line::Row(row))
    }

    /// Stores the row or the advice that has ended.
    fn flush(&mut self) -> Result<()> {
        let row = self.row.take();
        let advice = self.advice.take();
        let Owner::Launch(launch) = self.owner else { return Ok(()) };
        if let Some(row) = row {
            let printed = self.values.printed(&self.section, &row.name.text, &row.unit.text)?;
            self.values.add_value(launch, printed, &row.value.text, row.line)?;
        }
        advice.map_or(Ok(()), |advice| self.values.add_rule(launch, advice.finish()))
    }

    /// `is_cut` says that the text is known to end early.
    pub fn finish(mut self, log: &Log, is_cut: bool) -> Result<Layer> {
        let ends_in_table = self.row.take_if(|row| self.is_boxed || !row.is_whole).is_some();
        self.flush()?;
        let mut warnings = Vec::from_iter(log.warning());
        if is_cut || ends_in_table || matches!(self.owner, Owner::Announced(_)) {
            warnings.push(crate::import::truncation("metrics"));
        }
        if self.lost_launches > 0 {
            let launches = counted(self.lost_launches, "profiled launch");
            let message = format!("{launches} dropped for lack of the line that names the kernel.");
            warnings.push(Warning::new(Diagnostic::LostGpuEvents, message));
        }
        self.values.finish(warnings, "this output of Nsight Compute")
    }
}
