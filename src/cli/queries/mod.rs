//! The questions to a session.

mod counters;
mod scope;
mod timeline;

use super::Status;
use super::options::QueryOptions;
use crate::query;
use anyhow::Result;
use clap::Subcommand;
use scope::{Scope, Top};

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
    #[command(flatten)]
    Timeline(timeline::TimelineQuestion),
    #[command(flatten)]
    Counters(counters::CounterQuestion),
}

impl QueryCommand {
    pub fn run(self) -> Result<Status> {
        self.ask(&Scope::default())
    }

    fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Stats(options) => scope.ask(options, query::summary::summary),
            Self::Suggest(options) => scope.ask(options, query::suggest::suggest),
            Self::Kernels(top) => scope.ask_top(top, query::kernels::kernels),
            Self::Ops(top) => scope.ask_top(top, query::ranges::ops),
            Self::Regions(top) => scope.ask_top(top, query::ranges::regions),
            Self::Breakdown { name, options } => {
                scope.ask(options, |inquiry| query::breakdown::breakdown(inquiry, &name))
            }
            Self::Layers(options) => scope.ask(options, query::layers::layers),
            Self::Timeline(question) => question.ask(scope),
            Self::Counters(question) => question.ask(scope),
        }
    }
}
