//! Findings about work that has a much faster form: `slow_layout`, `unfused_attention`, `misaligned_matmul`
//! and `unfused_optimizer`. Each says what share of a kernel's time its fix leaves. Those shares
//! were measured on an H100, and docs/findings.md has the method.

use super::finding::{Case, Code, Proposal, Words};
use super::patterns::Pattern;
use super::place::Place;
use super::precision::has_tf32;
use super::target::{Target, has_kernel};
use crate::model::*;
use crate::units;

/// PyTorch's batch norm in a ResNet-50: 27 ms on channels_last, against 61 ms. On an H200 cuDNN's kept 36% of its time
/// in f16, and 58% in f32.
const CHANNELS_LAST_NORM: f64 = 0.45;
/// Fused attention takes about half the time of the two products alone, which pass over the scores.
const FUSED_PRODUCTS: f64 = 0.5;
/// By the alignment in a kernel's name. A layer of 768 x 50,264 took 5.1 ms, against 29.9 ms for 50,257 and
/// 14.4 ms for 50,258 or 50,260.
const ALIGNED: [(&str, f64); 3] = [("_align1", 0.17), ("_align2", 0.35), ("_align4", 0.35)];
/// Fused AdamW on GPT-2: 1.3 ms in 7 launches, against 4.2 ms in 1,184.
const FUSED_LOOP: f64 = 0.3;

/// These batch norms give each channel one block, however large the batch is.
pub fn is_nchw_norm(kernel: &Kernel) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| kernel.name.contains(part));
    has_any(&["at::native::batch_norm", "bn_fw_tr_1C11", "bn_bw_1C11"])
        && !has_any(&["channels_last", "NHWC"])
}

pub fn slow_layout(case: &Case) -> Option<Proposal> {
    let layer = case.layer;
    let transposes =
        |kernel: &Kernel| ["nchwToNhwc", "nhwcToNchw"].iter().any(|part| kernel.name.contains(part));
    let calls = |name| layer.labels.rows().iter().any(|label| label.name == name);
    // PyTorch has no such layout for one dimension.
    if !has_kernel(case, transposes)
        || (calls("aten::conv1d") && !calls("aten::conv2d") && !calls("aten::conv3d"))
    {
        return None;
    }
    // Without TF32, a model in f32 uses no tensor cores, and the odd transpose is no reason to change its layout.
    let counts_f32 = layer.devices.rows().iter().any(has_tf32);
    let is_slow_norm =
        |kernel: &Kernel| is_nchw_norm(kernel) && (counts_f32 || !kernel.short.contains("f32"));
    let remains = layer.kernels.map(|kernel| {
        if transposes(kernel) { Some(0.0) } else { is_slow_norm(kernel).then_some(CHANNELS_LAST_NORM) }
    });
    let target =
        Target::of(case, |_, work| remains[layer.activity(work.variant).kernel()?]).if_notable(case)?;
    let is_transpose = |work: &&Work| layer.kernel_of(work.variant).is_some_and(transposes);
    let copies: Vec<&Work> = target.work.iter().copied().filter(is_transpose).collect();
    let copies_ns = copies.iter().map(|work| work.duration).sum();
    let mut evidence = format!(
        "cuDNN turns the tensors to NHWC and back in {}, {}.",
        case.count(copies.len() as u64, "launch"),
        case.time(copies_ns)
    );
    if target.total_ns > copies_ns {
        let norms = case.time(target.total_ns - copies_ns);
        evidence += &format!(" Batch norm takes {norms}, and about half of that on channels_last.");
    }
    let words = Words {
        message: "convolutions get NCHW tensors, and the tensor cores need NHWC".to_owned(),
        evidence,
        fix: if !layer.is_pytorch() {
            "Keep the tensors in NHWC throughout."
        } else if calls("aten::conv3d") {
            "Give the model and its input memory_format=torch.channels_last_3d."
        } else {
            "Give the model and its input memory_format=torch.channels_last."
        },
    };
    let place = Place::of(layer, copies);
    target.propose(case, Code::SlowLayout, &place, words)
}

pub fn unfused_attention(case: &Case) -> Option<Proposal> {
    let remains = |at: usize, _: &Work| match case.patterns.of[at]? {
        Pattern::Scores => Some(0.0),
        Pattern::ScoresProduct => Some(FUSED_PRODUCTS),
        _ => None,
    };
    let target = Target::of(case, remains).if_notable(case)?;
    let place = target.place(case);
    let words = Words {
        message: format!("{} computes attention in separate kernels", place.subject(case.layer)),
        evidence: format!(
            "{}. Each writes or reads all the scores, which a fused kernel never stores.",
            target.amount(case)
        ),
        fix: if place.is_under(case.layer, "_scaled_dot_product_attention_math") {
            "scaled_dot_product_attention falls back to its slow form here. Allow only the fused ones (torch.nn.attention.sdpa_kernel), and it says which input they refuse."
        } else if place.is_under(case.layer, "transformers/") {
            "Load the model with attn_implementation=\"sdpa\"."
        } else {
            "Use torch.nn.functional.scaled_dot_product_attention (in transformers, attn_implementation=\"sdpa\")."
        },
    };
    target.propose(case, Code::UnfusedAttention, &place, words)
}

