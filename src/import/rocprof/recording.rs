//! The records of one process, gathered in any order and from any number of files, and the layer that they make.

use super::counters::{Collected, Counted};
use super::host::{Host, Span};
use super::records::{Agent, Allocation, Job, Sum};
use crate::ingest::{Builder, MemoryChange};
use crate::limits;
use crate::model::*;
use crate::units::counted;
use anyhow::Result;
use rustc_hash::FxHashMap;

const HINT: &str = "Record with `rocprofv3 --kernel-trace --memory-copy-trace --hip-runtime-trace --marker-trace -- COMMAND`, \
                        and import the .db, the .json, the kernel_trace.csv or their folder.";
/// Work that names no stream, and is not on its GPU's first queue, gets this number plus that of its queue.
const QUEUE_STREAMS: i64 = 1000;
/// The calls of a run overlap its work, unless it exits without waiting. Starting a process takes longer than this.
const SAME_RUN_NS: Ns = 100_000_000;

#[derive(Default)]
pub struct Recording {
    pub builder: Builder,
    pub pid: u32,
    pub command: Option<String>,
    pub jobs: Vec<Job>,
    /// Used only if there are no jobs.
    pub sums: Vec<Sum>,
    pub counters: Collected<Job>,
    pub allocations: Vec<Allocation>,
    host: Host,
    /// The number of each agent that is a GPU, and `None` for a CPU.
    agents: FxHashMap<i64, Option<u32>>,
    all_ns: Ns,
}

/// From the first start to the last end.
fn extent<'a>(jobs: impl Iterator<Item = &'a Job> + Clone) -> Option<std::ops::Range<Ns>> {
    let timed = jobs.filter(|job| job.duration() >= 0);
    Some(timed.clone().map(|job| job.start).min()?..timed.map(|job| job.end).max()?)
}

impl Recording {
    /// `device` is `None` for a CPU.
    pub fn add_agent(&mut self, id: i64, device: Option<Device>) {
        self.agents.insert(id, device.as_ref().map(|device| device.index));
        self.builder.gpu.known_devices.extend(device.map(|device| (device.index, device)));
    }

    /// How many of the agents so far are GPUs.
    pub fn gpus(&self) -> u32 {
        self.builder.gpu.known_devices.len() as u32
    }

    pub fn kernel(&mut self, name: &str, shape: Shape) -> Result<Activity> {
        Ok(Activity::Kernel { kernel: self.builder.gpu.kernel(name.as_bytes())?, shape })
    }

    pub fn add_host(&mut self, domain: &str, name: &str, span: Span) -> Result<()> {
        self.host.add(&mut self.builder.host, domain, name, span)
    }

    /// `None` for a CPU. Without a list of agents, a GPU keeps its agent's number.
    fn gpu_of(&self, agent: Agent) -> Option<u32> {
        match agent {
            Agent::Listed(id) => self.agents.get(&id).copied().unwrap_or(Some(id as u32)),
            Agent::Gpu(index) => Some(index),
            Agent::Cpu => None,
        }
    }

    /// The GPU that a job counts for, and what it does there. `main` takes the copies within the host.
    fn place(&self, job: &Job, main: u32) -> (u32, Activity) {
        let source = self.gpu_of(job.agent);
        let target = job.target.and_then(|agent| self.gpu_of(agent));
        let Activity::Copy { kind, pageable, bytes } = job.activity else {
            return (source.unwrap_or(main), job.activity);
        };
        let device = match kind {
            CopyKind::HostToDevice => target.or(source),
            CopyKind::HostToHost => None,
            _ => source.or(target),
        };
        let is_peer = kind == CopyKind::DeviceToDevice && source.zip(target).is_some_and(|(a, b)| a != b);
        let kind = if is_peer { CopyKind::Peer } else { kind };
        (device.unwrap_or(main), Activity::Copy { kind, pageable, bytes })
    }

    /// Forgets what is from another time than the kernels. Returns whether there was any.
    pub fn forget_other_runs(&mut self) -> bool {
        let is_kernel = |job: &&Job| job.activity.kernel().is_some();
        let Some(kernels) = extent(self.jobs.iter().filter(is_kernel)) else { return false };
        let belongs =
            |start: Ns, end: Ns| start <= kernels.end && kernels.start <= end.saturating_add(SAME_RUN_NS);
        let mut forgot = self.host.keep_if(belongs);
        // Copies may all come long before the first kernel. But then their calls would too.
        let copies = extent(self.jobs.iter().filter(|job| !is_kernel(job)));
        if forgot && copies.is_some_and(|copies| !belongs(copies.start, copies.end)) {
            self.jobs.retain(|job| is_kernel(&job));
            self.allocations.clear();
        }
        let counted = extent(self.counters.dispatches.iter().map(|own| &own.dispatch));
        if counted.is_some_and(|counted| !belongs(counted.start, counted.end)) {
            self.counters = Collected::default();
            forgot = true;
        }
        forgot
    }

