//! `gaps`: the times in which a device ran nothing, longest first.

use crate::analysis::gaps::{self, Cause, Gap};
use crate::model::*;
use crate::query::code::idle::{IdleLines, IdleRow};
use crate::query::piece::{Gpu, Name, Names, origin_ns};
use crate::query::{Data, Inquiry, Largest, Listing, LongList, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Gaps {
    pub origin_ns: Ns,
    pub idle_ns: Ns,
    /// By line and activity. Empty without stacks.
    pub lines: Listing<IdleRow>,
    pub causes: Vec<CauseRow>,
    pub gaps: LongList<GapRow>,
}

#[derive(Serialize)]
pub struct CauseRow {
    pub cause: Cause,
    pub count: u64,
    pub total_ns: Ns,
    pub share_pct: f64,
}

#[derive(Serialize)]
pub struct GapRow {
    pub duration_ns: Ns,
    pub start_ns: Ns,
    #[serde(flatten)]
    pub gpu: Gpu,
    pub cause: Cause,
    pub step: Option<u32>,
    pub step_kind: Option<Name>,
    pub region: Option<Name>,
    /// The line where the host spent most of it.
    pub source_line: Option<Name>,
    /// The short names of the work on each side.
    pub before: Name,
    pub after: Name,
}

/// The little that a gap's row is made from.
struct Seed {
    start: Ns,
    duration: Ns,
    before: Option<VariantId>,
    after: VariantId,
    lane: LaneId,
    segment: Option<SegmentId>,
    context: ContextId,
    line: Option<LabelId>,
    cause: Cause,
}

impl Seed {
    fn of(gap: &Gap, line: Option<LabelId>) -> Self {
        Self {
            start: gap.start,
            duration: gap.duration(),
            before: gap.before.map(|before| before.variant),
            after: gap.after.variant,
            lane: gap.after.lane,
            segment: gap.after.segment,
            context: gap.context,
            line,
            cause: gap.cause,
        }
    }

    fn row(&self, names: &Names) -> GapRow {
        GapRow {
            duration_ns: self.duration,
            start_ns: self.start,
            gpu: Gpu::of(&names.layer, names.layer.lanes[self.lane].device),
            cause: self.cause,
            step: names.step(self.segment),
            step_kind: names.step_kind(self.segment),
            region: names.region_at(self.context, self.lane, self.start + self.duration / 2),
            source_line: names.label(self.line),
            before: self.before.map_or_else(|| "the start of the step".into(), |id| names.work[id].clone()),
            after: names.work[self.after].clone(),
        }
    }
}

pub fn gaps(inquiry: &Inquiry) -> Result<Gaps> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    inquiry.note_start_of_trace(&data.layer, &data.mask);
    Ok(from_events(inquiry, data))
}

pub fn from_events(inquiry: &Inquiry, Data { layer, mask }: Data) -> Gaps {
    let mut longest = Largest::new(inquiry.limit);
    let mut causes = BTreeMap::new();
    let mut lines = IdleLines::new(&layer);
    gaps::for_each(&layer, &mask, &mut |gap| {
        let row = causes.entry(gap.cause).or_insert(CauseRow {
            cause: gap.cause,
            count: 0,
            total_ns: 0,
            share_pct: 0.0,
        });
        row.count += 1;
        row.total_ns += gap.duration();
        let line = lines.as_mut().and_then(|lines| lines.add(&gap));
        longest.offer(gap.duration(), Seed::of(&gap, line));
    });
    if causes.contains_key(&Cause::Unknown) && layer.info.coverage.with_call == 0 {
        inquiry.warn_partial(Need::HostCalls);
    }
    let mut causes: Vec<CauseRow> = causes.into_values().collect();
    let idle_ns = causes.iter().map(|row| row.total_ns).sum();
    for row in &mut causes {
        row.share_pct = share(row.total_ns, idle_ns);
    }
    causes.sort_by_key(|row| Reverse(row.total_ns));

    let lines = inquiry.list(lines.map(IdleLines::rows).unwrap_or_default());
    inquiry.note_definition_lines(&layer);
    let origin_ns = origin_ns(&layer);
    let names = Names::owning(layer);
    let gaps = LongList::new(longest.listing(|seed| seed), move |seed| seed.row(&names));
    Gaps { origin_ns, idle_ns, lines, causes, gaps }
}
