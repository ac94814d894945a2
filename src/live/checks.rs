//! Whether what a kernel left in a buffer is right. Each check works on bytes, and gives the first wrong element.

use super::data::{Element, Number};
use super::spec::{Buffer, Check, Tolerance};
use crate::units::count;
use serde::{Deserialize, Serialize};

/// The first element that fails a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wrong {
    pub check: Check,
    pub buffer: String,
    /// Negative, or past the end, for an overrun.
    pub index: i64,
    pub wrong_elements: u64,
    /// Values are text, since JSON has no NaN.
    pub found: Option<String>,
    pub expected: Option<String>,
    pub message: String,
}

pub type Verdict = Result<(), Box<Wrong>>;

/// What one run left in a buffer.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub buffer: &'a Buffer,
    pub bytes: &'a [u8],
}

impl Contents<'_> {
    fn elements<'b>(&self, bytes: &'b [u8]) -> impl Iterator<Item = &'b [u8]> + use<'b> {
        bytes.chunks_exact(self.buffer.element.bytes())
    }

    /// Fails at the first true of `is_wrong`. `expected` gives what should be there, and `complaint` words that.
    fn first(
        &self,
        check: Check,
        mut is_wrong: impl Iterator<Item = bool>,
        expected: impl Fn(usize) -> Option<Number>,
        complaint: impl Fn(&str, &str) -> String,
    ) -> Verdict {
        let Some(index) = is_wrong.position(|is_wrong| is_wrong) else { return Ok(()) };
        let wrong_elements = 1 + is_wrong.filter(|is_wrong| *is_wrong).count() as u64;
        let found = match check {
            Check::Written => None,
            _ => value_at(self.buffer.element, self.bytes, index),
        };
        let [found, expected] = [found, expected(index)].map(|value| value.map(|value| value.to_string()));
        let message = format!(
            "{}[{index}] {} ({} of {} elements)",
            self.buffer.name,
            complaint(found.as_deref().unwrap_or_default(), expected.as_deref().unwrap_or_default()),
            count(wrong_elements),
            count(self.buffer.count as u64)
        );
        let buffer = self.buffer.name.clone();
        Err(Wrong { check, buffer, index: index as i64, wrong_elements, found, expected, message }.into())
    }

    fn identical(&self, check: Check, other: &[u8], complaint: impl Fn(&str, &str) -> String) -> Verdict {
        if self.bytes == other {
            return Ok(());
        }
        let differs = self.elements(self.bytes).zip(self.elements(other)).map(|(a, b)| a != b);
        self.first(check, differs, |at| value_at(self.buffer.element, other, at), complaint)
    }

    pub fn unchanged(&self, initial: &[u8]) -> Verdict {
        self.identical(Check::Unchanged, initial, |now, was| {
            format!("is an input, but changed from {was} to {now}")
        })
    }

    pub fn repeats(&self, earlier: &[u8]) -> Verdict {
        self.identical(Check::Repeatable, earlier, |now, was| {
            format!("is {was} in one run and {now} in another")
        })
    }

    /// This run and `other` began with the buffer full of different bytes. An element that still has them in
    /// both was not written, whatever values the kernel computes.
    pub fn written(&self, other: &[u8], [poison, other_poison]: [u8; 2]) -> Verdict {
        if self.bytes == other {
            return Ok(());
        }
        let is_all = |element: &[u8], poison| element.iter().all(|byte| *byte == poison);
        let pairs = self.elements(self.bytes).zip(self.elements(other));
        let untouched = pairs.map(|(a, b)| is_all(a, poison) && is_all(b, other_poison));
        self.first(Check::Written, untouched, |_| None, |_, _| "was never written".to_owned())
    }

    pub fn finite(&self) -> Verdict {
        if !self.buffer.element.is_real() {
            return Ok(());
        }
        let is_wrong = self.buffer.element.values(self.bytes).map(|value| !value.real().is_finite());
        self.first(Check::Finite, is_wrong, |_| None, |found, _| format!("is {found}"))
    }

    pub fn within(&self, (low, high): (f64, f64)) -> Verdict {
        let is_wrong =
            self.buffer.element.values(self.bytes).map(|value| !(low..=high).contains(&value.real()));
        self.first(
            Check::Bounds,
            is_wrong,
            |_| None,
            |found, _| format!("is {found}, outside {low:?} to {high:?}"),
        )
    }

    /// `expected` has as many elements, of the type `element`.
    pub fn matches(&self, check: Check, element: Element, expected: &[u8], tolerance: Tolerance) -> Verdict {
        if element == self.buffer.element && self.bytes == expected {
            return Ok(());
        }
        let (relative, absolute) = tolerance.of(self.buffer.element);
        let is_close = |found: Number, wanted: Number| {
            let a = found.real();
            let b = wanted.real();
            let error = match (found, wanted) {
                (Number::Whole(found), Number::Whole(wanted)) => found.abs_diff(wanted) as f64,
                _ if !b.is_finite() => return a == b || (a.is_nan() && b.is_nan()),
                _ => (a - b).abs(),
            };
            error <= absolute + relative * b.abs()
        };
        let pairs = self.buffer.element.values(self.bytes).zip(element.values(expected));
        let source = if check == Check::Reference { "the reference gives" } else { "the file has" };
        self.first(
            check,
            pairs.map(|(found, wanted)| !is_close(found, wanted)),
            |at| value_at(element, expected, at),
            |found, wanted| {
                format!("is {found}, but {source} {wanted}, with rtol {relative:?} and atol {absolute:?}")
            },
        )
    }
}

