//! The few statistics that steps, queries and the gate share.

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The value at `share` (0 to 1) of sorted values, interpolated between neighbours.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = share * sorted.len().checked_sub(1)? as f64;
    let low = sorted[position.floor() as usize];
    let high = sorted[position.ceil() as usize];
    Some(low + (high - low) * position.fract())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&sorted(values), 0.5)
}

/// Each value comes with its weight.
pub fn weighted_median(mut values: Vec<(f64, f64)>) -> Option<f64> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = values.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let is_past_half = |(_, weight): &(f64, f64)| {
        rest -= weight;
        rest <= 0.0
    };
    values.into_iter().find(is_past_half).map(|(value, _)| value)
}

pub fn median_ns(values: impl IntoIterator<Item = i64>) -> Option<i64> {
    median(values.into_iter().map(|ns| ns as f64)).map(|ns| ns.round() as i64)
}

/// Of an even number of values, the lower middle one. It reorders them.
pub fn lower_median<T: Copy + Ord>(values: &mut [T]) -> Option<T> {
    let last = values.len().checked_sub(1)?;
    Some(*values.select_nth_unstable(last / 2).1)
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample variance, which takes two values.
pub fn variance(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let mean = mean(values)?;
    Some(values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

/// The mean without the highest and the lowest twentieth (from three values on, at least one of each).
pub fn trimmed_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let trim = (values.len() / 20).max(usize::from(values.len() > 2));
    mean(&values[trim..values.len() - trim])
}

/// The heaviest key, and whether it has more than half of the weight.
pub fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, i64)>) -> Option<(K, bool)> {
    let mut sums = std::collections::BTreeMap::<K, i64>::new();
    for (key, ns) in weights {
        *sums.entry(key).or_default() += ns;
    }
    let whole_ns: i64 = sums.values().sum();
    sums.into_iter().max_by_key(|(_, ns)| *ns).map(|(key, ns)| (key, 2 * ns > whole_ns))
}

/// The key that has more than half of the weight, if one has.
pub fn commonest<K: Ord>(weights: impl Iterator<Item = (Option<K>, i64)>) -> Option<K> {
    heaviest(weights).filter(|(_, is_most)| *is_most)?.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_outlier_moves_neither_the_median_nor_the_trimmed_mean() {
        let values = [10.0, 12.0, 900.0, 11.0, 9.0];
        assert_eq!((median(values), trimmed_mean(values)), (Some(11.0), Some(11.0)));
        assert_eq!((median([1.0, 2.0]), median([]), variance(&[1.0, 3.0])), (Some(1.5), None, Some(2.0)));
    }
}
