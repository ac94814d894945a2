//! A layer is what one tool recorded of one rank in one run.

use super::*;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

worded_enum! {
    /// In the order in which sources are asked to answer a question.
    Source {
        Native = "native", Nsys = "nsys", Torch = "torch", Jax = "jax", Rocprof = "rocprof",
        Proton = "proton", Ncu = "ncu", Bench = "bench",
        /// PyTorch's memory snapshot, which has tensors and no work.
        Snapshot = "snapshot",
    }
}

/// A phase of collection that gave no layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub phase: String,
    pub error: String,
}

/// How much of each kind of data a layer holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Work with a start time.
    pub timed: u64,
    pub launches: u64,
    pub kernels: u64,
    pub transfers: u64,
    /// Work whose launch call is known.
    pub with_call: u64,
    /// Distinct labels, not calls.
    pub regions: u64,
    pub operators: u64,
    pub frames: u64,
    pub ranges: u64,
    pub host_calls: u64,
    pub memory_events: u64,
    pub tensor_pools: u64,
    pub profiled: u64,
    pub counter_samples: u64,
    /// Whether operators are known only from the sites of launches, and so have no calls or host times.
    pub untimed_operators: bool,
}

impl Coverage {
    pub fn events(&self) -> u64 {
        self.timed + self.ranges + self.host_calls + self.memory_events
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LayerInfo {
    pub source: Source,
    /// Counted from 1.
    pub run: u32,
    pub rank: Option<u32>,
    pub file: Option<String>,
    pub command: Option<String>,
    pub target_hash: Option<String>,
    pub collected_at: Option<String>,
    pub collection_secs: Option<f64>,
    /// Unix time at this layer's time 0, where known. It lines ranks up.
    pub epoch_ns: Option<Ns>,
    pub driver_version: Option<String>,
    pub cuda_version: Option<String>,
    /// Whether the tool slowed the host down to record operators.
    pub host_inflated: bool,
    /// What recording adds to each launch call besides the tolls that were timed, or 0 where that is not known.
    #[serde(default)]
    pub untimed_toll_ns: Ns,
    /// What was dropped or repaired on the way in.
    pub warnings: Vec<Warning>,
    pub coverage: Coverage,
}

impl LayerInfo {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            run: 1,
            rank: None,
            file: None,
            command: None,
            target_hash: None,
            collected_at: None,
            collection_secs: None,
            epoch_ns: None,
            driver_version: None,
            cuda_version: None,
            host_inflated: false,
            untimed_toll_ns: 0,
            warnings: Vec::new(),
            coverage: Coverage::default(),
        }
    }
}

/// Each list is in order of time. A session reads them only for questions that need them.
#[derive(Clone, Debug, Default)]
pub struct Events {
    pub work: Vec<Work>,
    /// Of two that start together, the outer comes first.
    pub ranges: Vec<Range>,
    pub calls: Vec<HostCall>,
    pub memory: Vec<MemoryEvent>,
    /// In order of their devices.
    pub pools: Vec<Pool>,
    pub samples: Vec<HostSample>,
    pub pauses: Vec<Pause>,
    pub tolls: Vec<Toll>,
    pub event_calls: Vec<EventCall>,
    pub readings: Vec<Reading>,
    pub counter_samples: Vec<CounterSample>,
}

impl Events {
    /// The positions of the work in order of its launch calls.
    pub fn work_by_call(&self) -> Vec<u32> {
        let mut positions: Vec<u32> = (0..self.work.len() as u32).collect();
        positions.sort_by_key(|at| self.work[*at as usize].call);
        positions
    }
}

/// What `derive` adds. It can always be rebuilt from the rest of the layer.
#[derive(Clone, Debug, Default)]
pub struct Derived {
    pub contexts: Contexts,
    pub tallies: Vec<Tally>,
    pub visits: Vec<Visit>,
    pub segments: Segments,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub info: LayerInfo,
    pub devices: Table<DeviceId, Device>,
    pub kernels: Table<KernelId, Kernel>,
    pub variants: Table<VariantId, Variant>,
    pub labels: Table<LabelId, Label>,
    pub sites: Table<SiteId, Site>,
    pub lanes: Table<LaneId, Lane>,
    pub threads: Table<ThreadId, Thread>,
    pub events: Events,
    pub totals: Vec<Total>,
    pub stated: Vec<Stated>,
    pub api: Vec<ApiTotal>,
    pub metric_names: Table<MetricId, MetricName>,
    pub profiled: Vec<Profiled>,
    pub derived: Derived,
}

impl Layer {
    pub fn new(info: LayerInfo) -> Self {
        Self {
            info,
            devices: Table::default(),
            kernels: Table::default(),
            variants: Table::default(),
            labels: Table::default(),
            sites: Table::default(),
            lanes: Table::default(),
            threads: Table::default(),
            events: Events::default(),
            totals: Vec::new(),
            stated: Vec::new(),
            api: Vec::new(),
            metric_names: Table::default(),
            profiled: Vec::new(),
            derived: Derived::default(),
        }
    }

    pub fn activity(&self, variant: VariantId) -> &Activity {
        &self.variants[variant].activity
    }

    pub fn kernel_of(&self, variant: VariantId) -> Option<&Kernel> {
        self.activity(variant).kernel().map(|kernel| &self.kernels[kernel])
    }

