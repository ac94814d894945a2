//! Steps from the launch sequence, for programs that give no other sign.
//!
//! Some launch happens exactly once per step. Each candidate for it cuts the sequence into pieces,
//! and the candidate whose pieces most often hold the same launches, in any order, gives the period.
//! Only kernels carry weight: loading weights and saving checkpoints repeat too, and can take longer.

use super::candidate::{Candidate, Evidence};
use super::parts::Part;
use super::sequence::{Sequence, operations, symbol};
use crate::model::*;
use crate::stats::median_ns;
use rustc_hash::FxHashMap;

pub const TRUST: f64 = 0.6;
/// Two equal pieces can be chance.
const FEWEST_STEPS: usize = 3;
/// Each anchor costs a pass over its own launches. Real programs have a handful of distinct counts.
const MOST_ANCHORS: usize = 48;
/// Only the rarest anchors can be once in a layer.
const MOST_THINNED: usize = 4;
const MOST_LAYERS: usize = 128;
/// A loop that turns faster than this is a run of launches, not a series of steps.
const SHORTEST_STEP_NS: Ns = 20_000;
/// The share of the kernel time that the steps must hold. At a half, noise would pick one of two equal loops.
const LEAST_SHARE: f64 = 0.6;
/// Regularities this close are a tie, which the shorter period wins.
const TIE: f64 = 0.01;
/// A piece is still the usual one with one more light launch for every so many, such as a metric's now and then.
const CALLS_PER_EXTRA: usize = 10;

/// What a stretch of calls launches, in any order.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Content {
    all: u64,
    /// Without the light launches.
    weighty: u64,
    calls: usize,
}

impl Content {
    fn is_like(self, usual: Self) -> bool {
        let most_calls = usual.calls + usual.calls / CALLS_PER_EXTRA;
        self == usual || self.weighty == usual.weighty && (usual.calls + 1..=most_calls).contains(&self.calls)
    }
}

/// Of all calls before one.
#[derive(Clone, Copy, Default)]
struct Sums {
    all: u64,
    weighty: u64,
    kernel_ns: Ns,
    /// Where that call's first launch is in the sequence.
    position: u32,
}

/// The launch calls of one process. A graph's kernels are one call. There is one sum more than calls,
/// so that a piece's content and kernel time are subtractions.
struct Calls {
    sums: Vec<Sums>,
}

struct Period {
    anchors: Vec<usize>,
    usual: Content,
    /// The share of the kernel time between the anchors that is in usual pieces.
    regularity: f64,
}

impl Calls {
    /// Work without a symbol is passed over.
    fn of(layer: &Layer, sequence: &Sequence, symbols: &Table<VariantId, Option<u64>>) -> Self {
        let mut list = Vec::with_capacity(sequence.len() + 1);
        let mut sums = Sums::default();
        let mut previous: Option<&Work> = None;
        for at in 0..sequence.len() {
            let work = sequence.work(at);
            let Some(symbol) = symbols[work.variant] else { continue };
            if !previous.is_some_and(|previous| previous.shares_call(work)) {
                list.push(Sums { position: at as u32, ..sums });
            }
            previous = Some(work);
            sums.all = sums.all.wrapping_add(symbol);
            if !matches!(sequence.part(at), Part::Light | Part::Helper | Part::Readback) {
                sums.weighty = sums.weighty.wrapping_add(symbol);
            }
            if !layer.activity(work.variant).moves_data() {
                sums.kernel_ns += work.duration;
            }
        }
        list.push(Sums { position: sequence.len() as u32, ..sums });
        Self { sums: list }
    }

    fn len(&self) -> usize {
        self.sums.len() - 1
    }

    fn content(&self, from: usize, to: usize) -> Content {
        Content {
            all: self.sums[to].all.wrapping_sub(self.sums[from].all),
            weighty: self.sums[to].weighty.wrapping_sub(self.sums[from].weighty),
            calls: to - from,
        }
    }

    fn symbol(&self, at: usize) -> u64 {
        self.content(at, at + 1).all
    }

    fn kernel_ns(&self, from: usize, to: usize) -> Ns {
        self.sums[to].kernel_ns - self.sums[from].kernel_ns
    }

    /// The positions of each symbol that repeats; of symbols with the same count, those of the earliest and the latest.
    fn anchors(&self) -> Vec<Vec<usize>> {
        let mut positions: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for at in 0..self.len() {
            positions.entry(self.symbol(at)).or_default().push(at);
        }
        let mut all: Vec<Vec<usize>> =
            positions.into_values().filter(|own| own.len() >= FEWEST_STEPS).collect();
        all.sort_unstable_by_key(|own| (own.len(), own[0]));
        let mut anchors = Vec::new();
        for alike in all.chunk_by_mut(|a, b| a.len() == b.len()) {
            if let [earliest, .., _] = alike {
                anchors.push(std::mem::take(earliest));
            }
            anchors.extend(alike.last_mut().map(std::mem::take));
        }
        anchors.truncate(MOST_ANCHORS);
        let thinned = anchors.iter().take(MOST_THINNED).filter_map(|anchors| self.thinned(anchors));
        anchors.extend(thinned.collect::<Vec<_>>());
        anchors
    }

    /// Where like layers are all that a step has, nothing happens just once in it. Unlike pieces then
    /// take turns, and one anchor in each turn is kept.
    fn thinned(&self, anchors: &[usize]) -> Option<Vec<usize>> {
        let piece = |at: usize| self.content(anchors[at], anchors[at + 1]);
        let pieces = anchors.len() - 1;
        let later = pieces / 2..pieces;
        let repeats_after = |turn: &usize| later.clone().all(|at| piece(at) == piece(at - turn));
        let turn = (1..=MOST_LAYERS.min(pieces / FEWEST_STEPS)).find(repeats_after)?;
        (turn > 1).then(|| anchors.iter().copied().step_by(turn).collect())
    }

