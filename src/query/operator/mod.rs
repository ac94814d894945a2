//! Questions about operators and regions.

pub mod between;
mod cost;
pub mod shapes;
pub mod tree;
