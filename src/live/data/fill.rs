//! What a buffer holds before a kernel runs.

use super::{Element, Number, npy, zeroed};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fill {
    /// The bytes of one element.
    Constant(Vec<u8>),
    /// Uniform from `low` up to, but without, `high`.
    Random {
        low: f64,
        high: f64,
        seed: u64,
    },
    File(PathBuf),
}

impl Fill {
    pub fn contents(&self, element: Element, count: usize) -> Result<Vec<u8>> {
        let mut bytes = zeroed(count * element.bytes())?;
        let mut slots = bytes.chunks_exact_mut(element.bytes());
        match self {
            Self::Constant(value) if value.iter().all(|byte| *byte == 0) => {}
            Self::Constant(value) => slots.for_each(|slot| slot.copy_from_slice(value)),
            &Self::Random { low, high, seed } => {
                let mut random = fastrand::Rng::with_seed(seed);
                slots.try_for_each(|slot| {
                    if element.is_real() {
                        element.write(Number::Real(low + (high - low) * random.f64()), slot)
                    } else {
                        element.write(Number::Whole(random.i128(low as i128..high as i128)), slot)
                    }
                })?;
            }
            Self::File(path) => {
                let (header, stored) = npy::read(path)?;
                ensure!(header.count == count, "{} changed while it was in use", path.display());
                if header.element == element {
                    return Ok(stored);
                }
                slots
                    .zip(header.element.values(&stored))
                    .try_for_each(|(slot, value)| element.write(value, slot))
                    .with_context(|| format!("cannot convert {} to {element}", path.display()))?;
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_values_follow_their_seed_and_cover_their_range() {
        let drawn = |seed| Fill::Random { low: -2.0, high: 3.0, seed }.contents(Element::I8, 500).unwrap();
        assert_eq!(drawn(1), drawn(1));
        assert_ne!(drawn(1), drawn(2));
        let seen: std::collections::BTreeSet<i8> = drawn(1).into_iter().map(|byte| byte as i8).collect();
        assert_eq!(Vec::from_iter(seen), [-2, -1, 0, 1, 2]);
    }
}