    fn period(&self, anchors: Vec<usize>) -> Option<Period> {
        let pieces = || anchors.windows(2).map(|piece| (piece[0], piece[1]));
        let mut counts: FxHashMap<Content, (usize, Ns)> = FxHashMap::default();
        for (from, to) in pieces() {
            let (count, ns) = counts.entry(self.content(from, to)).or_default();
            *count += 1;
            *ns += self.kernel_ns(from, to);
        }
        let (&usual, &(count, _)) = counts.iter().max_by_key(|(content, sums)| (**sums, **content))?;
        let usual_pieces = pieces().filter(|(from, to)| self.content(*from, *to).is_like(usual));
        let usual_ns: Ns = usual_pieces.clone().map(|(from, to)| self.kernel_ns(from, to)).sum();

        // Start-up lies before the first usual piece, and counts neither against an anchor nor for it.
        let (settled, _) = usual_pieces.clone().next()?;
        let last = *anchors.last()?;
        let judged_ns = self.kernel_ns(settled, last);
        let end = (last + usual.calls).min(self.len());
        let covers = |from: usize, all_from: usize| {
            self.kernel_ns(from, end) as f64 > LEAST_SHARE * self.kernel_ns(all_from, self.len()) as f64
        };
        // One launch that is repeated for a while, before many others, is a phase.
        let later_kernels = || (settled..self.len()).filter(|at| self.kernel_ns(*at, at + 1) > 0).count();
        let is_phase = usual.calls == 1 && 2 * (count + 1) <= later_kernels();
        // Where two kinds of piece take turns, one of them is half of all and one more.
        let is_most = 2 * usual_pieces.count() > pieces().filter(|(from, _)| *from >= settled).count() + 1;
        let is_period = count >= FEWEST_STEPS - 1
            && 2 * usual_ns > judged_ns
            && is_most
            && covers(anchors[0], 0)
            && covers(settled, settled)
            && !is_phase;
        is_period.then(|| Period { usual, regularity: usual_ns as f64 / judged_ns as f64, anchors })
    }

    fn best_period(&self) -> Option<Period> {
        let periods: Vec<Period> =
            self.anchors().into_iter().filter_map(|anchors| self.period(anchors)).collect();
        let best = periods.iter().map(|period| period.regularity).fold(0.0, f64::max);
        let good = periods.into_iter().filter(|period| period.regularity >= best - TIE);
        good.min_by_key(|period| (period.usual.calls, period.anchors[0]))
    }

    /// Positions in the sequence.
    fn cuts(&self, Period { anchors, usual, .. }: &Period) -> Option<Vec<usize>> {
        // The anchor may lie anywhere in a step. The last step ends where the sequence stops repeating.
        let last = *anchors.last()?;
        let length = usual.calls;
        let repeats = |at: &usize| *at >= length && self.symbol(*at) == self.symbol(at - length);
        let tail = (last..self.len().min(last + length)).take_while(repeats).count().max(1);
        // An anchor that another follows too soon is the same launch in some other role.
        let whole = anchors.windows(2).filter(|piece| 2 * (piece[1] - piece[0]) >= length);
        let starts = whole.map(|piece| piece[0]).chain([last]).map(|at| at.saturating_sub(length - tail));
        let mut cuts: Vec<usize> = starts.chain([last + tail]).collect();
        // So is one in the set-up, which has less than a step before it.
        if 2 * (cuts[1] - cuts[0]) < length {
            cuts.remove(0);
        }
        let mut cuts: Vec<usize> = cuts.into_iter().map(|at| self.sums[at].position as usize).collect();
        cuts.dedup();
        Some(cuts)
    }
}

/// How long the loop takes to turn, on the host or on the GPU, whichever is slower. One pause changes no median.
fn usual_turn_ns(sequence: &Sequence, cuts: &[usize]) -> Option<Ns> {
    let pace = |time: fn(&Work) -> Ns| {
        let turns = cuts.get(1..)?.windows(2);
        median_ns(turns.map(|turn| time(sequence.work(turn[1] - 1)) - time(sequence.work(turn[0] - 1))))
    };
    pace(|work| work.call).max(pace(Work::end))
}

pub fn propose(evidence: &Evidence) -> Option<Candidate> {
    let layer = evidence.layer;
    // A benchmark's samples repeat, but are no steps of a program.
    if layer.info.source == Source::Bench {
        return None;
    }
    // Shapes and sizes may vary from step to step. So may the kernels, where a library picks them by size.
    let kernels =
        layer.variants.map(|variant| Some(symbol((variant.activity.kernel(), variant.activity.kind()))));
    let mut alphabets = vec![kernels];
    if evidence.parts.has(Part::Product) {
        alphabets.push(operations(layer, evidence.parts));
    }
    let mut least_regularity = 1.0_f64;
    let mut candidate = Candidate::from_cuts(evidence, TRUST, "the launches repeat", |sequence| {
        let mut regularity = 0.0;
        let mut cuts = None;
        for symbols in &alphabets {
            let calls = Calls::of(layer, sequence, symbols);
            if let Some(period) = calls.best_period().filter(|period| period.regularity > regularity + TIE) {
                regularity = period.regularity;
                cuts = calls.cuts(&period);
            }
            if regularity + TIE >= 1.0 {
                break;
            }
        }
        let cuts = cuts?;
        least_regularity = least_regularity.min(regularity);
        (usual_turn_ns(sequence, &cuts)? >= SHORTEST_STEP_NS).then_some(cuts)
    })?;
    candidate.trust *= least_regularity;
    Some(candidate)
}
