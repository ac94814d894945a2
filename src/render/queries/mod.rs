//! How the answer to each query looks.

mod code;
mod counters;
mod gaps;
mod kernel;
mod memory;
mod operator;
mod parts;
mod places;
mod plot;
mod ranks;
mod roofline;
mod sql;
mod timeline;
mod totals;
mod waits;
mod what_if;
