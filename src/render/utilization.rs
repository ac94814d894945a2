//! A step's operations and MFU, in a sentence or two.

use crate::query::rates::Utilization;
use crate::units::{flop_rate, flops, percent};

/// Less uncounted time than this changes no figure that is shown.
const LEAST_UNCOUNTED_PCT: f64 = 1.0;

impl Utilization {
    pub fn words(&self) -> Option<String> {
        let uncounted_pct = self.flops_uncounted_pct.filter(|pct| *pct >= LEAST_UNCOUNTED_PCT);
        let at_least = if uncounted_pct.is_some() { "at least " } else { "" };
        let mut words = format!("A step does {at_least}{}", flops(self.flops_per_step?));
        if let (Some(mfu_pct), Some(precision), Some(peak)) =
            (self.mfu_pct, self.mfu_precision, self.peak_tflop_s)
        {
            let peak = if self.has_other_types {
                format!("peaks for {precision} and its other types")
            } else {
                format!("{precision} peak of {}", flop_rate(peak))
            };
            let share = if mfu_pct < 0.1 { "under 0.1%".to_owned() } else { percent(mfu_pct) };
            words += &format!(", at {share} of the card's {peak} (MFU)");
        }
        words += &format!(
            ". The products that are counted take {} of the GPU time",
            percent(self.flops_counted_pct?)
        );
        if let Some(pct) = uncounted_pct {
            words += &format!(", and kernels that may hold more take {}", percent(pct));
        }
        Some(words + ".")
    }

    pub fn assumptions(&self) -> Option<String> {
        let assumed = Vec::from_iter(self.flops_assume.iter().copied());
        (!assumed.is_empty()).then(|| format!("The FLOP count assumes {}.", assumed.join("; ")))
    }
}