fn value_at(element: Element, bytes: &[u8], index: usize) -> Option<Number> {
    bytes.chunks_exact(element.bytes()).nth(index).map(|bytes| element.read(bytes))
}

/// `before` and `after` are the bytes on either side of a buffer, which were all `pattern`.
pub fn no_overrun(buffer: &Buffer, before: &[u8], after: &[u8], pattern: u8) -> Verdict {
    let size = buffer.element.bytes();
    let past_end = after.chunks(size).zip(buffer.count as i64..);
    let before_start = before.rchunks(size).zip((i64::MIN..0).rev());
    let mut touched =
        past_end.chain(before_start).filter(|(bytes, _)| bytes.iter().any(|byte| *byte != pattern));
    let Some((_, index)) = touched.next() else { return Ok(()) };
    let message =
        format!("{}[{index}] was written, outside its {} elements", buffer.name, count(buffer.count as u64));
    let buffer = buffer.name.clone();
    let wrong_elements = 1 + touched.count() as u64;
    Err(Wrong { check: Check::Overrun, buffer, index, wrong_elements, found: None, expected: None, message }
        .into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live::spec::Role;

    fn buffer(element: Element) -> Buffer {
        Buffer { name: "y".to_owned(), role: Role::Out, pinned: false, element, count: 3, fill: None }
    }

    fn bytes(element: Element, values: [f64; 3]) -> Vec<u8> {
        values.iter().flat_map(|value| element.encode(Number::Real(*value)).unwrap()).collect()
    }

    fn compared(element: Element, found: [f64; 3], wanted: [f64; 3], tolerance: Tolerance) -> Verdict {
        let contents = Contents { buffer: &buffer(element), bytes: &bytes(element, found) };
        contents.matches(Check::Expect, Element::F64, &bytes(Element::F64, wanted), tolerance)
    }

    #[test]
    fn the_first_element_outside_the_tolerance_is_reported() {
        let found = [1.00001, 2.5, 4.0];
        let wanted = [1.0, 2.0, 3.0];
        let wrong = compared(Element::F32, found, wanted, Tolerance::default()).unwrap_err();
        assert_eq!((wrong.index, wrong.wrong_elements), (1, 2));
        assert!(wrong.message.starts_with("y[1] is 2.5, but the file has 2.0"), "{}", wrong.message);
        assert_eq!(
            compared(Element::F32, found, wanted, Tolerance { relative: Some(0.34), absolute: None }),
            Ok(())
        );
    }

    #[test]
    fn rounding_to_a_narrow_type_passes_and_nan_or_infinity_matches_no_number() {
        let values = [0.1, 333.3, -7.77];
        assert_eq!(compared(Element::Bf16, values, values, Tolerance::default()), Ok(()));
        let loose = Tolerance { relative: Some(1.0), absolute: Some(1e30) };
        assert_eq!(compared(Element::F32, [0.1, f64::NAN, 0.0], values, loose).unwrap_err().index, 1);
        assert_eq!(compared(Element::F32, values, [0.1, 0.0, f64::INFINITY], loose).unwrap_err().index, 2);
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let [found, wanted] = [1_i64 << 60, (1 << 60) + 1].map(|value| value.to_le_bytes().repeat(3));
        let contents = Contents { buffer: &buffer(Element::I64), bytes: &found };
        assert!(contents.matches(Check::Reference, Element::I64, &wanted, Tolerance::default()).is_err());
    }

    #[test]
    fn an_element_is_unwritten_only_if_it_keeps_both_poisons() {
        let contents = Contents { buffer: &buffer(Element::U8), bytes: &[0xff, 0xa5, 0xff] };
        assert_eq!(contents.written(&[0xff, 0xa5, 0xff], [0xff, 0xa5]), Ok(()));
        assert_eq!(contents.written(&[0xff, 0xa5, 0xa5], [0xff, 0xa5]).unwrap_err().index, 2);
    }

    #[test]
    fn invariants_name_their_first_offender() {
        let contents =
            Contents { buffer: &buffer(Element::F16), bytes: &bytes(Element::F16, [0.0, 2.0, 1e9]) };
        assert_eq!(contents.finite().unwrap_err().message, "y[2] is inf (1 of 3 elements)");
        assert_eq!(contents.within((0.0, 1.0)).unwrap_err().index, 1);
        assert_eq!(contents.unchanged(contents.bytes), Ok(()));
        assert_eq!(contents.repeats(&bytes(Element::F16, [-0.0, 2.0, 1e9])).unwrap_err().index, 0);
    }

    #[test]
    fn an_overrun_is_placed_relative_to_the_buffer() {
        let index =
            |before, after| no_overrun(&buffer(Element::I16), before, after, 7).map_err(|wrong| wrong.index);
        assert_eq!(index(&[7; 4], &[7; 4]), Ok(()));
        assert_eq!(index(&[7; 4], &[7, 7, 7, 0]), Err(4));
        assert_eq!(index(&[7, 7, 0, 7], &[7; 4]), Err(-1));
    }
}
