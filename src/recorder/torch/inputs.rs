//! Reads the sizes, types and values of an operator's inputs, into the numbers that `format::input` describes.

use super::Record;
use super::probe::{ELEMENT_TYPE, INLINE_RANK, Layout, TAG, VALUE_BYTES};
use crate::format::input;
use crate::peek::{Direct, Guarded, Peek};

/// Of a longer list of tensors, as of an optimizer's, no sizes are kept. PyTorch's profiler has the same bound.
const MOST_LISTED: usize = 30;
/// A compiled graph takes every parameter as an input.
const MOST_INPUTS: usize = 64;
const MOST_RANK: usize = 64;
/// A stride or a padding has a number for each of up to three axes.
const MOST_VALUES: usize = 3;

/// Whether an operator's cost depends on its integers and flags. Those of others, such as the bounds of a slice, may
/// change in every step, and a site that never repeats cannot be recalled.
fn needs_values(name: &[u8]) -> bool {
    let has = |word: &[u8]| name.windows(word.len()).any(|part| part == word);
    name.starts_with(b"aten::") && (has(b"conv") || has(b"attention"))
}

pub struct Inputs {
    layout: &'static Layout,
    record: Record,
    memory: Direct,
    with_values: bool,
}

impl Inputs {
    /// # Safety
    /// The result must be used within the start callback of `record`, which must have asked for inputs.
    pub unsafe fn of(layout: &'static Layout, record: Record) -> Self {
        // SAFETY: the inputs keep their tensors and lists alive, and only what the probe has checked is followed.
        Self { layout, record, memory: unsafe { Direct::new() }, with_values: false }
    }

    /// The tags of doubles, complex numbers, integers and their symbolic kinds are neighbours.
    fn is_scalar(&self, tag: i32) -> bool {
        (-2..=4).contains(&(tag - self.layout.int_tag)) || Some(tag) == self.layout.flag_tag
    }

    fn scalar(&mut self, value: usize, out: &mut Vec<u64>) -> Option<()> {
        let tag = self.memory.int(value + TAG)?;
        if self.with_values && tag == self.layout.int_tag {
            out.extend([input::INTEGER, self.memory.word(value)? as u64]);
        } else if self.with_values && Some(tag) == self.layout.flag_tag {
            out.extend([input::FLAG, u8::from_ne_bytes(self.memory.bytes(value)?).into()]);
        } else {
            out.push(input::SCALAR);
        }
        Some(())
    }

    fn tensor(&mut self, value: usize, out: &mut Vec<u64>) -> Option<()> {
        let at = self.memory.word(value)? + self.layout.rank;
        let rank = self.memory.word(at)?.min(MOST_RANK);
        let element_type = u16::from_ne_bytes(self.memory.bytes(at + ELEMENT_TYPE)?);
        out.extend([input::TENSOR, element_type.into(), rank as u64]);
        if rank <= INLINE_RANK {
            for dimension in 1..=rank {
                out.push(self.memory.word(at + 8 * dimension)? as u64);
            }
        } else {
            // The probe has not followed this pointer.
            let sizes = self.memory.word(at + 8)?;
            let mut memory = Guarded::default();
            for dimension in 0..rank {
                out.push(memory.word(sizes.wrapping_add(8 * dimension))? as u64);
            }
        }
        Some(())
    }

    fn list(&mut self, value: usize, out: &mut Vec<u64>) -> Option<()> {
        let at = self.memory.word(value)? + self.layout.list_values;
        let values = (self.memory.word(at)?..self.memory.word(at + 8)?).step_by(VALUE_BYTES);
        let first_tag = values.clone().next().and_then(|first| self.memory.int(first + TAG));
        let has_scalars = first_tag.is_none_or(|tag| self.is_scalar(tag));
        if has_scalars && self.with_values && values.len() <= MOST_VALUES {
            out.extend([input::VALUE_LIST, values.len() as u64]);
            for value in values {
                self.scalar(value, out)?;
            }
        } else if has_scalars {
            out.push(input::SCALAR_LIST);
        } else if first_tag != Some(self.layout.tensor_tag) {
            out.push(input::OTHER);
        } else if values.len() > MOST_LISTED {
            out.extend([input::TENSOR_LIST, 0]);
        } else {
            out.extend([input::TENSOR_LIST, values.len() as u64]);
            for value in values {
                if self.memory.int(value + TAG)? == self.layout.tensor_tag {
                    self.tensor(value, out)?
                } else {
                    out.push(input::OTHER)
                }
            }
        }
        Some(())
    }

    pub fn append_to(mut self, operator: &[u8], out: &mut Vec<u64>) -> Option<()> {
        self.with_values = needs_values(operator);
        let values = self.memory.word(self.record + self.layout.inputs)?;
        let count = self.memory.word(self.record + self.layout.inputs + 8)?;
        for value in (values..).step_by(VALUE_BYTES).take(count.min(MOST_INPUTS)) {
            match self.memory.int(value + TAG)? {
                tag if tag == self.layout.tensor_tag => self.tensor(value, out)?,
                tag if tag == self.layout.list_tag => self.list(value, out)?,
                tag if self.is_scalar(tag) => self.scalar(value, out)?,
                _ => out.push(input::OTHER),
            }
        }
        Some(())
    }
}
