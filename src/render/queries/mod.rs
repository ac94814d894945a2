//! How the answer to each query looks.

mod counters;
mod gaps;
mod memory;
mod parts;
mod roofline;
mod totals;
