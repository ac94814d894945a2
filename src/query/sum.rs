//! How many of something there are, and how long they take together.

use crate::model::Ns;

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub count: u64,
    pub ns: Ns,
}

impl Sum {
    pub fn add(&mut self, count: u64, ns: Ns) {
        self.count += count;
        self.ns += ns;
    }
}
