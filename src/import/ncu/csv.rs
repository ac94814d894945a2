//! Nsight Compute's CSV. The details and summary pages have a row per metric or rule; the raw page
//! has a row per launch, under a row of units.

use super::values::{self, EXPORT_AGAIN, Printed, Values, sides};
use super::{Launch, Log};
use crate::error::problem;
use crate::import::table::{Header, Row, number};
use crate::model::*;
use anyhow::Result;
use rustc_hash::FxHashMap;

/// The raw page's columns that are no metrics, and may have an underscore once a script has renamed them.
const IDENTITY: [&str; 7] =
    ["processid", "processname", "hostname", "kernelname", "kerneltime", "blocksize", "gridsize"];

/// The raw page has none of them.
struct MetricColumns {
    section: Option<usize>,
    name: Option<usize>,
    unit: Option<usize>,
    value: Option<usize>,
}

/// Where a table has which column.
struct Page {
    header: Header,
    /// `ID`, or on a summary page `Invocations`. A line without a count there is no row.
    number: Option<usize>,
    kernel: Option<usize>,
    /// The columns in which the rows of one launch agree.
    identity: Vec<usize>,
    metric: MetricColumns,
    /// Name, type, description and speedup.
    rule: [Option<usize>; 4],
    /// The raw page's metrics by column, once its row of units has come.
    raw: Option<Vec<(usize, Printed)>>,
}

impl Page {
    fn new(header: Header) -> Result<Self> {
        let column = |name| header.column(name);
        let identifies = |name: &str| match column("id") {
            Some(_) => ["id", "processid", "kernelname"].contains(&name),
            None => {
                ["processid", "kernelname", "device", "blocksize", "gridsize", "invocations"].contains(&name)
                    || name.contains("range")
            }
        };
        let page = Self {
            number: column("id").or(column("invocations")),
            kernel: column("kernelname"),
            identity: (0..header.names.len()).filter(|at| identifies(&header.names[*at])).collect(),
            metric: MetricColumns {
                section: column("sectionname"),
                name: column("metricname"),
                unit: column("metricunit"),
                value: column("metricvalue").or(column("average")),
            },
            rule: ["rulename", "ruletype", "ruledescription", "estimatedspeedup"].map(column),
            raw: None,
            header,
        };
        let missing = match page.metric {
            _ if page.number.is_none() => "ID",
            _ if page.kernel.is_none() => "Kernel Name",
            MetricColumns { name: Some(_), value: None, .. } => "Metric Value",
            MetricColumns { name: None, value: Some(_), .. } => "Metric Name",
            _ => return Ok(page),
        };
        Err(problem(
            Diagnostic::MissingColumn,
            format!("this Nsight Compute table has no column {missing}"),
            EXPORT_AGAIN,
        ))
    }

    /// Whether a row's cells are in the wrong columns, as ncu 2026.1 writes them with `--print-summary per-gpu --page raw`.
    fn is_shifted(&self, row: &Row) -> bool {
        let process = row.get(self.header.column("processid"));
        let block = row.get(self.header.column("blocksize"));
        number::count(row.get(self.kernel)).is_some()
            || !(process.is_empty() || number::count(process).is_some())
            || !(block.starts_with('(') || number::is_absent(block))
    }
}

#[derive(Default)]
struct Launches {
    values: Values,
    positions: FxHashMap<String, usize>,
    /// Whether no metric has come since the last header.
    is_after_header: bool,
}

impl Launches {
    fn launch(&mut self, page: &Page, row: &Row) -> Result<usize> {
        let key = page.identity.iter().map(|at| row.get(Some(*at))).collect::<Vec<_>>().join("\0");
        if let Some(position) = self.positions.get(&key) {
            return Ok(*position);
        }
        self.values.budget.spend::<String>(key.len())?;
        let cell = |name| row.get(page.header.column(name));
        let position = self.values.add_launch(Launch {
            name: row.get(page.kernel).to_owned(),
            device: number::count(cell("device")).and_then(|index| index.try_into().ok()),
            capability: values::capability(cell("cc")),
            grid: sides(cell("gridsize")),
            block: sides(cell("blocksize")),
            invocations: number::count(cell("invocations")).unwrap_or(1).max(1),
            ..Launch::default()
        })?;
        self.positions.insert(key, position);
        Ok(position)
    }

