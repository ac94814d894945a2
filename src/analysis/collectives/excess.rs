//! What a straggler did more of than the GPU that waited for it.

use super::straggler::{Member, Straggler};
use crate::analysis::mask::Mask;
use crate::model::*;
use crate::units;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_NAMED: usize = 3;
/// What explains less than one part in this many of the wait is not named.
const LEAST_PART: Ns = 10;

worded_enum! {
    Cause { Work = "work", OtherWork = "other work", Idle = "idle" }
}

/// Over all that is selected of the straggler.
#[derive(Clone, Debug, Serialize)]
pub struct Excess {
    pub kind: Cause,
    /// Of a kernel or a copy.
    pub short_name: Option<String>,
    pub extra_ns: Ns,
    pub launches: Option<u64>,
    /// Of the GPU that waited, in as long a recording.
    pub peer_launches: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    ns: Ns,
    count: u64,
}

fn sums<'a>(layer: &'a Layer, mask: &Mask, member: &Member) -> BTreeMap<Cow<'a, str>, Sum> {
    let device = member.party.split.device_in(layer);
    let mut sums = BTreeMap::<_, Sum>::new();
    for tally in mask.tallies(layer).filter(|tally| Some(tally.device) == device) {
        if layer.class_of(tally.variant) != Some(Class::Comm) {
            let sum = sums.entry(layer.short_name(tally.variant)).or_default();
            sum.ns += tally.total_ns;
            sum.count += tally.count;
        }
    }
    sums
}

impl Excess {
    fn unnamed(kind: Cause, extra_ns: Ns) -> Self {
        Self { kind, short_name: None, extra_ns, launches: None, peer_launches: None }
    }

    /// The largest first. `layer` has both GPUs, and `mask` selects what their parties are of.
    pub fn of(layer: &Layer, mask: &Mask, straggler: &Straggler) -> Vec<Self> {
        let Straggler { late, early, .. } = straggler;
        let scaled = |amount: f64| (amount * late.calls as f64 / early.calls as f64).round();
        let more = |own: Ns, peer: Ns| own - scaled(peer as f64) as Ns;
        let least_ns = (straggler.in_all(straggler.wait_ns()) / LEAST_PART).max(1);
        let own = sums(layer, mask, late);
        let peer = sums(layer, mask, early);

        let mut all = Vec::new();
        for (name, sum) in &own {
            let other = peer.get(name).copied().unwrap_or_default();
            all.push(Self {
                kind: Cause::Work,
                short_name: Some(name.to_string()),
                extra_ns: more(sum.ns, other.ns),
                launches: Some(sum.count),
                peer_launches: Some(scaled(other.count as f64) as u64),
            });
        }
        let total = |sums: &BTreeMap<_, Sum>| sums.values().map(|sum| sum.ns).sum();
        let work_ns = more(total(&own), total(&peer));
        // Ranks may run other kernels for the same work, which is no cause unless it takes longer in all.
        all.retain(|excess| excess.extra_ns.min(work_ns) >= least_ns);
        all.sort_by_key(|excess| Reverse(excess.extra_ns));
        all.truncate(MOST_NAMED);
        let named_ns: Ns = all.iter().map(|excess| excess.extra_ns).sum();
        all.push(Self::unnamed(Cause::OtherWork, work_ns - named_ns));
        all.push(Self::unnamed(Cause::Idle, more(late.party.split.idle_ns, early.party.split.idle_ns)));
        all.retain(|excess| excess.extra_ns >= least_ns);
        all.sort_by_key(|excess| Reverse(excess.extra_ns));
        all
    }

    pub fn is_idle_time(&self) -> bool {
        self.kind == Cause::Idle
    }

    pub fn has_more_launches(&self) -> bool {
        self.launches > self.peer_launches
    }

    /// "400 us more in gemm (12 launches against 8)", with each sum divided by `units`.
    pub fn words(&self, units: f64) -> String {
        let time = units::time((self.extra_ns as f64 / units).round() as Ns);
        let mean = |count: Option<u64>| units::mean_count(count.unwrap_or(0) as f64 / units);
        match (&self.short_name, self.kind) {
            (Some(name), _) if self.launches == self.peer_launches => {
                format!("{time} more in {name} (as many launches)")
            }
            (Some(name), _) => {
                let [own, peer] = [self.launches, self.peer_launches].map(mean);
                format!("{time} more in {name} (launches: {own} against {peer})")
            }
            (None, Cause::Idle) => format!("{time} more idle"),
            (None, _) => format!("{time} more spread over many kernels"),
        }
    }
}
