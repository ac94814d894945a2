//! The parts of a row that many reports share: which GPU, which place in the program, which piece of work.

use crate::analysis::mask::contains_text;
use crate::model::*;
use serde::Serialize;
use std::sync::Arc;

/// A name that any number of rows can hold without copying it.
pub type Name = Arc<str>;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Gpu {
    pub rank: Option<u32>,
    pub device: u32,
}

impl Gpu {
    pub fn of(layer: &Layer, device: DeviceId) -> Self {
        Self { rank: layer.devices[device].rank, device: layer.devices[device].index }
    }
}

/// The innermost range of each kind.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Site {
    pub region: Option<Name>,
    pub operator: Option<Name>,
    /// The Python file and line.
    pub source_line: Option<Name>,
}

/// One launch, transfer, memset or graph.
#[derive(Serialize)]
pub struct Piece {
    pub start_ns: Ns,
    pub duration_ns: Ns,
    /// From the end of its launch call to its start.
    pub queued_ns: Option<Ns>,
    #[serde(flatten)]
    pub gpu: Gpu,
    pub stream: i64,
    pub step: Option<u32>,
    pub kind: &'static str,
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub bytes: Option<u64>,
    #[serde(flatten)]
    pub site: Site,
    pub short_name: Name,
}

/// When the layer's first work began. Tables count time from here.
pub fn origin_ns(layer: &Layer) -> Ns {
    layer.events.work.first().map_or(0, |work| work.start)
}

/// Each step's number within its process, from 1.
pub fn step_numbers(layer: &Layer) -> Table<StepId, u32> {
    let processes = layer.derived.steps.iter().flat_map(Steps::by_process);
    processes.flat_map(|own| 1..=own.len() as u32).collect()
}

/// Whether the positional TEXT, if there is one, is in a kernel's name.
pub fn is_named(kernel: &Kernel, text: Option<&str>) -> bool {
    text.is_none_or(|text| contains_text(&kernel.name, text) || contains_text(&kernel.short, text))
}

pub struct Names<'a> {
    layer: &'a Layer,
    pub work: Table<VariantId, Name>,
    pub labels: Table<LabelId, Name>,
    pub steps: Table<StepId, u32>,
}

impl<'a> Names<'a> {
    pub fn new(layer: &'a Layer) -> Self {
        Self::with_labels(layer, layer.labels.map(|label| label.name.as_str().into()))
    }

    /// For sums: numbered regions go by the name of their family.
    pub fn grouped(layer: &'a Layer) -> Self {
        Self::with_labels(layer, crate::analysis::phases::group_names(layer).map(|name| (*name).into()))
    }

    fn with_labels(layer: &'a Layer, labels: Table<LabelId, Name>) -> Self {
        let work = layer.variants.iter().map(|(id, _)| layer.short_name(id).into()).collect();
        Self { layer, work, labels, steps: step_numbers(layer) }
    }

    pub fn label(&self, label: Option<LabelId>) -> Option<Name> {
        label.map(|label| self.labels[label].clone())
    }

    pub fn region(&self, context: ContextId) -> Option<Name> {
        self.label(self.layer.derived.contexts[context].region)
    }

    pub fn site(&self, context: ContextId) -> Site {
        let node = &self.layer.derived.contexts[context];
        Site {
            region: self.label(node.region),
            operator: self.label(node.operator),
            source_line: self.label(node.source),
        }
    }

    pub fn step(&self, work: &Work) -> Option<u32> {
        work.step.map(|step| self.steps[step])
    }

    pub fn piece(&self, work: &Work) -> Piece {
        let (lane, activity) = (self.layer.lanes[work.lane], self.layer.activity(work.variant));
        Piece {
            start_ns: work.start,
            duration_ns: work.duration,
            queued_ns: work.thread.map(|_| (work.start - work.call_end()).max(0)),
            gpu: Gpu::of(self.layer, lane.device),
            stream: lane.stream,
            step: self.step(work),
            kind: activity.kind(),
            grid: activity.shape().and_then(|shape| shape.grid),
            block: activity.shape().and_then(|shape| shape.block),
            bytes: activity.bytes(),
            site: self.site(work.context),
            short_name: self.work[work.variant].clone(),
        }
    }
}
