//! What a question is asked of, and the arguments that many questions share.

use crate::cli::Status;
use crate::cli::options::{Filters, QueryOptions};
use crate::error::problem;
use crate::model::{Diagnostic, Ns};
use crate::query::Inquiry;
use crate::render::{Format, Report};
use crate::session;
use crate::store::{Catalogue, Session};
use anyhow::Result;
use clap::Args;

/// A report with several tables shows this many rows of each.
const FEW_ROWS: usize = 6;

// The positional form `[N] [TEXT]`.
#[derive(Args, Clone)]
pub struct Top {
    /// How many rows to show, and a text that their names must hold
    #[arg(value_name = "[N] [TEXT]", num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    options: QueryOptions,
}

// The positional form `[N]`.
#[derive(Args, Clone)]
pub struct Rows {
    /// How many rows to show
    #[arg(value_name = "N")]
    rows: Option<usize>,
    #[command(flatten)]
    options: QueryOptions,
}

impl Rows {
    pub fn options(mut self) -> QueryOptions {
        self.options.output.limit = self.rows.or(self.options.output.limit);
        self.options
    }
}

#[derive(Args, Clone)]
pub struct OneKernel {
    /// Its full or short name, or a part that fits only one
    pub kernel: String,
    #[command(flatten)]
    pub options: QueryOptions,
}

/// Lowers the default limit, for a report with several tables.
pub fn few_rows(mut options: QueryOptions) -> QueryOptions {
    if matches!(options.output.format(), Format::Table | Format::Markdown) {
        options.output.limit.get_or_insert(FEW_ROWS);
    }
    options
}

/// Empty at the command line. The prompt keeps its session and its filters here.
#[derive(Default)]
pub struct Scope {
    pub session: Option<Session>,
    pub filters: Filters,
}

impl Scope {
    fn with_kept(&self, own: Filters) -> Filters {
        let kept = self.filters.clone();
        Filters {
            focus: if own.focus.is_empty() { kept.focus } else { own.focus },
            ignore: [kept.ignore, own.ignore].concat(),
            region: own.region.or(kept.region),
            steady: own.steady || kept.steady,
            kind: own.kind.or(kept.kind),
            step: own.step.or(kept.step),
            skip: own.skip.or(kept.skip),
            device: own.device.or(kept.device),
            rank: own.rank.or(kept.rank),
            run: own.run.or(kept.run),
            source: own.source.or(kept.source),
        }
    }

    pub fn ask<R: Report>(
        &self,
        options: QueryOptions,
        question: impl FnOnce(&Inquiry) -> Result<R>,
    ) -> Result<Status> {
        let opened;
        let session = match (&self.session, options.session.as_deref()) {
            (Some(kept), None) => kept,
            (_, reference) => {
                opened = session::resolve(&Catalogue::locate()?, reference)?;
                &opened
            }
        };
        options.output.answer(session, self.with_kept(options.filters).selection(), question)?;
        Ok(Status::Fine)
    }

    pub fn ask_top<R: Report>(
        &self,
        top: Top,
        question: impl FnOnce(&Inquiry, Option<&str>) -> Result<R>,
    ) -> Result<Status> {
        let Top { mut words, mut options } = top;
        if let Some(limit) = words.first().and_then(|word| word.parse().ok()) {
            options.output.limit = Some(limit);
            words.remove(0);
        }
        if let [first, _] = &words[..] {
            let hint = "Write the number first, and quote a text with spaces.";
            return Err(problem(Diagnostic::Usage, format!("{first:?} is not a number of rows"), hint));
        }
        self.ask(options, |inquiry| question(inquiry, words.first().map(String::as_str)))
    }

    pub fn ask_kernel<R: Report>(
        &self,
        one: OneKernel,
        question: impl FnOnce(&Inquiry, &str) -> Result<R>,
    ) -> Result<Status> {
        self.ask(one.options, |inquiry| question(inquiry, &one.kernel))
    }
}

/// A time with its unit, as tables show it.
pub fn time(text: &str) -> Result<Ns, String> {
    const UNITS: [(&str, f64); 4] = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
    let with_unit =
        |(unit, ns): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * ns);
    match UNITS.iter().find_map(with_unit).or((text == "0").then_some(0.0)) {
        Some(ns) if (0.0..crate::limits::TIME_NS as f64).contains(&ns) => Ok(ns.round() as Ns),
        _ => Err("write a time such as 250us, 12.5ms or 3s".to_owned()),
    }
}

pub fn length(text: &str) -> Result<Ns, String> {
    time(text).and_then(|ns| if ns > 0 { Ok(ns) } else { Err("it must be more than zero".to_owned()) })
}

/// A length whose unit may be left out.
pub fn microseconds(text: &str) -> Result<Ns, String> {
    length(&if text.ends_with('s') { text.to_owned() } else { format!("{text}us") })
}
