//! What to record, and the runs that this takes.

use std::time::Duration;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Profiler {
    /// Nsight Systems' timeline
    Nsys,
    /// torch.profiler: operators, Python stacks and tensor memory
    Torch,
    /// Triton Proton's totals per scope
    Proton,
    /// Nsight Compute's counters for the hottest kernels of the timeline
    Ncu,
}

impl Profiler {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nsys => "nsys",
            Self::Torch => "torch",
            Self::Proton => "proton",
            Self::Ncu => "ncu",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ProfilerApi {
    /// If the program calls them, keep only what lies between them
    #[default]
    Follow,
    /// Record nothing, and so add no overhead, before cudaProfilerStart
    Wait,
    /// Record the whole run
    Ignore,
}

/// The part of the run to record. Times count from the command's start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Window {
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub profiler_api: ProfilerApi,
}

impl Window {
    /// When it closes, if ever.
    pub fn end(&self) -> Option<Duration> {
        Some(self.delay.unwrap_or_default().saturating_add(self.duration?))
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub repeat: u32,
    pub ops: bool,
    pub omits_shapes: bool,
    /// Record no sites, samples or pauses.
    pub is_light: bool,
    /// Keep no text of source lines.
    pub omits_source: bool,
    /// Sample the cards' counters.
    pub counters: bool,
    pub deep: bool,
    pub with: Vec<Profiler>,
    pub window: Window,
    /// End the program when the window closes.
    pub stops: bool,
    /// The size at which the recording stops, if not the usual one.
    pub most_bytes: Option<u64>,
    /// Send the target's standard output to standard error, because ours must be JSON alone.
    pub keep_stdout_clean: bool,
}

impl Plan {
    /// The tool of each run, where `None` is our own recorder. ncu needs a timeline to choose its kernels from.
    pub fn phases(&self, has_timeline: bool) -> Vec<Option<Profiler>> {
        let mut tools = self.with.clone();
        if self.deep {
            tools.extend([Profiler::Torch, Profiler::Ncu]);
        }
        tools.sort();
        tools.dedup();
        let lacks_timeline =
            tools.contains(&Profiler::Ncu) && !tools.contains(&Profiler::Nsys) && !has_timeline;
        let mut phases: Vec<_> = tools.into_iter().map(Some).collect();
        if phases.is_empty() || self.deep || self.counters || lacks_timeline {
            phases.insert(0, None);
        }
        // Only the first is repeated.
        let repeats = vec![phases[0]; self.repeat.max(1) as usize - 1];
        [repeats, phases].concat()
    }
}
