//! Groups a kernel's launches by what they work on. One kernel can be bound by memory on one input and by compute
//! on another, and a library's kernel often has one grid for all inputs.

use super::mask::Mask;
use crate::model::*;
use rustc_hash::FxHashMap;

/// Launches of one kernel, with one launch shape and the same inputs of their operator.
pub struct Alike<'a> {
    pub kernel: KernelId,
    pub shape: Shape,
    pub inputs: Option<&'a str>,
    pub total_ns: Ns,
}

pub struct Groups<'a> {
    layer: &'a Layer,
    /// In the order of their first launches.
    pub list: Vec<Alike<'a>>,
    by_ids: FxHashMap<(VariantId, Option<LabelId>), usize>,
    mask: &'a Mask,
}

impl<'a> Groups<'a> {
    /// Of the selected launches of the kernels that are wanted. The layer must have its events.
    pub fn of(layer: &'a Layer, mask: &'a Mask, is_wanted: impl Fn(KernelId) -> bool) -> Self {
        let mut list = Vec::<Alike>::new();
        let mut by_key = FxHashMap::default();
        let mut by_ids = FxHashMap::default();
        for work in &layer.events.work {
            let Activity::Kernel { kernel, shape } = *layer.activity(work.variant) else { continue };
            if !is_wanted(kernel) || !mask.holds(layer, work) {
                continue;
            }
            let operator = layer.derived.contexts[work.context].operator;
            let at = *by_ids.entry((work.variant, operator)).or_insert_with(|| {
                let inputs = operator.and_then(|label| layer.labels[label].shapes.as_deref());
                *by_key.entry((kernel, shape, inputs)).or_insert_with(|| {
                    list.push(Alike { kernel, shape, inputs, total_ns: 0 });
                    list.len() - 1
                })
            });
            list[at].total_ns += work.duration;
        }
        Self { layer, list, by_ids, mask }
    }

    /// The place of its group in `list`, if the launch is one of those grouped.
    pub fn place_of(&self, work: &Work) -> Option<usize> {
        let operator = self.layer.derived.contexts[work.context].operator;
        let at = *self.by_ids.get(&(work.variant, operator))?;
        self.mask.holds(self.layer, work).then_some(at)
    }
}
