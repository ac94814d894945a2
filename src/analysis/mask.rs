//! Filters, and what they select in one layer.

use crate::model::*;

/// Texts are literal, ignore case, and match within names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Work must match one of these, if there are any.
    pub focus: Vec<String>,
    pub ignore: Vec<String>,
    pub region: Option<String>,
    pub device: Option<u32>,
    pub steady: bool,
    /// The whole name of a kind of step.
    pub kind: Option<String>,
}

impl Filter {
    /// Whether `focus` and `ignore` let something pass that goes by these names.
    pub fn passes(&self, names: &[&str]) -> bool {
        let matches =
            |texts: &[String]| texts.iter().any(|text| names.iter().any(|name| contains_text(name, text)));
        (self.focus.is_empty() || matches(&self.focus)) && !matches(&self.ignore)
    }

    /// Whether it selects only a part of a step's work.
    pub fn splits_steps(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty() || self.region.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kinds {
    /// And what is in no step.
    All,
    Only(KindId),
    /// The filter names a kind that the layer lacks.
    Nothing,
}

#[derive(Clone)]
pub struct Mask {
    pub kernels: Table<KernelId, bool>,
    pub variants: Table<VariantId, bool>,
    pub contexts: Table<ContextId, bool>,
    /// Whether `contexts` selects modules or lines.
    pub selects_code: bool,
    pub devices: Table<DeviceId, bool>,
    /// Whether only steady steps are selected.
    pub steady: bool,
    pub kinds: Kinds,
}

/// What `--region TEXT` can name, the first choice first.
const NAMEABLE: [RangeKind; 4] =
    [RangeKind::Region, RangeKind::Operator, RangeKind::Module, RangeKind::Frame];

/// Whether `text` is exactly the class of some module. `Linear` then means those, and not `aten::linear`.
pub fn names_class(layer: &Layer, text: &str) -> bool {
    layer.labels.rows().iter().any(|label| label.kind == RangeKind::Module && label.class() == text)
}

/// The labels of the first kind that has any with this text, and that kind.
pub fn labels_with(layer: &Layer, text: &str) -> Option<(RangeKind, Table<LabelId, bool>)> {
    let is_class = names_class(layer, text);
    let has_text = |label: &Label| match label.kind {
        RangeKind::Region => contains_text(&label.name, text),
        RangeKind::Operator => label.name == text || (!is_class && contains_text(&label.name, text)),
        _ => label.is_place(text),
    };
    let of_kind = |kind| (kind, layer.labels.map(|label| label.kind == kind && has_text(label)));
    NAMEABLE.into_iter().map(of_kind).find(|(_, wanted)| wanted.rows().contains(&true))
}

/// The contexts of the pass that `text` names, unless a region has that word. Only some kernels and operators have
/// these words in their names.
pub fn pass_named(layer: &Layer, text: &str) -> Option<Table<ContextId, bool>> {
    let table = &layer.derived.contexts.table;
    let contexts = match text {
        "forward" => table.map(|node| node.module.is_some() && !node.is_backward),
        "backward" => table.map(|node| node.is_backward),
        _ => return None,
    };
    let is_region = matches!(labels_with(layer, text), Some((RangeKind::Region, _)));
    (!is_region && contexts.rows().contains(&true)).then_some(contexts)
}

impl Mask {
    pub fn new(layer: &Layer, filter: &Filter) -> Self {
        let kernels = layer.kernels.map(|kernel| filter.passes(&[&kernel.name, &kernel.short]));
        let variants = layer.variants.iter().map(|(id, variant)| match variant.activity.kernel() {
            Some(kernel) => kernels[kernel],
            None => filter.passes(&[&layer.short_name(id)]),
        });
        let named = filter.region.as_ref().and_then(|text| labels_with(layer, text));
        let pass = filter.region.as_ref().and_then(|text| pass_named(layer, text));
        Self {
            variants: variants.collect(),
            kernels,
            selects_code: pass.is_some() || matches!(named, Some((RangeKind::Module | RangeKind::Frame, _))),
            contexts: pass.unwrap_or_else(|| match &named {
                Some((_, wanted)) => layer.derived.contexts.within(wanted),
                None => layer.derived.contexts.table.map(|_| filter.region.is_none()),
            }),
            devices: layer.devices.map(|device| filter.device.is_none_or(|index| index == device.index)),
            steady: filter.steady && layer.has_steady_steps(),
            kinds: match &filter.kind {
                Some(name) => layer.derived.segments.kind_named(name).map_or(Kinds::Nothing, Kinds::Only),
                None => Kinds::All,
            },
        }
    }

    /// The kind of step that figures per step are of: the selected one, or else the main one.
    pub fn kind(&self, layer: &Layer) -> Option<KindId> {
        match self.kinds {
            Kinds::All => layer.derived.segments.main_kind(),
            Kinds::Only(kind) => Some(kind),
            Kinds::Nothing => None,
        }
    }

    /// What the summary, findings and the gate judge: the steady steps of that kind, where there are any.
    pub fn judged(&self, layer: &Layer) -> Self {
        let Some(kind) = self.kind(layer) else { return self.clone() };
        let steady = Some(Standing { kind: Some(kind), state: State::Steady });
        if layer.derived.tallies.iter().any(|tally| tally.standing == steady) {
            Self { steady: true, kinds: Kinds::Only(kind), ..self.clone() }
        } else {
            Self { steady: false, ..self.clone() }
        }
    }

    /// Without the contexts that `keeps` refuses.
    pub fn narrowed(&self, keeps: impl Fn(ContextId) -> bool) -> Self {
        let contexts = self.contexts.iter().map(|(id, is_selected)| *is_selected && keeps(id)).collect();
        Self { contexts, ..self.clone() }
    }

    /// Whether it leaves out some of the work of the steps that it selects.
    pub fn is_partial(&self) -> bool {
        [self.variants.rows(), self.contexts.rows(), self.devices.rows()]
            .iter()
            .any(|all| all.contains(&false))
    }

    /// Whether it selects by steps at all.
    #[inline]
    pub fn selects_steps(&self) -> bool {
        self.steady || self.kinds != Kinds::All
    }

    /// Whether the time in a segment of this standing, or in none, is selected.
    #[inline]
    pub fn admits(&self, standing: Option<Standing>) -> bool {
        let is_of_kind = match self.kinds {
            Kinds::All => true,
            Kinds::Only(kind) => standing.is_some_and(|own| own.kind == Some(kind)),
            Kinds::Nothing => false,
        };
        is_of_kind && (!self.steady || standing.is_some_and(|own| own.state == State::Steady))
    }

    #[inline]
    pub fn admits_segment(&self, layer: &Layer, segment: Option<SegmentId>) -> bool {
        !self.selects_steps() || self.admits(layer.derived.segments.standing(segment))
    }

    /// The selected steps.
    pub fn steps<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = (SegmentId, &'a Segment)> {
        layer.derived.segments.steps().filter(|(_, step)| self.admits(Some(step.standing())))
    }

    #[inline]
    pub fn holds(&self, layer: &Layer, work: &Work) -> bool {
        self.variants[work.variant]
            && self.contexts[work.context]
            && self.devices[layer.device_of(work)]
            && self.admits_segment(layer, work.segment)
    }

    /// The selected work, in order of its start.
    pub fn work<'a>(&'a self, layer: &'a Layer) -> impl DoubleEndedIterator<Item = &'a Work> + Clone {
        layer.events.work.iter().filter(|work| self.holds(layer, work))
    }

    /// The same, with its position in the layer's work.
    pub fn numbered_work<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = (usize, &'a Work)> + Clone {
        layer.events.work.iter().enumerate().filter(|(_, work)| self.holds(layer, work))
    }

    pub fn tallies<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a Tally> + Clone {
        layer.derived.tallies.iter().filter(|tally| {
            self.variants[tally.variant]
                && self.contexts[tally.context]
                && self.devices[tally.device]
                && self.admits(tally.standing)
        })
    }

    pub fn visits<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a Visit> {
        layer
            .derived
            .visits
            .iter()
            .filter(|visit| self.contexts[visit.context] && self.admits(visit.standing))
    }

    /// Whether a host event at this place and time is selected.
    pub fn holds_host(&self, layer: &Layer, context: ContextId, thread: ThreadId, time: Ns) -> bool {
        self.contexts[context]
            && (!self.selects_steps() || self.admits_segment(layer, layer.segment_at(thread, time)))
    }

    pub fn calls<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a HostCall> {
        self.numbered_calls(layer).map(|(_, call)| call)
    }

    pub fn numbered_calls<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = (usize, &'a HostCall)> {
        let calls = layer.events.calls.iter().enumerate();
        calls.filter(|(_, call)| self.holds_host(layer, call.context, call.thread, call.start))
    }

    pub fn syncs<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a HostCall> {
        self.calls(layer).filter(|call| call.kind.is_sync())
    }
}
