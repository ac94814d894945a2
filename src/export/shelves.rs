//! Stacks intervals on rows so that no two on a row overlap. Nested ones land below their parents.

use crate::model::Ns;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Default)]
pub struct Shelves {
    taken: BinaryHeap<Reverse<(Ns, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Shelves {
    /// The first row that is free at `start`. Intervals must come in order of their start.
    pub fn place(&mut self, start: Ns, end: Ns) -> usize {
        while let Some(Reverse((_, row))) = self.taken.peek().copied().filter(|first| first.0.0 <= start) {
            self.taken.pop();
            self.free.push(Reverse(row));
        }
        let row = self.free.pop().map_or(self.taken.len(), |Reverse(row)| row);
        self.taken.push(Reverse((end, row)));
        row
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_interval_takes_the_first_row_that_has_come_free() {
        let mut shelves = super::Shelves::default();
        let rows =
            [(0, 100), (10, 20), (15, 40), (20, 30), (100, 110)].map(|(from, to)| shelves.place(from, to));
        assert_eq!(rows, [0, 1, 2, 1, 0]);
    }
}
