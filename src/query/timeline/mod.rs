//! Questions about when work ran, and what it waited for.

pub mod gaps;
