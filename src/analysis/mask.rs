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
}

pub fn contains_text(name: &str, text: &str) -> bool {
    name.to_lowercase().contains(&text.to_lowercase())
}

impl Filter {
    /// Whether `focus` and `ignore` let something pass that goes by these names.
    pub fn passes(&self, names: &[&str]) -> bool {
        let matches =
            |texts: &[String]| texts.iter().any(|text| names.iter().any(|name| contains_text(name, text)));
        (self.focus.is_empty() || matches(&self.focus)) && !matches(&self.ignore)
    }
}

#[derive(Clone)]
pub struct Mask {
    pub kernels: Table<KernelId, bool>,
    pub variants: Table<VariantId, bool>,
    pub contexts: Table<ContextId, bool>,
    pub devices: Table<DeviceId, bool>,
    /// Whether only steady steps are selected.
    pub steady: bool,
}

impl Mask {
    pub fn new(layer: &Layer, filter: &Filter) -> Self {
        let kernels = layer.kernels.map(|kernel| filter.passes(&[&kernel.name, &kernel.short]));
        let variants = layer.variants.iter().map(|(id, variant)| match variant.activity.kernel() {
            Some(kernel) => kernels[kernel],
            None => filter.passes(&[&layer.short_name(id)]),
        });
        let contexts = match &filter.region {
            Some(text) => {
                let named =
                    |kind| layer.labels.map(|label| label.kind == kind && contains_text(&label.name, text));
                let regions = named(RangeKind::Region);
                let wanted =
                    if regions.rows().contains(&true) { regions } else { named(RangeKind::Operator) };
                layer.derived.contexts.within(&wanted)
            }
            None => layer.derived.contexts.table.map(|_| true),
        };
        let devices = layer.devices.map(|device| filter.device.is_none_or(|index| index == device.index));
        let steady = filter.steady && layer.has_steady_steps();
        Self { variants: variants.collect(), kernels, contexts, devices, steady }
    }

    /// What the summary, findings and the gate judge: the steady steps, where there are any.
    pub fn judged(&self, layer: &Layer) -> Self {
        Self { steady: layer.has_steady_steps(), ..self.clone() }
    }

    pub fn holds(&self, layer: &Layer, work: &Work) -> bool {
        self.variants[work.variant]
            && self.contexts[work.context]
            && self.devices[layer.device_of(work)]
            && (!self.steady || layer.is_steady(work.step))
    }

    /// The selected work, in order of its start.
    pub fn work<'a>(&'a self, layer: &'a Layer) -> impl DoubleEndedIterator<Item = &'a Work> + Clone {
        layer.events.work.iter().filter(|work| self.holds(layer, work))
    }

    pub fn tallies<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a Tally> + Clone {
        layer.derived.tallies.iter().filter(|tally| {
            self.variants[tally.variant]
                && self.contexts[tally.context]
                && self.devices[tally.device]
                && (tally.steady || !self.steady)
        })
    }

    pub fn visits<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a Visit> {
        layer
            .derived
            .visits
            .iter()
            .filter(|visit| self.contexts[visit.context] && (visit.steady || !self.steady))
    }

    /// Whether a host event at this place and time is selected.
    pub fn holds_host(&self, layer: &Layer, context: ContextId, thread: ThreadId, time: Ns) -> bool {
        self.contexts[context] && (!self.steady || layer.is_steady(layer.step_at(thread, time)))
    }

    pub fn calls<'a>(&'a self, layer: &'a Layer) -> impl Iterator<Item = &'a HostCall> {
        layer.events.calls.iter().filter(|call| self.holds_host(layer, call.context, call.thread, call.start))
    }
}
