//! One quantity in each run of a side, and what the spread between runs says about a difference.

use crate::stats::{mean, variance};

/// Student's t by degrees of freedom, for two-sided 95% and 99%. Between rows the fewer degrees apply.
const T: [(f64, [f64; 2]); 12] = [
    (1.0, [12.706, 63.657]),
    (2.0, [4.303, 9.925]),
    (3.0, [3.182, 5.841]),
    (4.0, [2.776, 4.604]),
    (5.0, [2.571, 4.032]),
    (6.0, [2.447, 3.707]),
    (8.0, [2.306, 3.355]),
    (10.0, [2.228, 3.169]),
    (15.0, [2.131, 2.947]),
    (20.0, [2.086, 2.845]),
    (30.0, [2.042, 2.750]),
    (60.0, [2.000, 2.660]),
];

#[derive(Clone, Copy)]
pub enum Confidence {
    Usual = 0,
    /// For host time, which must not fail one build in twenty by chance.
    High = 1,
}

#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn mean(&self) -> f64 {
        mean(&self.0).unwrap_or(0.0)
    }

    pub fn least(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn most(&self) -> f64 {
        self.0.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// Adds `share` of `other`, run by run.
    pub fn add(&mut self, other: &Samples, share: f64) {
        self.0.resize(self.0.len().max(other.0.len()), 0.0);
        self.0.iter_mut().zip(&other.0).for_each(|(sum, value)| *sum += share * value);
    }
}

/// Welch's interval for the mean of `after` less that of `before`. It takes two runs a side.
pub fn interval(before: &Samples, after: &Samples, confidence: Confidence) -> Option<[f64; 2]> {
    let part = |side: &Samples| Some((variance(&side.0)? / side.0.len() as f64, side.0.len() as f64 - 1.0));
    let ((a, a_degrees), (b, b_degrees)) = (part(before)?, part(after)?);
    let degrees = (a + b).powi(2) / (a * a / a_degrees + b * b / b_degrees);
    let (_, t) = T.iter().rfind(|(least, _)| *least <= degrees + 1e-9).unwrap_or(&T[0]);
    let (delta, half) = (after.mean() - before.mean(), t[confidence as usize] * (a + b).sqrt());
    Some([delta - half, delta + half])
}

/// Whether every run of one side lies beyond every run of the other.
pub fn are_apart(before: &Samples, after: &Samples) -> bool {
    after.least() > before.most() || after.most() < before.least()
}

/// Whether a difference is more than the runs' own spread. With one run a side, any is.
pub fn is_beyond_spread(before: &Samples, after: &Samples) -> bool {
    are_apart(before, after)
        || interval(before, after, Confidence::Usual).is_some_and(|[low, high]| low > 0.0 || high < 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_welchs() {
        // Each side has variance 1 over 3 runs: 4 degrees of freedom, and a standard error of sqrt(2/3).
        let [low, high] =
            interval(&Samples(vec![9.0, 10.0, 11.0]), &Samples(vec![14.0, 15.0, 16.0]), Confidence::Usual)
                .unwrap();
        assert!((low - 2.733).abs() < 0.001 && (high - 7.267).abs() < 0.001);
        assert_eq!(interval(&Samples(vec![1.0]), &Samples(vec![2.0, 3.0]), Confidence::Usual), None);
    }
}
