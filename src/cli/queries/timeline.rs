//! Questions about the timeline and memory.

use super::scope::{Rows, Scope, Top, few_rows, length, microseconds, time};
use crate::analysis::queue::LAUNCH_LATENCY_NS;
use crate::cli::Status;
use crate::cli::options::QueryOptions;
use crate::model::{Diagnostic, Ns};
use crate::query::timeline::what_if::{self, Faster, Wishes};
use crate::query::timeline::{
    Window, concurrency, critical_path, gaps, hotspot, list, overlap, ranks, steps, streams, syncs,
};
use crate::query::{memory, transfers};
use crate::render::Terminal;
use anyhow::Result;
use clap::{Args, Subcommand};

/// The stream's number, the frame and the share take this much of a line.
const GRAPH_MARGIN: usize = 15;

#[derive(Args, Clone, Copy)]
pub struct Between {
    /// Start here, counted from the first work: 250us, 12.5ms, 3s
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Ns>,
    /// End here
    #[arg(long, value_name = "TIME", value_parser = length)]
    to: Option<Ns>,
}

impl Between {
    fn window(self) -> Result<Window> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from >= to) {
            return Err(crate::error::problem(
                Diagnostic::Usage,
                "--to is not after --from",
                "Both count from the first work.",
            ));
        }
        Ok(Window { from_ns: self.from, to_ns: self.to })
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TimelineQuestion {
    /// Each step's length and GPU work
    #[command(
        after_help = "Examples:\n  dbg gpu steps\n  dbg gpu steps --step iteration --skip 5\n  dbg gpu steps --explain"
    )]
    Steps {
        /// Say how the steps were found, and what else was weighed
        #[arg(long)]
        explain: bool,
        #[command(flatten)]
        rows: Rows,
    },
    /// Launches and copies in order of time
    #[command(
        after_help = "Examples:\n  dbg gpu timeline 50\n  dbg gpu timeline --from 120ms --region backward"
    )]
    Timeline {
        #[command(flatten)]
        between: Between,
        #[command(flatten)]
        top: Top,
    },
    /// The streams, drawn over time
    #[command(
        after_help = "Examples:\n  dbg gpu stream-graph\n  dbg gpu stream-graph --from 110ms --to 120ms"
    )]
    StreamGraph {
        /// How many columns to draw [default: as many as fit]
        #[arg(value_parser = clap::value_parser!(u16).range(10..=2000))]
        width: Option<u16>,
        #[command(flatten)]
        between: Between,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// When the GPU ran nothing, and why
    #[command(after_help = "Examples:\n  dbg gpu gaps --steady\n  dbg gpu gaps 5 --region optimizer")]
    Gaps(Rows),
    /// Where the host waits for the GPU, and the idle time that follows
    #[command(after_help = "Example:\n  dbg gpu syncs --steady")]
    Syncs(Rows),
    /// What each stream runs, and how much of the time
    #[command(after_help = "Example:\n  dbg gpu streams")]
    Streams(Rows),
    /// How much of the copies and collectives runs beside compute
    #[command(after_help = "Example:\n  dbg gpu overlap --steady")]
    Overlap(QueryOptions),
    /// How many pieces of work run at once
    #[command(after_help = "Example:\n  dbg gpu concurrency")]
    Concurrency(QueryOptions),
    /// The busiest window of a given length
    #[command(after_help = "Example:\n  dbg gpu hotspot 1000")]
    Hotspot {
        /// The window's length, in microseconds unless it has a unit
        #[arg(value_name = "WINDOW_US", value_parser = microseconds)]
        window: Ns,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// What the end of the run waited for, through streams, launches and syncs
    #[command(after_help = "Example:\n  dbg gpu critical-path --steady")]
    CriticalPath {
        /// Work that starts later than this after it was ready has waited for another stream [default: 15]
        #[arg(value_name = "GAP_US", value_parser = microseconds)]
        gap: Option<Ns>,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// What a step would take after a change
    #[command(
        after_help = "Examples:\n  dbg gpu what-if --faster gemm=2\n  dbg gpu what-if --without train.py:58 --graph"
    )]
    WhatIf {
        /// The kernels with TEXT, or else those of the region, operator, module or line with it, run FACTOR times as fast
        #[arg(long, value_name = "TEXT=FACTOR", value_parser = faster)]
        faster: Vec<Faster>,
        /// They do not run at all
        #[arg(long, value_name = "TEXT")]
        without: Vec<String>,
        /// The selected work is replayed as a CUDA graph
        #[arg(long)]
        graph: bool,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// Each rank's split of time, and who is late to collectives
    #[command(after_help = "Example:\n  dbg gpu ranks --steady")]
    Ranks(Rows),
    /// Copies by direction and by pinned or pageable memory
    #[command(after_help = "Example:\n  dbg gpu transfers --steady")]
    Transfers(Rows),
    /// Peak memory and the lines that held it, what grows, and why a run ran out
    #[command(after_help = "Examples:\n  dbg gpu memory\n  dbg gpu memory --region backward")]
    Memory(Rows),
}

impl TimelineQuestion {
    pub fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Steps { explain, rows } => {
                scope.ask(rows.options(), |inquiry| steps::steps(inquiry, explain))
            }
            Self::Timeline { between, top } => {
                scope.ask_top(top, |inquiry, text| list::timeline(inquiry, text, between.window()?))
            }
            Self::StreamGraph { width, between, options } => {
                let width = width.map_or_else(|| Terminal::of_stdout().width - GRAPH_MARGIN, usize::from);
                scope.ask(options, |inquiry| streams::stream_graph(inquiry, width, between.window()?))
            }
            Self::Gaps(rows) => scope.ask(rows.options(), gaps::gaps),
            Self::Syncs(rows) => scope.ask(rows.options(), syncs::syncs),
            Self::Streams(rows) => scope.ask(rows.options(), streams::streams),
            Self::Overlap(options) => scope.ask(options, overlap::overlap),
            Self::Concurrency(options) => scope.ask(options, concurrency::concurrency),
            Self::Hotspot { window, options } => {
                scope.ask(options, |inquiry| hotspot::hotspot(inquiry, window))
            }
            Self::CriticalPath { gap, options } => scope.ask(options, |inquiry| {
                critical_path::critical_path(inquiry, gap.unwrap_or(LAUNCH_LATENCY_NS))
            }),
            Self::WhatIf { faster, without, graph, options } => {
                scope.ask(options, |inquiry| what_if::what_if(inquiry, &Wishes { faster, without, graph }))
            }
            Self::Ranks(rows) => scope.ask(rows.options(), ranks::ranks),
            Self::Transfers(rows) => scope.ask(rows.options(), transfers::transfers),
            Self::Memory(rows) => scope.ask(few_rows(rows.options()), memory::memory),
        }
    }
}

fn faster(argument: &str) -> Result<Faster, String> {
    let parsed = argument.rsplit_once('=').and_then(|(text, factor)| Some((text, factor.parse().ok()?)));
    match parsed {
        Some((text, factor)) if !text.is_empty() && (0.001..=1e6).contains(&factor) => {
            Ok(Faster { text: text.to_owned(), factor })
        }
        _ => Err("write a name and a factor from 0.001 up, such as gemm=2".to_owned()),
    }
}
