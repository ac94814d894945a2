//! Findings about what stops the host: `garbage_collection`, `new_shapes`, `recompilation` and `graph_break`.

use super::finding::{Case, Code, Finding, Proposal, Words};
use super::idle_sums::Sum;
use super::place::Place;
use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;

/// Every Python program collects now and then.
const LEAST_COLLECTING_PCT: f64 = 2.0;

fn pauses<'a>(case: &Case<'a>, kind: PauseKind) -> impl Iterator<Item = &'a Pause> + Clone {
    let Case { layer, mask, .. } = *case;
    layer.events.pauses.iter().filter(move |pause| pause.kind == kind && mask.contexts[pause.context])
}

pub fn garbage_collection(case: &Case, sum: &Sum) -> Option<Proposal> {
    let layer = case.layer;
    let is_judged = |pause: &&Pause| case.mask.holds_host(layer, pause.context, pause.thread, pause.start);
    let collections = pauses(case, PauseKind::GarbageCollection).filter(is_judged);
    let longest = collections.clone().max_by_key(|pause| pause.end - pause.start)?;
    let mut edit = Edit::default();
    for pause in collections {
        edit.cut(layer.threads[pause.thread].pid, pause.start, pause.end);
    }
    let words = Words {
        message: "Python's garbage collector holds the GPU up".to_owned(),
        evidence: format!(
            "{}; the longest takes {} ({}). The line is the one whose allocations start them.",
            case.count(sum.count, "pause"),
            units::time(longest.end - longest.start),
            longest.reason.as_deref().unwrap_or("any generation")
        ),
        fix: match longest.reason.as_deref() {
            Some("generation 0") => {
                "These collect young objects. Make fewer in each step, or raise gc.set_threshold()."
            }
            Some(reason) if reason.ends_with("after gc.freeze()") => {
                "They go over what was made since gc.freeze(). Keep fewer new objects alive, or freeze again after the first steps."
            }
            _ => "Call gc.freeze() once after set-up, so that collections pass over what lives for good.",
        },
    };
    let finding = case.finding(Code::GarbageCollection, &sum.place, sum.ns, words);
    (finding.share_pct >= LEAST_COLLECTING_PCT).then(|| finding.fixed_by(edit))
}

pub fn new_shapes(case: &Case, sum: &Sum, kernel: &Kernel) -> Option<Proposal> {
    let is_attention = kernel.class == Class::Attention;
    let message = if is_attention {
        "cuDNN plans attention anew for each sequence length".to_owned()
    } else {
        format!("{} is planned or tuned anew for each input shape", sum.place.subject(case.layer))
    };
    let each = units::time(sum.ns / sum.count.max(1) as Ns);
    let words = Words {
        message,
        evidence: format!(
            "{}, each of about {each}, just before {}.",
            case.count(sum.count, "pause"),
            kernel.short
        ),
        fix: if is_attention {
            "Call torch.backends.cuda.enable_cudnn_sdp(False), or pad the lengths to a few sizes."
        } else {
            "Pad the inputs to a few sizes. If torch.backends.cudnn.benchmark is on, turn it off."
        },
    };
    let finding = case.finding(Code::NewShapes, &sum.place, sum.ns, words);
    sum.recurs(case).then(|| finding.fixed_by(sum.edit.clone()))
}

/// A compilation that a changed input caused. It is in no steady step, so it is held against the whole run.
pub fn recompilation(case: &Case) -> Option<Proposal> {
    let layer = case.layer;
    let again = pauses(case, PauseKind::Recompilation);
    let longest = again.clone().max_by_key(|pause| pause.end - pause.start)?;
    let reason = longest.reason.as_deref()?;
    let mut place = Place::new(None);
    let mut total_ns = 0;
    for pause in again.clone() {
        place.offer(pause.end - pause.start, pause.context, Some((pause.start, pause.end)));
        total_ns += pause.end - pause.start;
    }
    // A new graph's backward pass is compiled when it first runs, later in the same step.
    let step_of = |pause: &Pause| layer.segment_at(pause.thread, pause.start);
    let is_in_step =
        |pause: &&Pause| step_of(pause).is_some_and(|id| layer.derived.segments.list[id].kind.is_some());
    let follows =
        |pause: &&Pause| again.clone().any(|own| own.end <= pause.start && step_of(own) == step_of(pause));
    let backward = pauses(case, PauseKind::Compilation).filter(is_in_step).filter(follows);
    total_ns += backward.map(|pause| pause.end - pause.start).sum::<Ns>();
    let words = Words {
        message: format!("torch.compile compiles again, because {reason}"),
        evidence: format!(
            "{}, {} in all.",
            units::counted(again.count() as u64, "recompilation"),
            units::time(total_ns)
        ),
        fix: if reason.contains("size mismatch") {
            "Keep the shapes the same (drop_last=True, padding), or mark the dimension with torch._dynamo.mark_dynamic."
        } else {
            "Keep that value the same from call to call, or pass it as a tensor."
        },
    };
    let run_ns = layer.events.work.last()?.end() - layer.events.work.first()?.start;
    let share_pct = units::share(total_ns, run_ns.max(total_ns));
    let finding = Finding {
        per_step: false,
        saving_ns: total_ns,
        share_pct,
        forecast_ns: Some(total_ns),
        forecast_pct: Some(share_pct),
        ..case.finding(Code::Recompilation, &place, 0, words)
    };
    Some(finding.into())
}

/// `sum` is the idle time on the lines of graph breaks.
pub fn graph_break(case: &Case, sum: &Sum) -> Option<Proposal> {
    let layer = case.layer;
    let same_lines = layer.same_lines();
    let line_of = |context: ContextId| layer.derived.contexts[context].source().map(|line| same_lines[line]);
    let line = same_lines[sum.place.address(layer).line?];
    let pause = pauses(case, PauseKind::GraphBreak).find(|pause| line_of(pause.context) == Some(line))?;
    let mut edit = sum.edit.clone();
    let mut syncs = 0;
    for (at, call) in case.mask.numbered_calls(layer) {
        if call.kind.is_sync() && line_of(call.context) == Some(line) {
            edit.skip_call(layer, at);
            syncs += 1;
        }
    }
    let reason = pause.reason.as_deref().unwrap_or("unknown");
    let words = Words {
        message: format!(
            "a graph break splits the compiled code at {}",
            Line::link(&layer.labels[line].name)
        ),
        evidence: format!(
            "The GPU idles for {} on that line. torch.compile's reason: {reason}.",
            case.time(sum.ns)
        ),
        fix: match syncs {
            0 => "Move that line out of the compiled function. fullgraph=True makes each break an error.",
            _ => {
                "The line needs a tensor's value on the host. Use torch.where in place of a branch, or move it out of the compiled function."
            }
        },
    };
    Some(case.finding(Code::GraphBreak, &sum.place, sum.ns, words).fixed_by(edit))
}
