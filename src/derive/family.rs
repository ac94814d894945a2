//! Regions that differ only in their counts are one family: `ProfilerStep#3` and `ProfilerStep#4`,
//! or a serving engine's `step[DECODE bs=7]` and `step[DECODE bs=8]`.

use crate::model::*;
use rustc_hash::FxHashMap;

/// The family of the region that torch.profiler puts around each step.
pub const PROFILER_STEP: &str = "ProfilerStep";
/// More numbered regions than this are calls of one thing, not different things.
pub const MOST_SIBLINGS: usize = 16;

/// The kind of step that a serving engine marks with a region of this name.
pub fn engine_kind(name: &str) -> Option<&str> {
    // SGLang: `step[EXTEND bs=4 toks=4096]`.
    if let Some(rest) = name.strip_prefix("step[") {
        return match rest.split([' ', ']']).next()? {
            "EXTEND" | "PREFILL" | "SPLIT_PREFILL" => Some(Kind::PREFILL),
            "DECODE" => Some(Kind::DECODE),
            "MIXED" => Some(Kind::MIXED),
            mode => mode.starts_with(char::is_uppercase).then_some(mode),
        };
    }
    let has_requests = |after: &str| {
        let (_, rest) = name.split_once(after)?;
        rest.starts_with(|c: char| c.is_ascii_digit()).then(|| !rest.starts_with('0'))
    };
    let (prompts, running) = if name.starts_with("execute_") {
        // vLLM: `execute_context_1(888)_generation_0(0)`.
        (has_requests("_context_")?, has_requests("_generation_")?)
    } else if name.starts_with("[Executor] _forward_step") {
        // TensorRT-LLM: `[Executor] _forward_step 12: 1 ctx reqs, 0 gen reqs`.
        (has_requests(": ")?, has_requests("reqs, ")?)
    } else {
        return None;
    };
    match (prompts, running) {
        (true, true) => Some(Kind::MIXED),
        (true, false) => Some(Kind::PREFILL),
        (false, true) => Some(Kind::DECODE),
        (false, false) => None,
    }
}

/// An engine's kind of step, or else the name without the counter that it ends in: `ProfilerStep#3`,
/// `step 3`, `iter_3`, `batch[3]`, `step 3/100`.
pub fn family(name: &str) -> &str {
    if let Some(kind) = engine_kind(name) {
        return kind;
    }
    let is_counter = |c: char| c.is_ascii_digit() || " #_-:=/.[]()".contains(c);
    let stem = name.trim_end_matches(is_counter);
    let has_number = name[stem.len()..].contains(|c: char| c.is_ascii_digit());
    if has_number && !stem.is_empty() { stem } else { name }
}

/// Whether `text` picks this region out of its family.
fn singles_out(text: &str, label: &Label) -> bool {
    let family = family(&label.name);
    label.kind == RangeKind::Region
        && family != label.name
        && contains_text(&label.name, text)
        && !contains_text(family, text)
}

/// Whether `text` singles out a region that has no context of its own.
pub fn singles_out_folded(layer: &Layer, text: &str) -> bool {
    let mut has_context = layer.labels.map(|_| false);
    for label in layer.derived.contexts.table.rows().iter().filter_map(|node| node.label) {
        has_context[label] = true;
    }
    layer.labels.iter().any(|(id, label)| !has_context[id] && singles_out(text, label))
}

#[derive(Default)]
struct Members {
    labels: Vec<LabelId>,
    /// The region that is named like the family, if there is one.
    namesake: Option<LabelId>,
    /// By process: when the last call so far ends.
    busy_until: FxHashMap<Pid, Ns>,
    overlap: bool,
}

/// The label that stands for each label in contexts. The members of a large family share one, so that
/// sums do not grow with the number of steps. Those that a text in `apart` singles out keep their own.
pub fn fold(layer: &mut Layer, apart: &[String]) -> Table<LabelId, LabelId> {
    let mut positions: FxHashMap<&str, usize> = FxHashMap::default();
    let mut families: Vec<(&str, Members)> = Vec::new();
    let mut family_of = layer.labels.map(|_| None);
    for (id, label) in layer.labels.iter().filter(|(_, label)| label.kind == RangeKind::Region) {
        let name = family(&label.name);
        let at = *positions.entry(name).or_insert(families.len());
        if at == families.len() {
            families.push((name, Members::default()));
        }
        if name == label.name {
            families[at].1.namesake = Some(id);
        } else {
            families[at].1.labels.push(id);
        }
        family_of[id] = Some(at);
    }
    for range in &layer.events.ranges {
        if let Some(at) = family_of[range.label] {
            let members = &mut families[at].1;
            let earlier_end = members.busy_until.insert(layer.threads[range.thread].pid, range.end);
            members.overlap |= earlier_end.is_some_and(|end| end > range.start);
        }
    }
    families.retain(|(_, members)| members.labels.len() > MOST_SIBLINGS && !members.overlap);
    let families: Vec<(String, Members)> =
        families.into_iter().map(|(name, own)| (name.to_owned(), own)).collect();

    let mut stand_ins: Table<LabelId, LabelId> = layer.labels.iter().map(|(id, _)| id).collect();
    for (name, members) in families {
        let shared = members.namesake.unwrap_or_else(|| {
            let id = layer.labels.push(Label {
                kind: RangeKind::Region,
                name,
                shapes: None,
                types: None,
                detail: None,
            });
            stand_ins.push(id);
            id
        });
        for id in members.labels {
            if !apart.iter().any(|text| singles_out(text, &layer.labels[id])) {
                stand_ins[id] = shared;
            }
        }
    }
    stand_ins
}

#[cfg(test)]
mod tests {
    use super::family;

    #[test]
    fn only_a_trailing_counter_is_dropped() {
        let names = ["ProfilerStep#12", "step 3/100", "batch[7]", "## forward ##", "42", "conv2d_fwd"];
        assert_eq!(names.map(family), ["ProfilerStep", "step", "batch", "## forward ##", "42", "conv2d_fwd"]);
    }

    #[test]
    fn an_engine_s_steps_go_by_their_kind() {
        let names = [
            "step[EXTEND bs=4 toks=4096]",
            "step[TARGET_VERIFY bs=2]",
            "step[7]",
            "execute_context_0(0)_generation_32(32)",
            "execute_40_context_1(sq8sk8)_generation_32(sq32sk55086)",
            "[Executor] _forward_step 12: 10 ctx reqs, 0 gen reqs",
            "execute_model",
        ];
        assert_eq!(
            names.map(family),
            ["prefill", "TARGET_VERIFY", "step", "decode", "mixed", "prefill", "execute_model"]
        );
    }
}