    /// The launch of a row whose first metric is `metric`. A table that starts with a value that is known
    /// already is of another run, whose process had the same id, as in a container.
    fn launch_with(&mut self, page: &Page, row: &Row, metric: Option<MetricId>) -> Result<usize> {
        let launch = self.launch(page, row)?;
        if std::mem::take(&mut self.is_after_header)
            && self.values.launches[launch].metrics.iter().any(|known| Some(known.name) == metric)
        {
            self.positions.clear();
            return self.launch(page, row);
        }
        Ok(launch)
    }

    fn raw_columns(&mut self, page: &Page, units: Option<&Row>) -> Result<Vec<(usize, Printed)>> {
        let metrics = page.header.titles.iter().enumerate().filter(|(at, title)| {
            title.contains('_')
                && !title.contains(' ')
                && !IDENTITY.contains(&page.header.names[*at].as_str())
        });
        metrics
            .map(|(at, title)| {
                Ok((at, self.values.printed("", title, units.map_or("", |row| row.get(Some(at))))?))
            })
            .collect()
    }

    /// Returns false for a row of the table that is damaged. Lines that are no rows are passed over.
    fn row(&mut self, page: &mut Page, row: &Row) -> Result<bool> {
        let is_raw = page.metric.name.is_none();
        let is_numbered = number::count(row.get(page.number)).is_some();
        let is_units = row.get(page.number).is_empty() && row.get(page.kernel).is_empty();
        if is_raw && page.raw.is_none() && (is_units || is_numbered) {
            page.raw = Some(self.raw_columns(page, is_units.then_some(row))?);
        }
        let last =
            page.raw.as_ref().map_or(page.metric.value, |columns| columns.last().map(|column| column.0));
        let is_complete = Some(row.cells.len()) > last && !row.get(page.kernel).is_empty();
        if !is_numbered || !is_complete {
            // A program's output may start with a number too, but then has none where a row has its process.
            let has_process = number::count(row.get(page.header.column("processid"))).is_some();
            let has_name =
                number::count(row.get(page.kernel)).is_none() && row.cells.len() > page.kernel.unwrap_or(0);
            return Ok(!(has_process && has_name));
        }
        if page.is_shifted(row) {
            return Ok(false);
        }
        if let Some(columns) = &page.raw {
            let launch = self.launch_with(page, row, columns.first().map(|column| column.1.id))?;
            self.values.launches[launch].metrics.reserve_exact(columns.len());
            for (at, printed) in columns {
                self.values.add_value(launch, *printed, &row.cells[*at], row.line)?;
            }
            return Ok(true);
        }
        let name = row.get(page.metric.name);
        let value = row.get(page.metric.value);
        let [rule, severity, message, speedup] = page.rule.map(|column| row.get(column));
        if name.contains(char::is_alphabetic) {
            let printed =
                self.values.printed(row.get(page.metric.section), name, row.get(page.metric.unit))?;
            let launch = self.launch_with(page, row, Some(printed.id))?;
            self.values.add_value(launch, printed, value, row.line)?;
        } else if rule.contains(char::is_alphabetic) {
            let launch = self.launch(page, row)?;
            let rule = Rule {
                name: rule.to_owned(),
                severity: severity.to_owned(),
                message: message.to_owned(),
                speedup_pct: values::speedup(speedup),
            };
            self.values.add_rule(launch, rule)?;
        } else {
            return Ok(value.is_empty());
        }
        Ok(true)
    }
}

/// Is given Nsight Compute's headers, and the rows under them.
pub struct Reader {
    launches: Launches,
    /// The first table may be the program's own, so its fault counts only if no other follows.
    page: Result<Page>,
}

impl Reader {
    pub fn new(header: Header) -> Self {
        Self { launches: Launches::default(), page: Page::new(header) }
    }

    pub fn header(&mut self, header: Header) -> Result<()> {
        self.page = Ok(Page::new(header)?);
        self.launches.is_after_header = true;
        Ok(())
    }

    /// Returns false for a row that is damaged.
    pub fn row(&mut self, row: &Row) -> Result<bool> {
        match &mut self.page {
            Ok(page) => self.launches.row(page, row),
            Err(_) => Ok(true),
        }
    }

    pub fn finish(self, log: &Log, mut warnings: Vec<Warning>) -> Result<Layer> {
        let values = self.launches.values;
        if let Some(error) = self.page.err().or(log.error())
            && values.launches.is_empty()
        {
            return Err(error);
        }
        warnings.extend(log.warning());
        values.finish(warnings, "this Nsight Compute table")
    }
}