/// A dimension that a product's inputs have in their last two places, and that is not a multiple of 8. The
/// rows of the first input may be any number.
fn odd_dimension(operator: &Label) -> Option<u64> {
    let inputs: Vec<serde_json::Value> = serde_json::from_str(operator.shapes.as_deref()?).ok()?;
    let matrices = inputs.iter().filter_map(|input| input.as_array()).filter(|sizes| sizes.len() >= 2);
    let sizes =
        matrices.enumerate().flat_map(|(at, sizes)| sizes.iter().rev().take(if at == 0 { 1 } else { 2 }));
    sizes.filter_map(serde_json::Value::as_u64).filter(|size| size % 8 != 0).max()
}

pub fn misaligned_matmul(case: &Case) -> Option<Proposal> {
    let layer = case.layer;
    let remains = layer.kernels.map(|kernel| {
        let is_half = kernel.name.contains("tensorop") && kernel.name.contains("f16");
        if !is_half || kernel.class != Class::Matmul {
            return None;
        }
        let alignment = ALIGNED.iter().find(|(word, _)| kernel.name.contains(&format!("{word}>")));
        alignment.map(|(_, share)| *share)
    });
    if remains.rows().iter().all(Option::is_none) {
        return None;
    }
    // A convolution's products follow from the size of its image, and attention's from the length.
    let is_convolution =
        |work: &Work| layer.operator_at(work.context).is_some_and(|name| name.contains("conv"));
    let remains = |at: usize, work: &Work| {
        let share = remains[layer.activity(work.variant).kernel()?]?;
        let can_be_padded = !is_convolution(work) && case.patterns.of[at].is_none();
        can_be_padded.then_some(share)
    };
    let target = Target::of(case, remains).if_notable(case)?;
    let place = target.place(case);
    let longest = target.work.iter().max_by_key(|work| work.duration)?;
    let operator = layer.derived.contexts[longest.context].operator;
    let (size, fix) = match operator.and_then(|label| odd_dimension(&layer.labels[label])) {
        Some(size) => (
            format!("of {} that", units::count(size)),
            format!("Pad it to {}, a multiple of 64.", units::count(size.next_multiple_of(64))),
        ),
        None => (
            "that".to_owned(),
            "Pad it to a multiple of 64. It is often a vocabulary or a number of classes.".to_owned(),
        ),
    };
    let words = Words {
        message: format!("{} multiplies by a dimension {size} is not a multiple of 8", place.subject(layer)),
        evidence: format!(
            "{}. A dimension {size} is not aligned misses the fast kernels; the longest is {}.",
            target.amount(case),
            layer.short_name(longest.variant)
        ),
        fix: &fix,
    };
    target.propose(case, Code::MisalignedMatmul, &place, words)
}

pub fn unfused_optimizer(case: &Case) -> Option<Proposal> {
    /// A fused kernel takes this many tensors' launches at once.
    const PER_LAUNCH: usize = 128;
    let in_loop = |at: usize| case.patterns.of[at] == Some(Pattern::TensorLoop);
    let mut target = Target::of(case, |at, _| in_loop(at).then_some(0.0));
    let fused_ns = target.total_ns as f64 * FUSED_LOOP;
    let kept = case.layer.events.work.iter().enumerate().filter(|(at, _)| in_loop(*at)).step_by(PER_LAUNCH);
    let kept: Vec<(usize, &Work)> = kept.collect();
    for (at, work) in &kept {
        target.edit.scale(*at, fused_ns / kept.len() as f64 / work.duration.max(1) as f64);
    }
    target.saving_ns += case.loop_idle_ns - fused_ns as Ns;
    let target = target.if_notable(case)?;

    let layer = case.layer;
    let place = target.place(case);
    let updates =
        |work: &&Work| ["addcdiv", "lerp"].iter().any(|word| layer.short_name(work.variant).contains(word));
    let is_optimizer = ["torch/optim/", "Optimizer.step#"].iter().any(|text| place.is_under(layer, text))
        || target.work.iter().any(updates);
    // The operators of an optimizer that PyTorch has are called from its own files.
    let is_built_in = place.is_mostly(layer, |context| {
        let frames = layer.derived.contexts.path(context).into_iter().map(|label| &layer.labels[label]);
        let is_code = |label: &&Label| label.kind == RangeKind::Frame && Line::parse(&label.name).is_some();
        frames.rev().find(is_code).is_none_or(|frame| owner(&frame.name) == Owner::Framework)
    });
    let subject = if is_optimizer { "the optimizer".to_owned() } else { place.subject(layer) };
    let words = Words {
        message: format!("{subject} works on one tensor at a time"),
        evidence: format!(
            "{}. The GPU idles for {} between them.",
            target.amount(case),
            case.time(case.loop_idle_ns)
        ),
        fix: if is_optimizer && is_built_in {
            "Create the optimizer with fused=True or, if it has no such option, foreach=True."
        } else if is_optimizer {
            "Work on the whole list at once, with the torch._foreach_ functions. PyTorch's own optimizers take fused=True."
        } else if place.is_under(layer, "clip_grad") {
            "Clip the gradients with foreach=True."
        } else {
            "Work on the whole list at once, with the torch._foreach_ functions."
        },
    };
    target.propose(case, Code::UnfusedOptimizer, &place, words)
}
