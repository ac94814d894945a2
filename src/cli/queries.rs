//! The questions to a session.

use super::Status;
use super::options::QueryOptions;
use crate::error::problem;
use crate::query::{self, Inquiry};
use crate::render::Report;
use crate::session;
use crate::store::{Catalogue, Session};
use anyhow::Result;
use clap::{Args, Subcommand};

/// gdbg's positional form: `kernels [N] [TEXT]`.
#[derive(Args, Clone)]
pub struct Top {
    /// How many rows to show, and a text that their names must hold
    #[arg(value_name = "[N] [TEXT]", num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    options: QueryOptions,
}

impl Top {
    fn split(mut self) -> Result<(Option<String>, QueryOptions)> {
        if let Some(limit) = self.words.first().and_then(|word| word.parse().ok()) {
            self.options.output.limit = Some(limit);
            self.words.remove(0);
        }
        match self.words.len() {
            0 | 1 => Ok((self.words.pop(), self.options)),
            _ => Err(problem(
                "usage",
                format!("{:?} is not a number of rows", self.words[0]),
                "Write the number first, and quote a text with spaces.",
            )),
        }
    }
}

#[derive(Subcommand)]
pub enum QueryCommand {
    /// The summary: what limits a step, where the time goes, and what to do
    #[command(after_help = "Examples:\n  dbg gpu stats\n  dbg gpu stats -s trace.json.gz --json")]
    Stats(QueryOptions),
    /// Findings, ranked by the time that they could save
    #[command(after_help = "Examples:\n  dbg gpu suggest\n  dbg gpu suggest --region backward")]
    Suggest(QueryOptions),
    /// GPU time per kernel
    #[command(after_help = "Examples:\n  dbg gpu kernels --steady\n  dbg gpu kernels 5 gemm")]
    Kernels(Top),
    /// GPU time per operator
    #[command(after_help = "Examples:\n  dbg gpu ops\n  dbg gpu ops --region forward")]
    Ops(Top),
    /// GPU time per region (NVTX, record_function, Proton scope)
    #[command(after_help = "Example:\n  dbg gpu regions")]
    Regions(Top),
    /// The GPU work beneath one operator or region
    #[command(after_help = "Examples:\n  dbg gpu breakdown backward\n  dbg gpu breakdown aten::linear")]
    Breakdown {
        name: String,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// What each tool's layer holds, and whether they belong together
    #[command(after_help = "Example:\n  dbg gpu layers")]
    Layers(QueryOptions),
}

fn ask<R: Report>(options: &QueryOptions, question: impl FnOnce(&Inquiry) -> Result<R>) -> Result<Status> {
    let session: Session = session::resolve(&Catalogue::locate()?, options.session.as_deref())?;
    options.output.answer(&session, options.filters.selection(), question)?;
    Ok(Status::Fine)
}

fn ask_top<R: Report>(
    top: Top,
    question: impl FnOnce(&Inquiry, Option<&str>) -> Result<R>,
) -> Result<Status> {
    let (text, options) = top.split()?;
    ask(&options, |inquiry| question(inquiry, text.as_deref()))
}

impl QueryCommand {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Stats(options) => ask(&options, query::summary::summary),
            Self::Suggest(options) => ask(&options, query::suggest::suggest),
            Self::Kernels(top) => ask_top(top, query::kernels::kernels),
            Self::Ops(top) => ask_top(top, query::ranges::ops),
            Self::Regions(top) => ask_top(top, query::ranges::regions),
            Self::Breakdown { name, options } => {
                ask(&options, |inquiry| query::breakdown::breakdown(inquiry, &name))
            }
            Self::Layers(options) => ask(&options, query::layers::layers),
        }
    }
}
