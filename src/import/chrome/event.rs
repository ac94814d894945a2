//! One trace event, as slices of the file's own text, and how to read values out of such slices.

use crate::model::Ns;
use std::borrow::Cow;

/// A string is given without its quotes and with its escapes. What is absent is empty.
#[derive(Default)]
pub struct Event<'a> {
    pub ph: &'a [u8],
    pub cat: &'a [u8],
    pub name: &'a [u8],
    pub pid: &'a [u8],
    pub tid: &'a [u8],
    pub ts: &'a [u8],
    pub dur: &'a [u8],
    pub args: Args<'a>,
}

/// The arguments that some dialect reads.
#[derive(Default)]
pub struct Args<'a> {
    pub correlation: &'a [u8],
    /// Whether the correlation id is under Kineto's key.
    pub is_kineto: bool,
    pub device: &'a [u8],
    pub stream: &'a [u8],
    pub grid: &'a [u8],
    pub block: &'a [u8],
    pub registers: &'a [u8],
    pub shared: &'a [u8],
    pub bytes: &'a [u8],
    pub shapes: &'a [u8],
    pub types: &'a [u8],
    pub values: &'a [u8],
    pub python_stack: &'a [u8],
    pub sequence: &'a [u8],
    pub forward_thread: &'a [u8],
    pub device_type: &'a [u8],
    pub address: &'a [u8],
    pub total_allocated: &'a [u8],
    pub total_reserved: &'a [u8],
    pub call_stack: &'a [u8],
    pub name: &'a [u8],
    pub hlo_op: &'a [u8],
    pub tf_op: &'a [u8],
    pub step_num: &'a [u8],
    /// JAX's `kernel_details`, `memcpy_details` or `memset_details`.
    pub details_key: &'a [u8],
    pub details: &'a [u8],
    pub collective: CollectiveArgs<'a>,
    pub rank_header: &'a [u8],
}

#[derive(Default)]
pub struct CollectiveArgs<'a> {
    pub operation: &'a [u8],
    pub elements_in: &'a [u8],
    pub elements_out: &'a [u8],
    pub dtype: &'a [u8],
    pub group_name: &'a [u8],
    pub group_description: &'a [u8],
    pub group_ranks: &'a [u8],
    pub group_size: &'a [u8],
}

impl<'a> Event<'a> {
    #[inline]
    pub fn set(&mut self, key: &[u8], value: &'a [u8]) {
        match key {
            b"ph" => self.ph = value,
            b"cat" => self.cat = value,
            b"name" => self.name = value,
            b"pid" => self.pid = value,
            b"tid" => self.tid = value,
            b"ts" => self.ts = value,
            b"dur" => self.dur = value,
            _ => {}
        }
    }

    /// The start and the duration. The duration is negative, and so invalid, where either is unreadable.
    pub fn interval(&self) -> (Ns, Ns) {
        nanoseconds(self.ts).zip(nanoseconds(self.dur)).unwrap_or((0, -1))
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub fn set(&mut self, key: &'a [u8], value: &'a [u8]) {
        match key {
            b"correlation" | b"correlation_id" => {
                self.correlation = value;
                self.is_kineto = key == b"correlation";
            }
            b"device" | b"Device Id" | b"device_id" => self.device = value,
            b"stream" => self.stream = value,
            b"grid" => self.grid = value,
            b"block" => self.block = value,
            b"registers per thread" => self.registers = value,
            b"shared memory" => self.shared = value,
            b"bytes" | b"Bytes" => self.bytes = value,
            b"Input Dims" | b"Input dims" => self.shapes = value,
            b"Input type" => self.types = value,
            b"Concrete Inputs" => self.values = value,
            b"Call stack" => self.python_stack = value,
            b"Sequence number" => self.sequence = value,
            b"Fwd thread id" => self.forward_thread = value,
            b"Device Type" => self.device_type = value,
            b"Addr" => self.address = value,
            b"Total Allocated" => self.total_allocated = value,
            b"Total Reserved" => self.total_reserved = value,
            b"call_stack" => self.call_stack = value,
            b"name" => self.name = value,
            b"Collective name" => self.collective.operation = value,
            b"In msg nelems" => self.collective.elements_in = value,
            b"Out msg nelems" => self.collective.elements_out = value,
            b"dtype" => self.collective.dtype = value,
            b"Process Group Name" => self.collective.group_name = value,
            b"Process Group Description" => self.collective.group_description = value,
            b"Process Group Ranks" => self.collective.group_ranks = value,
            b"rank header" => self.rank_header = value,
            b"Group size" => self.collective.group_size = value,
            b"hlo_op" => self.hlo_op = value,
            b"tf_op" => self.tf_op = value,
            b"step_num" => self.step_num = value,
            b"kernel_details" | b"memcpy_details" | b"memset_details" => {
                self.details_key = key;
                self.details = value;
            }
            _ => {}
        }
    }

    pub fn correlation(&self) -> u32 {
        integer::<i64>(self.correlation).unwrap_or(0) as u32
    }
}

/// Appends decimal digits to `value`.
fn with_digits(value: i64, digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(value, |value, digit| {
        digit.is_ascii_digit().then_some(())?;
        value.checked_mul(10)?.checked_add(i64::from(digit - b'0'))
    })
}

pub fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let value = match text.strip_suffix(b".0").unwrap_or(text) {
        [] => return None,
        [b'-', digits @ ..] => -with_digits(0, digits)?,
        digits => with_digits(0, digits)?,
    };
    value.try_into().ok()
}