    fn add_timeline(&mut self, main: u32) {
        self.host.link();
        let mut first_queues = FxHashMap::default();
        let mut is_scoped = false;
        for job in std::mem::take(&mut self.jobs) {
            if !self.builder.gpu.accepts(job.start, job.duration()) {
                continue;
            }
            let (device, activity) = self.place(&job, main);
            let stream = match (job.stream, job.queue) {
                (Some(stream @ 1..), _) | (Some(stream), None) => stream,
                (_, Some(queue)) if queue == *first_queues.entry(device).or_insert(queue) => 0,
                (_, queue) => QUEUE_STREAMS.saturating_add(queue.unwrap_or(0)),
            };
            let scope = self.host.scope(job.correlation);
            is_scoped |= !scope.is_empty();
            let gpu = &mut self.builder.gpu;
            let variant = gpu.scoped_variant(activity, scope);
            let lane = gpu.lane(self.pid, device, stream);
            gpu.work(job.start, job.duration(), variant, lane, self.host.launch_call(job.correlation));
        }
        self.add_allocations(main);
        std::mem::take(&mut self.host).finish(&mut self.builder.host, self.pid, is_scoped);
    }

    fn add_allocations(&mut self, main: u32) {
        let mut allocations = std::mem::take(&mut self.allocations);
        allocations.sort_by_key(|allocation| allocation.span.start);
        let mut live = FxHashMap::default();
        for Allocation { span, address, block } in allocations {
            let is_alloc = block.is_some();
            live.extend(block.map(|block| (address, block)));
            let Some(block) = block.or_else(|| live.remove(&address)) else { continue };
            let gpu = self.gpu_of(block.agent);
            let kind = if gpu.is_some() { MemoryKind::Device } else { MemoryKind::Pinned };
            let device = gpu.unwrap_or(main);
            self.builder.gpu.device(device);
            let thread = self.builder.host.thread(self.pid, span.tid);
            let change = MemoryChange { is_alloc, kind, address, bytes: block.bytes };
            self.builder.host.memory(span.start, change, device, thread, span.correlation);
        }
    }

    fn add_total(&mut self, sum: Sum, device: u32) -> Result<()> {
        let total_ns = limits::add_total(&mut self.all_ns, sum.count, sum.ns)?;
        let gpu = &mut self.builder.gpu;
        let total = Total {
            variant: gpu.variant(sum.activity),
            device: gpu.device(device),
            count: sum.count,
            total_ns,
        };
        gpu.totals.push(total);
        Ok(())
    }

    /// Counters make the kernels run one at a time, with long pauses. Their times hold, but the timeline would mislead.
    fn add_counted(&mut self, main: u32, info: &mut LayerInfo) -> Result<()> {
        let mut counters = std::mem::take(&mut self.counters);
        let is_traced = self.jobs.iter().any(|job| job.activity.kernel().is_some());
        let mut untimed = 0;
        for Counted { dispatch, metrics } in std::mem::take(&mut counters.dispatches) {
            let duration = Some(dispatch.duration()).filter(|ns| (0..limits::WORK_NS).contains(ns));
            match duration {
                _ if is_traced => {}
                Some(_) => self.jobs.push(dispatch),
                None => untimed += 1,
            }
            let (device, activity) = self.place(&dispatch, main);
            let figures = Counters {
                registers_per_thread: activity.shape().and_then(|shape| shape.registers),
                ..counters.figures(&metrics, duration)
            };
            let gpu = &mut self.builder.gpu;
            let variant = gpu.variant(activity);
            let device = gpu.device(device);
            gpu.profiled.push(Profiled {
                variant,
                device,
                invocations: 1,
                counters: figures,
                metrics,
                rules: Vec::new(),
            });
        }
        counters.name_metrics(&mut self.builder.gpu);
        if untimed > 0 {
            let message = format!(
                "{} without a duration: in `counters`, but in no total. Record with --kernel-trace too.",
                counted(untimed, "profiled launch")
            );
            info.warnings.push(Warning::new(Diagnostic::NoDuration, message));
        }
        for job in std::mem::take(&mut self.jobs) {
            if self.builder.gpu.accepts(job.start, job.duration()) {
                let (device, activity) = self.place(&job, main);
                self.add_total(Sum { activity, count: 1, ns: job.duration() as f64 }, device)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, mut info: LayerInfo, what: &str) -> Result<Layer> {
        info.command = self.command.take().filter(|command| !command.is_empty());
        let first_kernel = self.jobs.iter().find(|job| job.activity.kernel().is_some());
        let main = first_kernel.and_then(|job| self.gpu_of(job.agent)).unwrap_or(0);
        if !self.counters.dispatches.is_empty() {
            self.add_counted(main, &mut info)?;
        } else if !self.jobs.is_empty() {
            self.add_timeline(main);
        } else {
            std::mem::take(&mut self.sums).into_iter().try_for_each(|sum| self.add_total(sum, main))?;
        }
        self.builder.finish(info, what, HINT)
    }
}
