//! `underfilled_grid`: long kernels that leave most of the SMs without a block.

use super::finding::{Case, Code, Finding, Proposal, Words};
use super::place::{Place, Regions};
use super::slow_kernels::is_nchw_norm;
use crate::analysis::replay::Edit;
use crate::analysis::split::Union;
use crate::model::*;
use crate::units;
use std::collections::BTreeMap;

/// A grid that leaves three SMs in four without a block.
const UNDERFILLED: u64 = 4;
/// A shorter kernel is bound by its launch, however many blocks it has.
const LONG_KERNEL_NS: Ns = 20_000;

/// Collectives take few SMs on purpose, whichever library they come from.
fn is_collective(kernel: &Kernel) -> bool {
    let name = kernel.short.to_lowercase().replace('_', "");
    kernel.class == Class::Comm
        || ["allreduce", "allgather", "reducescatter", "alltoall"].iter().any(|word| name.contains(word))
}

/// Of one kernel in one region.
struct Underfilled<'a> {
    place: Place<'a>,
    launches: u64,
    total_ns: Ns,
    /// What a full grid would save.
    saving_ns: Ns,
    most_blocks: u64,
    sms: u64,
    edit: Edit,
}

impl Underfilled<'_> {
    fn finding(self, case: &Case, kernel: &Kernel) -> Proposal {
        let blocks = units::counted(self.most_blocks, "block");
        let each = units::time(self.total_ns / self.launches as Ns);
        let words = Words {
            message: format!("{} runs {blocks} on a GPU with {} SMs", kernel.short, self.sms),
            evidence: format!(
                "{} of {each} each{}.",
                case.count(self.launches, "launch"),
                self.place.suffix()
            ),
            fix: if kernel.is_a_library_s() || self.place.is_under(case.layer, "aten::") {
                "The library chooses this grid from the size of the input. Give each call more, as a larger batch does."
            } else {
                "Split the work over more blocks, batch several launches into one, or run them on parallel streams."
            },
        };
        let finding = case.finding(Code::UnderfilledGrid, &self.place, self.saving_ns, words);
        Finding { kernel: Some(kernel.short.clone()), ..finding }.fixed_by(self.edit)
    }
}

/// PyTorch's own kernels and batch norms are left out, since their grids are not the user's to choose.
pub fn underfilled(case: &Case) -> Vec<Proposal> {
    let layer = case.layer;
    let regions = Regions::new(layer);
    let is_exempt = layer
        .kernels
        .map(|kernel| is_collective(kernel) || kernel.name.contains("at::native") || is_nchw_norm(kernel));
    let mut sums = BTreeMap::new();
    let mut busy = layer.devices.map(|_| Union::default());
    let mut all = case.mask.numbered_work(layer).peekable();
    while let Some((at, work)) = all.next() {
        let device = layer.device_of(work);
        // Small grids on several streams fill the GPU together, so only time alone on it counts.
        let next = all.peek().map(|(_, next)| next).filter(|next| layer.device_of(next) == device);
        let alone_until = next.map_or(work.end(), |next| next.start.min(work.end()));
        let alone_ns = (alone_until - work.start.max(busy[device].until)).max(0);
        busy[device].add(work.start, work.end());

        let Activity::Kernel { kernel, shape } = layer.activity(work.variant) else { continue };
        let Some(blocks) = shape.blocks() else { continue };
        let Some(sms) = layer.devices[device].sm_count.map(u64::from) else { continue };
        if work.duration < LONG_KERNEL_NS || blocks > sms / UNDERFILLED || is_exempt[*kernel] {
            continue;
        }
        let place = regions.place(work.context);
        let blank = Underfilled {
            place,
            launches: 0,
            total_ns: 0,
            saving_ns: 0,
            most_blocks: 0,
            sms,
            edit: Edit::default(),
        };
        let sum = sums.entry((regions.of[work.context], *kernel)).or_insert(blank);
        sum.place.offer_work(work);
        sum.launches += 1;
        sum.total_ns += work.duration;
        let saving_ns = alone_ns as f64 * (1.0 - blocks as f64 / sms as f64);
        sum.saving_ns += saving_ns as Ns;
        sum.edit.scale(at, 1.0 - saving_ns / work.duration as f64);
        sum.most_blocks = sum.most_blocks.max(blocks);
    }
    sums.into_iter().map(|((_, kernel), sum)| sum.finding(case, &layer.kernels[kernel])).collect()
}
