//! The GPU's work. It is by far the longest table, so several threads read it.

use super::LayerReader;
use crate::model::*;
use crate::store::rows;
use crate::threads::joined;
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

/// Threads cost more than they save on fewer rows than this.
const ROWS_PER_THREAD: usize = 20_000;
const OUT_OF_ORDER: &str = "its work is out of order";

/// A list to read work into.
pub(super) fn blanks(count: usize) -> Vec<Work> {
    vec![Work::new(0, 0, VariantId::from_index(0), LaneId::from_index(0), 0); count]
}

impl LayerReader {
    #[inline]
    fn one_work(&self, row: &[Option<i64>], layer: &Layer) -> Option<Work> {
        let &[start, duration, lead, call_ns, thread, correlation, variant, lane, context] = row else {
            return None;
        };
        let time = |ns: Option<Ns>| ns.filter(|ns| rows::is_time(*ns));
        Some(Work {
            start: time(start)?,
            duration: duration.filter(|ns| (0..crate::limits::WORK_NS).contains(ns))?,
            call: time(start?.checked_sub(lead?))?,
            call_ns: call_ns?.try_into().ok()?,
            thread: thread.map_or(Some(None), |thread| layer.threads.id(thread).map(Some))?,
            correlation: correlation?.try_into().ok()?,
            variant: layer.variants.id(variant?)?,
            lane: layer.lanes.id(lane?)?,
            context: if self.reads_derived() {
                layer.derived.contexts.table.id(context?)?
            } else {
                ContextId::ROOT
            },
            segment: None,
        })
    }

    /// Fills `slots` with the work from the position `first` on, all of which must be there.
    fn fill(&self, db: &Connection, layer: &Layer, first: usize, slots: &mut [Work]) -> Result<()> {
        let columns =
            ["start", "duration", "lead", "call_ns", "thread", "correlation", "variant", "lane", "context"];
        let ids = rows::ids(self.id, &(first..first + slots.len()));
        let mut slots = slots.iter_mut();
        let mut segment = None;
        let mut last_start = Ns::MIN;
        crate::sqlite::scan_integers(db, &columns, "work WHERE id >= ?1 AND id < ?2 AND", &ids, |row| {
            let work = self.one_work(row, layer).context("a row of work is not valid")?;
            ensure!(last_start <= work.start, OUT_OF_ORDER);
            last_start = work.start;
            segment = layer.derived.segments.near(segment, layer.lanes[work.lane].pid, work.call);
            *slots.next().context("a row of work stands twice")? = Work { segment, ..work };
            Ok(())
        })?;
        ensure!(slots.next().is_none(), "rows of work are missing");
        Ok(())
    }

    /// Each connection fills its share of the list.
    pub(super) fn work(
        &self,
        connections: &mut [Connection],
        layer: &Layer,
        work: &mut [Work],
    ) -> Result<()> {
        let share = work.len().div_ceil(connections.len()).max(ROWS_PER_THREAD);
        std::thread::scope(|scope| {
            let shares = work.chunks_mut(share).zip(connections).enumerate();
            let threads: Vec<_> = shares
                .map(|(at, (slots, db))| scope.spawn(move || self.fill(db, layer, at * share, slots)))
                .collect();
            threads.into_iter().try_for_each(joined)
        })?;
        let mut seams = (share..work.len()).step_by(share);
        ensure!(seams.all(|at| work[at - 1].start <= work[at].start), OUT_OF_ORDER);
        Backlog::of(layer, work).leave_out(work);
        Ok(())
    }
}
