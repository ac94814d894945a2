//! `collect` and `check`.

use super::Status;
use super::options::{Output, Saving, Size, seconds};
use crate::collect::{self, Collector, Plan, Profiler, ProfilerApi, Window};
use crate::error::problem;
use crate::model::Diagnostic;
use crate::query::{Inquiry, Need, Selection};
use crate::render::{self, Format};
use crate::session::{self, Draft};
use crate::store::{Catalogue, Depth, LATEST};
use anyhow::Result;
use clap::{Args, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Collect {
    /// The program and its arguments. A .py file runs under the active Python; a .cu file is compiled first
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Record only the GPU's work and the calls: no lines, modules, operators or samples
    #[arg(long)]
    light: bool,
    /// Keep the text of source lines out of the session; their files and numbers stay
    #[arg(long)]
    no_source: bool,
    /// Also record each PyTorch operator's time on the host, in the same run (slows the host down)
    #[arg(long)]
    ops: bool,
    /// Leave operators' shapes out: cheaper, and with --ops safe with nested tensors
    #[arg(long)]
    no_shapes: bool,
    /// Also sample the GPU's counters, in the same run: what bounds each kernel, without Nsight Compute
    #[arg(long, conflicts_with_all = ["light", "standby"])]
    counters: bool,
    /// Up to three runs: the timeline, PyTorch's operators and stacks, and ncu's counters
    #[arg(long)]
    deep: bool,
    /// Record with this tool instead (may be repeated: a run each). ncu first records a timeline, unless --add has one
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    with: Vec<Profiler>,
    /// Run the program N times, so that `diff` can use their spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Start recording this long after the command starts
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = ["with", "deep"])]
    delay: Option<Duration>,
    /// Stop recording after this long; the program runs on, unless --stop is given
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = ["with", "deep"])]
    duration: Option<Duration>,
    /// End the program after --duration, with SIGTERM, and answer
    #[arg(long, requires = "duration")]
    stop: bool,
    /// Record nothing until `dbg gpu capture` asks for a few seconds
    #[arg(long, conflicts_with_all = [
        "ops", "deep", "with", "repeat", "delay", "duration", "max_mib", "profiler_api", "save", "add", "tags"
    ])]
    standby: bool,
    #[command(flatten)]
    size: Size,
    /// What to make of cudaProfilerStart and cudaProfilerStop
    #[arg(long, value_enum, value_name = "MODE", default_value_t)]
    profiler_api: ProfilerApi,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum CollectCommand {
    /// Record a program in one run, and print its summary
    #[command(after_help = "Examples:
  dbg gpu collect -- python train.py --steps 20
  dbg gpu collect --save before -- python train.py
  dbg gpu collect --counters -- python train.py
  dbg gpu collect --add --with ncu -- ./app
  dbg gpu collect --delay 60 --duration 5 --stop -- python train.py
  srun dbg gpu collect --save 'job-{rank}' --delay 60 --duration 5 -- python train.py")]
    Collect(Box<Collect>),
    /// Say what this machine has for recording, and how to get what it lacks
    #[command(after_help = "Example:\n  dbg gpu check")]
    Check(Output),
    /// Be the process that samples a card for `collect --counters`
    #[command(hide = true)]
    SampleCounters { bell: PathBuf },
    /// Be the process that reads the cards' clocks for `collect`
    #[command(hide = true)]
    WatchCards { ready: PathBuf, root: u32 },
}

/// A session's name, with this process's rank for `{rank}`.
fn with_rank(name: String) -> Result<String> {
    if !name.contains("{rank}") {
        return Ok(name);
    }
    let rank = collect::rank_from_environment().ok_or_else(|| {
        let hint = "Start dbg under srun, mpirun or torchrun, or set RANK.";
        problem(Diagnostic::NoRank, "--save has {rank}, but no launcher has set a rank", hint)
    })?;
    Ok(name.replace("{rank}", &rank.to_string()))
}

impl Collect {
    fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        let mut destination = self.saving.destination();
        destination.save = destination.save.map(with_rank).transpose()?;
        destination.check(&catalogue)?;
        let wants_ncu = self.with.contains(&Profiler::Ncu);
        let plan = Plan {
            repeat: self.repeat,
            ops: self.ops,
            omits_shapes: self.no_shapes,
            is_light: self.light,
            omits_source: self.no_source,
            counters: self.counters,
            deep: self.deep,
            with: self.with,
            window: Window { delay: self.delay, duration: self.duration, profiler_api: self.profiler_api },
            stops: self.stop,
            most_bytes: self.size.most_bytes(),
            keep_stdout_clean: self.output.format() != Format::Table,
        };
        if self.standby {
            let exit = Collector::new(&self.command, plan, || catalogue.scratch())?.stand_by()?;
            return Ok(Status::Target(exit.status));
        }
        let mut draft = Draft::new(&catalogue, true)?;
        let mut collector = Collector::new(&self.command, plan, || catalogue.scratch())?;
        if destination.add && wants_ncu {
            let base = session::resolve(&catalogue, Some(LATEST))?;
            let inquiry = Inquiry::new(&base, Selection::default(), None);
            if inquiry.has(Need::Timeline) {
                collector.use_timeline(&inquiry.data(Need::Timeline, Depth::Events)?.layer);
            }
        }
        let session = collector.collect(&mut draft).and_then(|()| draft.publish(&catalogue, &destination));
        if let Err(error) = session.and_then(|session| self.output.summarise(&session)) {
            // The program's own failure decides the status.
            if collector.exit.status == 0 {
                return Err(error);
            }
            render::print_error(&error, self.output.format());
        }
        Ok(Status::Target(collector.exit.status))
    }
}

impl CollectCommand {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Collect(collect) => collect.run(),
            Self::SampleCounters { bell } => collect::sample_counters(&bell).map(|()| Status::Fine),
            Self::WatchCards { ready, root } => collect::watch_cards(&ready, root).map(|()| Status::Fine),
            Self::Check(output) => {
                let checkup = collect::check();
                output.print(&checkup, Vec::new())?;
                Ok(if checkup.can_record { Status::Fine } else { Status::Failed })
            }
        }
    }
}
