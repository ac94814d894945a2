//! Questions about hardware counters.

use super::scope::{OneKernel, Scope, Top};
use crate::cli::Status;
use crate::query::counters::{list, occupancy, roofline};
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum CounterQuestion {
    /// The profiled launches, or every metric of one
    #[command(after_help = "Examples:\n  dbg gpu counters\n  dbg gpu counters --launch 3 dram")]
    Counters {
        /// List the metrics of this launch (those with TEXT in their name) and NVIDIA's findings
        #[arg(long, value_name = "NUMBER")]
        launch: Option<usize>,
        #[command(flatten)]
        top: Top,
    },
    /// Each kernel's arithmetic intensity and rate, under the card's roof
    #[command(after_help = "Examples:\n  dbg gpu roofline\n  dbg gpu roofline --region backward")]
    Roofline(Top),
    /// Whether compute, memory or latency limits a kernel
    #[command(after_help = "Example:\n  dbg gpu bound strided_copy")]
    Bound(OneKernel),
    /// Each kernel's memory bandwidth against the card's
    #[command(after_help = "Example:\n  dbg gpu bandwidth 10 elementwise")]
    Bandwidth(Top),
    /// Each kernel's occupancy and what limits it; needs no counters
    #[command(after_help = "Example:\n  dbg gpu occupancy 10")]
    Occupancy(Top),
}

impl CounterQuestion {
    pub fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Counters { launch: None, top } => scope.ask_top(top, list::counters),
            Self::Counters { launch: Some(number), top } => {
                scope.ask_top(top, |inquiry, text| list::metrics(inquiry, number, text))
            }
            Self::Roofline(top) => scope.ask_top(top, roofline::roofline),
            Self::Bound(one) => scope.ask_kernel(one, list::bound),
            Self::Bandwidth(top) => scope.ask_top(top, roofline::bandwidth),
            Self::Occupancy(top) => scope.ask_top(top, occupancy::occupancy),
        }
    }
}
