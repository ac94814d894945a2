//! How the answer to each query looks.

mod totals;