    pub fn class_of(&self, variant: VariantId) -> Option<Class> {
        self.kernel_of(variant).map(|kernel| kernel.class)
    }

    pub fn device_of(&self, work: &Work) -> DeviceId {
        self.lanes[work.lane].device
    }

    /// A kernel's short name, or a description of other work.
    pub fn short_name(&self, variant: VariantId) -> Cow<'_, str> {
        match *self.activity(variant) {
            Activity::Kernel { kernel, .. } => Cow::Borrowed(&self.kernels[kernel].short),
            Activity::Copy { kind, pageable: Some(true), .. } => format!("memcpy {kind} pageable").into(),
            Activity::Copy { kind, pageable: Some(false), .. } => format!("memcpy {kind} pinned").into(),
            Activity::Copy { kind, .. } => format!("memcpy {kind}").into(),
            Activity::Memset { .. } => "memset".into(),
            Activity::Graph => "CUDA graph".into(),
        }
    }

    pub fn label_name(&self, label: Option<LabelId>) -> Option<&str> {
        label.map(|label| self.labels[label].name.as_str())
    }

    /// PyTorch's profiler gives a frame the line of its function's `def`, and not the line that ran.
    pub fn has_definition_lines(&self) -> bool {
        self.info.source == Source::Torch
    }

    /// For each label, the first that stands for the same line. One line can be in several functions: a lambda,
    /// a template's instances, or the parts into which a graph break cuts a function.
    pub fn same_lines(&self) -> Table<LabelId, LabelId> {
        let mut first = rustc_hash::FxHashMap::default();
        let same = |(id, label): (LabelId, &Label)| match label.kind {
            RangeKind::Frame => *first.entry(Line::link(&label.name)).or_insert(id),
            _ => id,
        };
        self.labels.iter().map(same).collect()
    }

    /// What stands on a frame's line, as far as the layer knows.
    pub fn line_text(&self, frame: LabelId) -> Option<String> {
        let label = &self.labels[frame];
        if self.has_definition_lines() {
            Line::parse(&label.name).map(|line| format!("def {}", line.function))
        } else {
            label.detail.clone()
        }
    }

    /// The innermost operator of a context.
    pub fn operator_at(&self, context: ContextId) -> Option<&str> {
        self.label_name(self.derived.contexts[context].operator)
    }

    pub fn is_pytorch(&self) -> bool {
        self.kernels.rows().iter().any(|kernel| kernel.name.contains("at::native"))
    }

    /// Known without the events, from the tallies.
    pub fn has_steady_steps(&self) -> bool {
        self.derived.tallies.iter().any(|tally| tally.standing.is_some_and(|own| own.state == State::Steady))
    }

    /// The segment that a thread's process was in at a host time.
    pub fn segment_at(&self, thread: ThreadId, time: Ns) -> Option<SegmentId> {
        self.derived.segments.at(self.threads[thread].pid, time)
    }

    /// Sets the segment of all work from the time of its launch call. The backlog gets none.
    pub fn place_work(&mut self, backlog: &Backlog) {
        let mut segment = None;
        for work in &mut self.events.work {
            segment = self.derived.segments.near(segment, self.lanes[work.lane].pid, work.call);
            work.segment = segment;
        }
        backlog.leave_out(&mut self.events.work);
    }

    /// The names of the devices, each once.
    pub fn gpu_models(&self) -> Vec<String> {
        let names = self.devices.rows().iter().filter_map(|device| device.name.clone());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn set_rank(&mut self, rank: Option<u32>) {
        self.info.rank = rank;
        self.devices.rows_mut().iter_mut().for_each(|device| device.rank = rank);
    }

    /// Counts what the layer holds. It must have its events.
    pub fn count_coverage(&self) -> Coverage {
        let labels = |kind| self.labels.rows().iter().filter(|label| label.kind == kind).count() as u64;
        let is_operator = |label: LabelId| self.labels[label].kind == RangeKind::Operator;
        let mut executions = self.variants.map(|_| 0_u64);
        let mut with_call = 0;
        for work in &self.events.work {
            executions[work.variant] += 1;
            with_call += u64::from(work.thread.is_some());
        }
        self.totals.iter().for_each(|total| executions[total.variant] += total.count);
        let count = |wanted: fn(&Activity) -> bool| {
            executions
                .iter()
                .filter(|(variant, _)| wanted(self.activity(*variant)))
                .map(|(_, count)| count)
                .sum()
        };
        Coverage {
            timed: self.events.work.len() as u64,
            launches: count(|activity| activity.kernel().is_some()),
            kernels: self.kernels.len() as u64,
            transfers: count(Activity::is_copy),
            with_call,
            regions: labels(RangeKind::Region),
            operators: labels(RangeKind::Operator),
            frames: labels(RangeKind::Frame) + labels(RangeKind::Module),
            ranges: self.events.ranges.len() as u64,
            host_calls: self.events.calls.len() as u64,
            memory_events: self.events.memory.len() as u64,
            tensor_pools: self.events.pools.len() as u64,
            profiled: self.profiled.len() as u64,
            counter_samples: self.events.counter_samples.len() as u64,
            untimed_operators: self.sites.rows().iter().any(|site| is_operator(site.label))
                && !self.events.ranges.iter().any(|range| is_operator(range.label)),
        }
    }
}
