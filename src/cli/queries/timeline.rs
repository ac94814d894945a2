//! Questions about the timeline and memory.

use super::scope::{Rows, Scope, few_rows};
use crate::cli::Status;
use crate::query::memory;
use crate::query::timeline::gaps;
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum TimelineQuestion {
    /// When the GPU ran nothing, and why
    #[command(after_help = "Examples:\n  dbg gpu gaps --steady\n  dbg gpu gaps 5 --region optimizer")]
    Gaps(Rows),
    /// Where the host waits for the GPU, and the idle time that follows
    #[command(after_help = "Example:\n  dbg gpu syncs --steady")]
    Syncs(Rows),
    /// Peak device memory and what was live then, leaks, the largest blocks, and churn
    #[command(after_help = "Examples:\n  dbg gpu memory\n  dbg gpu memory --region backward")]
    Memory(Rows),
}

impl TimelineQuestion {
    pub fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Gaps(rows) => scope.ask(rows.options(), gaps::gaps),
            Self::Syncs(rows) => scope.ask(rows.options(), gaps::syncs),
            Self::Memory(rows) => scope.ask(few_rows(rows.options()), memory::memory),
        }
    }
}
