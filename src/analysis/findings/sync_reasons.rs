//! Why the host waited for the GPU, from the operators around a sync and the work just before it.

use crate::model::*;

/// Where several apply, the first tells most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// An operator must know how large its result is.
    Size,
    /// `if tensor:`
    Branch,
    Scalar,
    Copy,
    Other,
}

pub fn is_scalar_read(activity: &Activity) -> bool {
    matches!(activity, Activity::Copy { kind: CopyKind::DeviceToHost, bytes: Some(..=16), .. })
}

/// What the operators in each context say.
pub struct Reasons(Table<ContextId, Reason>);

impl Reasons {
    pub fn new(layer: &Layer) -> Self {
        let labels = layer.labels.map(|label| match label.name.as_str() {
            "aten::nonzero" | "aten::masked_select" => Reason::Size,
            "aten::is_nonzero" => Reason::Branch,
            "aten::_to_copy" | "aten::copy_" => Reason::Copy,
            _ => Reason::Other,
        });
        Self(layer.derived.contexts.inherit(Reason::Other, |outer, label| labels[label].min(*outer)))
    }

    pub fn of(&self, sync: &HostCall, before: Option<&Activity>) -> Reason {
        let named = self.0[sync.context];
        if before.is_some_and(is_scalar_read) { named.min(Reason::Scalar) } else { named }
    }
}
