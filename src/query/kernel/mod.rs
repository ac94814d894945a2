//! Questions about one kernel, and about the kernels that are too small.

pub mod callers;
pub mod fuse;
pub mod inspect;
pub mod small;
pub mod spread;
