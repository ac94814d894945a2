//! What each thing in a recording waited for. The replay runs this forwards, and the critical path walks it back.
//!
//! It keeps only the order and the dependencies, in 12 bytes a launch. Times are read from the layer when they are needed.

use super::host::{self, Node, Process};
use super::launches::Launches;
use super::streams::{self, After, Link};
use crate::model::*;
use crate::threads::beside;

pub struct Graph<'a> {
    layer: &'a Layer,
    launches: Launches<'a>,
    pub processes: Vec<Process>,
    /// For each piece of work.
    after: Vec<After>,
}

impl<'a> Graph<'a> {
    /// Of the first `count` pieces of work. One that starts more than `late_ns` after it was ready has waited for
    /// another stream.
    pub fn of(layer: &'a Layer, count: usize, late_ns: Ns) -> Self {
        let launches = Launches::of(layer, count);
        let order = launches.order();
        let (after, processes) = beside(
            || streams::dependencies(layer, &launches, &order, late_ns),
            || host::processes(layer, &launches, &order),
        );
        Self { layer, launches, processes, after }
    }

    pub fn work(&self) -> &'a [Work] {
        self.launches.work
    }

    /// In order of time. The first is a launch.
    pub fn nodes(&self, process: &Process) -> impl Iterator<Item = Node> {
        process.nodes(&self.launches)
    }

    /// A link leads only to work that has an earlier node.
    #[inline]
    pub fn link(&self, at: usize) -> Link {
        Link::of(self.layer, &self.work()[at], self.launches.time(at as u32), self.after[at])
    }
}
