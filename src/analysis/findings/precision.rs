//! `fp32_matmul`: library matrix products that leave the tensor cores idle.

use super::finding::{Case, Code, Proposal, Words};
use super::place::Place;
use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;

/// How cuBLAS and CUTLASS name the FP32 products that use plain multiply-adds.
const PLAIN_FP32: [&str; 5] =
    ["_simt_sgemm", "volta_sgemm", "turing_sgemm", "ampere_sgemm", "_xmma_gemm_f32f32_f32f32_"];
/// A shorter product is bound by its launch or by memory.
const LONG_PRODUCT_NS: Ns = 20_000;
const FIRST_WITH_TENSOR_CORES: (u32, u32) = (7, 0);
const FIRST_WITH_TF32: (u32, u32) = (8, 0);

pub fn has_tf32(device: &Device) -> bool {
    device.nvidia_capability() >= Some(FIRST_WITH_TF32)
}

fn fix(layer: &Layer, device: &Device) -> &'static str {
    if layer.is_pytorch() && has_tf32(device) {
        "If less precision will do, use bf16 (torch.autocast) or TF32 (torch.set_float32_matmul_precision(\"high\"))."
    } else if layer.is_pytorch() {
        "If less precision will do, use f16 (torch.autocast)."
    } else if has_tf32(device) {
        "If less precision will do, use 16-bit matrices, or TF32 (CUBLAS_TF32_TENSOR_OP_MATH)."
    } else {
        "If less precision will do, use f16 matrices."
    }
}

/// One finding for the whole program, since one setting fixes them all.
pub fn fp32_matmul(case: &Case) -> Option<Proposal> {
    let layer = case.layer;
    let is_plain = layer.kernels.map(|kernel| PLAIN_FP32.iter().any(|part| kernel.name.contains(part)));
    let products = case.mask.numbered_work(layer).filter(|(_, work)| {
        work.duration >= LONG_PRODUCT_NS
            && layer.activity(work.variant).kernel().is_some_and(|kernel| is_plain[kernel])
            && layer.devices[layer.device_of(work)].nvidia_capability() >= Some(FIRST_WITH_TENSOR_CORES)
    });
    let (positions, products): (Vec<usize>, Vec<&Work>) = products.unzip();
    let longest = *products.iter().max_by_key(|work| work.duration)?;
    let count = products.len() as u64;
    let ns: Ns = products.iter().map(|work| work.duration).sum();
    let place = Place::of(layer, products);

    let device = &layer.devices[layer.device_of(longest)];
    let (saving_ns, bound) = match device.tensor_speedup() {
        Some(times) => (
            ns - (ns as f64 / times) as Ns,
            format!("In 16 bits this card is rated at {times:.0} times the speed."),
        ),
        None => (ns, "The saving is all their time, since this card's tensor rate is not known.".to_owned()),
    };
    let message = "matrix products run in FP32, without the tensor cores".to_owned();
    let evidence =
        format!("{} of {} on average. {bound}", case.count(count, "launch"), units::time(ns / count as Ns));
    let fix = fix(layer, device);
    let finding = case.finding(Code::Fp32Matmul, &place, saving_ns, Words { message, evidence, fix });
    let edit = device.tensor_speedup().map(|times| {
        let mut edit = Edit::default();
        positions.into_iter().for_each(|at| edit.scale(at, 1.0 / times));
        edit
    });
    Some(Proposal { finding, edit })
}
