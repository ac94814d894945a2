//! What a question needs of a layer, and how to record that.

use crate::model::Coverage;

/// What a layer must hold to answer a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// Work, or tensors alone.
    Anything,
    Totals,
    Timeline,
    Operators,
    Regions,
    Stacks,
    HostCalls,
    Memory,
    /// Profiled launches, or samples.
    Counters,
    Profiled,
    Samples,
}

impl Need {
    pub fn is_met(self, coverage: &Coverage) -> bool {
        match self {
            Self::Anything => true,
            Self::Totals => coverage.tensor_pools == 0 || coverage.launches + coverage.timed > 0,
            Self::Timeline => coverage.timed > 0,
            Self::Operators => coverage.operators > 0,
            Self::Regions => coverage.regions > 0,
            Self::Stacks => coverage.frames > 0 && Self::Totals.is_met(coverage),
            Self::HostCalls => coverage.with_call + coverage.host_calls > 0,
            Self::Memory => coverage.memory_events + coverage.tensor_pools > 0,
            Self::Counters => coverage.profiled + coverage.counter_samples > 0,
            Self::Profiled => coverage.profiled > 0,
            Self::Samples => coverage.counter_samples > 0,
        }
    }

    /// What follows "the session has no".
    pub fn what(self) -> &'static str {
        match self {
            Self::Anything | Self::Totals => "GPU work",
            Self::Timeline => "timeline, only totals",
            Self::Operators => "operators",
            Self::Regions => "regions",
            Self::Stacks => "stacks",
            Self::HostCalls => "host calls",
            Self::Memory => "allocations",
            Self::Counters | Self::Samples => "hardware counters",
            Self::Profiled => "profiled launches",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Anything | Self::Totals => "Record it with `dbg gpu collect -- COMMAND`.",
            Self::Timeline => "Record one with `dbg gpu collect -- COMMAND`.",
            Self::Operators => "Record them with `dbg gpu collect --ops -- COMMAND`.",
            Self::Regions => {
                "Mark them with NVTX (torch.cuda.nvtx.range), and run `dbg gpu collect -- COMMAND`."
            }
            Self::Stacks => "Record them with `dbg gpu collect -- COMMAND`, without --light.",
            Self::HostCalls | Self::Memory => "Record them with `dbg gpu collect -- COMMAND`.",
            Self::Counters | Self::Samples => {
                "Sample them with `dbg gpu collect --counters -- COMMAND`, or add ncu's with `dbg gpu collect --add --with ncu -- COMMAND`."
            }
            Self::Profiled => "Add them with `dbg gpu collect --add --with ncu -- COMMAND`.",
        }
    }
}
