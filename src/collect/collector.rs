//! Makes the runs of a plan, and adds their layers to a draft.

use super::cards::Watched;
use super::hottest::Hottest;
use super::job::{Exit, Job, Run};
use super::plan::{Plan, Profiler};
use super::target::Target;
use super::workspace::Workspace;
use super::{native, standby, tools};
use crate::error::code_and_hint;
use crate::model::{Failure, Layer, Source};
use crate::scratch::Scratch;
use crate::session::{Draft, Prepared};
use anyhow::Result;
use std::ffi::OsString;

/// Runs one command, once or again and again.
pub struct Collector {
    plan: Plan,
    target: Target,
    workspace: Workspace,
    /// The kernels that ncu should profile, from the latest timeline.
    hottest: Option<Hottest>,
    /// How the target ended: its first failure, if it had one.
    pub exit: Exit,
}

impl Collector {
    /// `fallback` makes a folder for the recorder where the temporary one allows no execution.
    pub fn new(command: &[OsString], plan: Plan, fallback: impl FnOnce() -> Result<Scratch>) -> Result<Self> {
        let workspace = Workspace::new(fallback)?;
        Ok(Self {
            target: Target::prepare(command, &workspace)?,
            workspace,
            plan,
            hottest: None,
            exit: Exit::default(),
        })
    }

    /// Lets ncu choose its kernels from an earlier timeline, instead of from a run of its own.
    pub fn use_timeline(&mut self, timeline: &Layer) {
        self.hottest = Some(Hottest::of(timeline));
    }

    fn job<'a>(&'a self, folder: &'a Scratch) -> Job<'a> {
        Job { target: &self.target, workspace: &self.workspace, folder: folder.path(), plan: &self.plan }
    }

    /// Runs the command with its recorders asleep.
    pub fn stand_by(&self) -> Result<Exit> {
        standby::stand_by(&self.job(&self.workspace.new_run()?))
    }

    /// One run under `profiler`, or under our own recorder.
    pub fn record(&mut self, profiler: Option<Profiler>, draft: &mut Draft) -> Result<()> {
        let hash = self.target.hash()?;
        let started = std::time::Instant::now();
        let folder = self.workspace.new_run()?;
        let job = self.job(&folder);
        let (run, watched) = Watched::beside_child(folder.path(), || match profiler {
            None => native::record(&job),
            Some(profiler) => tools::record(profiler, &job, self.hottest.as_ref()),
        });
        let Run { exit, layers } = run?;
        let seconds = started.elapsed().as_secs_f64();
        // ncu's status is its own as often as the target's, and the timeline has told the target's.
        if self.exit.is_fine() && (profiler != Some(Profiler::Ncu) || exit.was_interrupted) {
            self.exit = exit;
        }
        let needs_hottest = self.plan.deep || self.plan.with.contains(&Profiler::Ncu);
        let mut layers = layers?;
        watched.attach_to(&mut layers);
        for (at, mut layer) in layers.into_iter().enumerate() {
            let info = &mut layer.info;
            info.file = None;
            info.command = Some(self.target.display.clone());
            info.target_hash = Some(hash.clone());
            info.collection_secs = Some(seconds);
            if at == 0 {
                info.warnings.extend(exit.warning());
            }
            crate::live::attach_cached_ceilings(&mut layer);
            let prepared = Prepared::new(layer)?;
            let is_timeline = matches!(prepared.layer().info.source, Source::Native | Source::Nsys);
            if at == 0 && needs_hottest && is_timeline {
                self.use_timeline(prepared.layer());
            }
            draft.add_prepared(prepared)?;
        }
        Ok(())
    }

    /// Runs the plan's phases. One that fails is recorded with its remedy, and the rest stand. It is an
    /// error only if none gave anything. Nothing more is run once the target has failed.
    pub fn collect(&mut self, draft: &mut Draft) -> Result<()> {
        let phases = self.plan.phases(self.hottest.is_some());
        let mut first_error = None;
        // A timeline that is recorded only for ncu's sake would be wasted without it.
        if self.plan.with == [Profiler::Ncu] && !self.plan.deep && phases.contains(&None) {
            crate::toolkit::Tool::Ncu.find()?;
        }
        for (at, phase) in phases.iter().enumerate() {
            let name = phase.map_or("timeline", Profiler::name);
            let announce =
                |what| crate::progress::announce(&format!("run {} of {}: {what}", at + 1, phases.len()));
            let is_asked_for = phase.is_none_or(|profiler| self.plan.with.contains(&profiler));
            if *phase == Some(Profiler::Torch)
                && !is_asked_for
                && self.hottest.as_ref().is_some_and(|hottest| !hottest.is_pytorch)
            {
                announce("torch is left out, since no kernel is PyTorch's");
                continue;
            }
            if phases.len() > 1 {
                announce(name);
            }
            if let Err(error) = self.record(*phase, draft) {
                draft.add_failure(&Failure {
                    phase: name.to_owned(),
                    error: format!("{error:#}. {}", code_and_hint(&error).1),
                })?;
                first_error.get_or_insert(error);
                if phases.get(at + 1) == Some(phase) {
                    break;
                }
            }
            if !self.exit.is_fine() {
                break;
            }
        }
        self.describe(draft)?;
        match first_error {
            Some(error) if draft.is_empty() => Err(error),
            _ => Ok(()),
        }
    }

    /// Notes in the session where it was recorded and how the target ended.
    pub fn describe(&self, draft: &Draft) -> Result<()> {
        draft.set_recorded_here()?;
        draft.set_meta("status", if self.exit.is_fine() { "ok" } else { "failed" })?;
        draft.set_meta("exit_status", &self.exit.status.to_string())
    }
}
