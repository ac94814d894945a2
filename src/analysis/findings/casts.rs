//! `dtype_casts`: copies that only change a tensor's type.

use super::finding::{Case, Code, Proposal, Words};
use super::patterns::Pattern;
use super::place::Place;
use super::target::{Target, has_kernel};
use crate::model::*;
use crate::units;

/// Mixed precision needs some casts, so only many are a finding.
const LEAST_CASTS_PCT: f64 = 10.0;
/// The operators through which code asks for a cast.
const EXPLICIT: [&str; 4] = ["aten::to", "aten::type_as", "aten::_to_copy", "aten::copy_"];

/// Whether autocast made the cast, inside another operator. `None` without operators. A backward cast has those of its
/// forward line first.
fn is_automatic(layer: &Layer, context: ContextId) -> Option<bool> {
    let mut labels = layer.derived.contexts.path(context).into_iter().map(|label| &layer.labels[label]);
    let outermost = labels.find(|label| label.name.starts_with("aten::"))?;
    Some(!EXPLICIT.contains(&outermost.name.as_str()))
}

fn fix(case: &Case, place: &Place) -> &'static str {
    if has_kernel(case, Kernel::is_generated) {
        "Keep these tensors in one type, or move the casts into the compiled code."
    } else if place.is_mostly(case.layer, |context| is_automatic(case.layer, context) == Some(true)) {
        "Autocast makes most of them. Keep the model in one type (model.bfloat16()), or let torch.compile fuse the casts."
    } else {
        "Keep these tensors in one type, or let torch.compile fuse the casts into the kernels beside them."
    }
}

pub fn dtype_casts(case: &Case) -> Option<Proposal> {
    let layer = case.layer;
    let target = Target::of(case, |at, _| (case.patterns.of[at] == Some(Pattern::Cast)).then_some(0.0));
    if units::share(case.judged.mean(target.total_ns), case.judged.busy_ns) < LEAST_CASTS_PCT {
        return None;
    }
    let target = target.if_notable(case)?;
    let place = target.place(case);
    let mut evidence = format!(
        "Each copies a whole tensor, for {} in all. The gaps before their launches would go too.",
        case.time(target.total_ns)
    );
    let by_line =
        target.work.iter().map(|work| (layer.derived.contexts[work.context].library_line, work.duration));
    if let Some((Some(line), _)) = crate::stats::heaviest(by_line) {
        evidence += &format!(" The costliest are at {}.", Line::link(&layer.labels[line].name));
    }
    let casts = case.count(target.work.len() as u64, "launch");
    let message = format!("{} converts between types in {casts}", place.subject(layer));
    target.propose(case, Code::DtypeCasts, &place, Words { message, evidence, fix: fix(case, &place) })
}
