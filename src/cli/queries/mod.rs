//! The questions to a session, which the command line and the prompt share.

mod counters;
mod kernel;
mod operator;
mod repl;
mod scope;
mod timeline;

use super::Status;
use super::options::{Filters, QueryOptions};
use crate::query;
use anyhow::Result;
use clap::Subcommand;
use scope::{Rows, Scope, Top};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum QueryCommand {
    #[command(flatten)]
    Question(Question),
    /// Ask questions at a prompt, with filters that persist
    #[command(
        after_help = "Examples:\n  dbg gpu repl\n  printf 'region backward\\nkernels 5\\n' | dbg gpu repl"
    )]
    Repl {
        /// A session's name, a session file or a trace file [default: the current session]
        #[arg(short, long)]
        session: Option<String>,
        #[command(flatten)]
        filters: Filters,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Question {
    /// The summary: what limits a step, where the time goes, and what to do
    #[command(after_help = "Examples:\n  dbg gpu stats\n  dbg gpu stats -s trace.json.gz --json")]
    Stats(QueryOptions),
    /// Findings, ranked by the time that they could save
    #[command(after_help = "Examples:\n  dbg gpu suggest\n  dbg gpu suggest --region backward")]
    Suggest(Rows),
    /// GPU time per kernel
    #[command(after_help = "Examples:\n  dbg gpu kernels --steady\n  dbg gpu kernels 5 gemm")]
    Kernels(Top),
    /// What each tool's layer holds, and whether they belong together
    #[command(after_help = "Example:\n  dbg gpu layers")]
    Layers(QueryOptions),
    /// Run a read-only SQL statement on the session's views
    #[command(
        after_help = "Examples:\n  dbg gpu sql \"SELECT short_name, max(duration_us) FROM launches GROUP BY 1\"\n  \
                            dbg gpu sql \"PRAGMA table_info(launches)\""
    )]
    Sql {
        /// One statement
        query: String,
        #[command(flatten)]
        options: QueryOptions,
    },
    #[command(flatten)]
    Kernel(kernel::KernelQuestion),
    #[command(flatten)]
    Operator(operator::OperatorQuestion),
    #[command(flatten)]
    Timeline(timeline::TimelineQuestion),
    #[command(flatten)]
    Counters(counters::CounterQuestion),
}

impl QueryCommand {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Question(question) => question.ask(&Scope::default()),
            Self::Repl { session, filters } => repl::run(session.as_deref(), filters),
        }
    }
}

impl Question {
    fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Stats(options) => scope.ask(options, query::summary::summary),
            Self::Suggest(rows) => scope.ask(rows.options(), query::suggest::suggest),
            Self::Kernels(top) => scope.ask_top(top, query::kernels::kernels),
            Self::Layers(options) => scope.ask(options, query::layers::layers),
            Self::Sql { query, options } => scope.ask(options, |inquiry| query::sql::sql(inquiry, &query)),
            Self::Kernel(question) => question.ask(scope),
            Self::Operator(question) => question.ask(scope),
            Self::Timeline(question) => question.ask(scope),
            Self::Counters(question) => question.ask(scope),
        }
    }
}
