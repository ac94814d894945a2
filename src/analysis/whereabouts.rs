//! Where in its code each thread was at any time: from samples, or else from a trace's frames and operators.

use super::nesting::Nesting;
use crate::derive::main_threads;
use crate::model::*;
use std::ops::Range as Span;

/// A stretch that a thread spent in one context.
#[derive(Clone, Copy)]
pub struct Stay {
    pub start: Ns,
    pub end: Ns,
    pub context: ContextId,
    /// `None` where the source does not say.
    pub is_running: Option<bool>,
}

enum Known<'a> {
    /// In order of time, and without overlap.
    Samples(Table<ThreadId, Vec<Stay>>),
    Ranges(Table<ThreadId, Nesting<'a>>),
}

pub struct Whereabouts<'a> {
    known: Known<'a>,
    main: Table<ThreadId, ThreadId>,
}

/// A thread without a stack is an idle helper, such as autograd's, unless it is its process's main thread.
fn from_samples(layer: &Layer, main: &Table<ThreadId, ThreadId>) -> Table<ThreadId, Vec<Stay>> {
    let mut stays = layer.threads.map(|_| Vec::<Stay>::new());
    for &HostSample { start, end, thread, site, is_running, context } in &layer.events.samples {
        let start = stays[thread].last().map_or(start, |last| last.end.max(start));
        if start < end && (site.is_some() || main[thread] == thread) {
            stays[thread].push(Stay { start, end, context, is_running: Some(is_running) });
        }
    }
    stays
}

fn visit_samples(stays: &[Stay], span: Span<Ns>, visit: &mut dyn FnMut(Stay)) {
    let first = stays.partition_point(|stay| stay.end <= span.start);
    for stay in stays[first..].iter().take_while(|stay| stay.start < span.end) {
        visit(Stay { start: stay.start.max(span.start), end: stay.end.min(span.end), ..*stay });
    }
}

/// Each moment goes to the innermost range that is open.
fn visit_ranges(nesting: &Nesting, span: Span<Ns>, visit: &mut dyn FnMut(Stay)) {
    let mut start = span.start;
    while start < span.end {
        let search = nesting.search(start);
        let mut end = nesting.next_start(search).map_or(span.end, |next| next.min(span.end));
        if let Some(range) = nesting.around(search).next() {
            end = end.min(range.end);
            visit(Stay { start, end, context: range.context, is_running: None });
        }
        start = end;
    }
}

impl<'a> Whereabouts<'a> {
    pub fn new(layer: &'a Layer) -> Self {
        let main = main_threads(layer);
        let known = if layer.events.samples.is_empty() {
            Known::Ranges(Nesting::by_thread(layer, |kind| kind != RangeKind::Region))
        } else {
            Known::Samples(from_samples(layer, &main))
        };
        Self { known, main }
    }

    fn visit_own(&self, thread: ThreadId, span: Span<Ns>, visit: &mut dyn FnMut(Stay)) {
        match &self.known {
            _ if span.is_empty() => {}
            Known::Samples(stays) => visit_samples(&stays[thread], span, visit),
            Known::Ranges(nestings) => visit_ranges(&nestings[thread], span, visit),
        }
    }

    /// Visits the stays of `thread` within `span`. Where it has none, it waits for its process's main thread.
    pub fn during(&self, thread: ThreadId, span: Span<Ns>, visit: &mut dyn FnMut(Stay)) {
        let main = self.main[thread];
        if main == thread {
            return self.visit_own(thread, span, visit);
        }
        let mut time = span.start;
        self.visit_own(thread, span.clone(), &mut |stay| {
            self.visit_own(main, time..stay.start, visit);
            visit(stay);
            time = stay.end;
        });
        self.visit_own(main, time..span.end, visit);
    }

    pub fn at(&self, thread: ThreadId, time: Ns) -> Option<ContextId> {
        let mut context = None;
        self.during(thread, time..time + 1, &mut |stay| context = Some(stay.context));
        context
    }
}