/// Decimal microseconds, rounded to nanoseconds without passing through a float.
pub fn nanoseconds(text: &[u8]) -> Option<Ns> {
    // Nearly every time has just three decimals.
    if let [whole @ .., b'.', a, b, c] = text
        && let Some(ns) = with_digits(0, whole).and_then(|whole| with_digits(whole, &[*a, *b, *c]))
    {
        return Some(ns);
    }
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let split = |text: &'_ [u8], marks: &[u8]| text.iter().position(|byte| marks.contains(byte));
    let (mantissa, exponent) = match split(text, b"eE") {
        Some(at) => (&text[..at], std::str::from_utf8(&text[at + 1..]).ok()?.parse::<i8>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) =
        split(mantissa, b".").map_or((mantissa, &[][..]), |at| (&mantissa[..at], &mantissa[at + 1..]));
    if mantissa.is_empty() || !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let mut digits = whole.iter().chain(fraction).chain(std::iter::repeat(&b'0'));
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + 3) else { return Some(0) };
    let value = digits.by_ref().take(kept).try_fold(0, |value, digit| with_digits(value, &[*digit]))?;
    value.checked_add(i64::from(digits.next() >= Some(&b'5'))).map(|value| sign * value)
}

/// A process or thread id. One written as text (`"stream 7"`) is its number, or else a hash of the text.
pub fn track(text: &[u8]) -> i64 {
    integer(text).or_else(|| integer(text.rsplit(|byte| *byte == b' ').next()?)).unwrap_or_else(|| {
        text.iter().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(u32::from(*byte))).into()
    })
}

/// `[64, 1, 1]` or `64,1,1`.
pub fn sides(text: &[u8]) -> Option<[u32; 3]> {
    let mut numbers = text.split(|byte| !byte.is_ascii_digit()).filter(|part| !part.is_empty()).map(integer);
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

/// A string's content. One whose backslashes are no valid escapes was written raw, and stays as it is.
pub fn unescaped(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', text).is_none() {
        return text.into();
    }
    let decoded = serde_json::from_slice::<String>(&[b"\"", text, b"\""].concat());
    decoded.map_or(text.into(), |decoded| decoded.into_bytes().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_beyond_a_float_keep_every_nanosecond() {
        assert_eq!(nanoseconds(b"1712195495505582.988"), Some(1_712_195_495_505_582_988));
    }

    #[test]
    fn times_round_to_the_nearest_nanosecond_in_any_notation() {
        let read = ["2", "0.0005", "0.00049", "1.5e3", "25E-4", "1e-9", "-1.5"]
            .map(|text| nanoseconds(text.as_bytes()));
        assert_eq!(read, [2000, 1, 0, 1_500_000, 3, 0, -1500].map(Some));
        assert_eq!(["", "N/A", "inf", "1e30", "1.2.3"].map(|text| nanoseconds(text.as_bytes())), [None; 5]);
    }
}
