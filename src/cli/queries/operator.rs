//! Questions about operators, regions, modules and lines.

use super::scope::{Scope, Top, few_rows};
use crate::cli::Status;
use crate::cli::options::QueryOptions;
use crate::query::code::lines::{self, Innermost};
use crate::query::code::modules;
use crate::query::operator::{between, tree};
use crate::query::{breakdown, ranges};
use anyhow::Result;
use clap::{Args, Subcommand};

#[derive(Args)]
pub struct OneRange {
    /// An operator's or a region's name, or a part that fits only one; or modules (layers.*.mlp), or a line (train.py:7)
    name: String,
    #[command(flatten)]
    options: QueryOptions,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum OperatorQuestion {
    /// GPU time per operator
    #[command(after_help = "Examples:\n  dbg gpu ops\n  dbg gpu ops --region forward")]
    Ops(Top),
    /// GPU time per region (NVTX, record_function, Proton scope)
    #[command(after_help = "Example:\n  dbg gpu regions")]
    Regions(Top),
    /// GPU time, idle time, launches and syncs per line of your code
    #[command(
        after_help = "Examples:\n  dbg gpu lines --steady\n  dbg gpu lines 5 model.py\n  dbg gpu lines --library"
    )]
    Lines {
        #[command(flatten)]
        top: Top,
        /// Show the lines of installed packages too, but not PyTorch's
        #[arg(long)]
        library: bool,
    },
    /// The same as a tree of PyTorch modules, forward and backward apart
    #[command(after_help = "Examples:\n  dbg gpu modules --steady\n  dbg gpu modules layers.3")]
    Modules(Top),
    /// The work of an operator, region, module or line, by input shape and by kernel
    #[command(
        after_help = "Examples:\n  dbg gpu breakdown aten::linear\n  dbg gpu breakdown 'layers.*.mlp'\n  dbg gpu breakdown train.py:42"
    )]
    Breakdown(OneRange),
    /// Operators by all the GPU time beneath them
    #[command(after_help = "Example:\n  dbg gpu top-ops 10 aten::")]
    TopOps(Top),
    /// The tree from an operator or region down to its kernels
    #[command(after_help = "Example:\n  dbg gpu trace aten::linear")]
    Trace(OneRange),
    /// Each operator's host time against its GPU time
    #[command(after_help = "Example:\n  dbg gpu compare-ops 10")]
    CompareOps(Top),
    /// The path of the most GPU time through regions and operators
    #[command(after_help = "Example:\n  dbg gpu hotpath --steady")]
    Hotpath(QueryOptions),
    /// The GPU's idle time from one operator or region to another
    #[command(after_help = "Example:\n  dbg gpu idle-between backward optimizer")]
    IdleBetween {
        /// The operator or region whose last work opens an interval
        a: String,
        /// The one whose next work closes it
        b: String,
        #[command(flatten)]
        options: QueryOptions,
    },
}

impl OperatorQuestion {
    pub fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Ops(top) => scope.ask_top(top, ranges::ops),
            Self::Regions(top) => scope.ask_top(top, ranges::regions),
            Self::Lines { top, library } => {
                let innermost = if library { Innermost::OutsidePyTorch } else { Innermost::OfUser };
                scope.ask_top(top, |inquiry, text| lines::lines(inquiry, text, innermost))
            }
            Self::Modules(top) => scope.ask_top(top, modules::modules),
            Self::Breakdown(one) => {
                scope.ask(few_rows(one.options), |inquiry| breakdown::breakdown(inquiry, &one.name))
            }
            Self::TopOps(top) => scope.ask_top(top, ranges::top_ops),
            Self::Trace(one) => scope.ask(one.options, |inquiry| tree::trace(inquiry, &one.name)),
            Self::CompareOps(top) => scope.ask_top(top, ranges::compare_ops),
            Self::Hotpath(options) => scope.ask(options, tree::hotpath),
            Self::IdleBetween { a, b, options } => {
                scope.ask(options, |inquiry| between::idle_between(inquiry, [&a, &b]))
            }
        }
    }
}
