//! The checks that a bench can ask for, and how close a value must be.

use crate::live::data::Element;
use crate::model::worded_enum;
use serde::{Deserialize, Serialize};

worded_enum! {
    Check {
        /// Nothing is written just before or after a buffer.
        Overrun = "overrun",
        /// `in` buffers stay as they were.
        Unchanged = "unchanged",
        /// Every element of an `out` buffer is written.
        Written = "written",
        Finite = "finite",
        /// Values lie between the limits that were given.
        Bounds = "bounds",
        Reference = "reference",
        Expect = "expect",
        /// Every run gives the same bits.
        Repeatable = "repeatable",
    }
}

/// A value may be off by `absolute + relative * |expected|`. What is not given follows from the type.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

impl Tolerance {
    /// Two units in the last place for the 16-bit types, which are rounded once from a wider sum, and room for
    /// another order of summation in the wider ones.
    pub fn of(self, element: Element) -> (f64, f64) {
        let (relative, absolute) = match element {
            Element::F16 => (2e-3, 1e-3),
            Element::Bf16 => (1.6e-2, 1e-2),
            Element::F32 => (1e-4, 1e-5),
            Element::F64 => (1e-9, 1e-12),
            _ => (0.0, 0.0),
        };
        (self.relative.unwrap_or(relative), self.absolute.unwrap_or(absolute))
    }
}
