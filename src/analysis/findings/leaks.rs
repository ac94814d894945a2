//! `leak`: device memory that is never freed. Frameworks hold their pools until they exit, so it
//! counts only where memory grows with the steps, or where the program frees most of the rest.

use super::place::{Place, Regions};
use super::{Case, Code, Finding};
use crate::analysis::memory::{self, Block};
use crate::model::*;
use crate::units;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// Libraries keep workspaces of a few hundred kilobytes for good.
const LEAST_BYTES: u64 = 1 << 20;
/// The last step's results are still alive when a trace ends, so growth must show in more steps than that.
const FEWEST_STEPS: usize = 3;

pub fn leaks(case: &Case) -> Vec<Finding> {
    let (layer, regions) = (case.layer, Regions::new(case.layer));
    let blocks = memory::usage(layer, case.mask).blocks;
    let bytes = |leaked: bool| {
        blocks.iter().filter(|block| block.is_leak() == leaked).map(|b| b.alloc.bytes as f64).sum::<f64>()
    };
    let frees_the_rest = bytes(false) > bytes(true) && !layer.info.warnings.iter().any(Warning::is_loss);
    let mut by_region: BTreeMap<usize, Vec<&Block>> = BTreeMap::new();
    for block in blocks.iter().filter(|block| block.is_leak()) {
        if case.mask.holds_host(layer, block.alloc.context, block.alloc.thread, block.alloc.time) {
            by_region.entry(regions.of[block.alloc.context]).or_default().push(block);
        }
    }
    let finding = |blocks: Vec<&Block>| {
        let largest = blocks.iter().max_by_key(|block| block.alloc.bytes)?.alloc;
        let bytes = blocks.iter().fold(0_u64, |sum, block| sum.saturating_add(block.alloc.bytes));
        let steps: FxHashSet<_> =
            blocks.iter().map(|block| layer.step_at(block.alloc.thread, block.alloc.time)).collect();
        let is_leak = match case.judged.per_step {
            true => steps.len() >= FEWEST_STEPS && steps.len() as f64 >= case.judged.units / 2.0,
            false => frees_the_rest && largest.kind != MemoryKind::Tensor,
        };
        let mut place: Place = regions.place(largest.context);
        place.offer(0, largest.context, Some((largest.time, largest.time)));
        let message = format!("{} never frees {} of device memory", place.subject(), units::bytes(bytes));
        let evidence = match blocks.len() {
            1 => "It is one block, still allocated when the trace ends.".to_owned(),
            count => format!(
                "{}; the largest has {}.",
                case.count(count as u64, "block"),
                units::bytes(largest.bytes)
            ),
        };
        let fix = match case.judged.per_step {
            true => {
                "Memory grows with every step. Free it, or drop what keeps it alive (a list of outputs, a loss without .detach())."
            }
            false => "Free it when it is no longer needed.",
        };
        (is_leak && bytes >= LEAST_BYTES)
            .then(|| case.finding(Code::Leak, &place, 0, [message, evidence, fix.to_owned()]))
    };
    by_region.into_values().filter_map(finding).collect()
}
