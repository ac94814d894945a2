//! Base units: what a CSV's `Kbyte` or `cycle/nsecond` comes to, and what unit a report's metric has.

/// One side of a quotient as a base unit and a power of ten. Times come as nanoseconds.
fn part(unit: &str) -> (&str, i32) {
    match unit.to_lowercase().as_str() {
        "ns" | "nsecond" => ("ns", 0),
        "us" | "µs" | "μs" | "usecond" => ("ns", 3),
        "ms" | "msecond" => ("ns", 6),
        "s" | "second" => ("ns", 9),
        lower => {
            let scaled = ["byte", "hz"].into_iter().find_map(|base| {
                let prefix = lower.strip_suffix(base)?;
                Some((
                    base,
                    3 * ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)? as i32,
                ))
            });
            scaled.unwrap_or((unit, 0))
        }
    }
}

/// The base unit, and the factor that turns a value into it.
pub fn base(unit: &str) -> (String, f64) {
    let (name, power) = match unit.split_once('/').map(|(above, below)| (part(above), part(below))) {
        None => (part(unit).0.to_owned(), part(unit).1),
        Some((("cycle", _), ("ns", below))) => ("hz".to_owned(), 9 - below),
        Some(((name, above), ("ns", below))) => (format!("{name}/s"), above + 9 - below),
        Some(((name, above), (per, below))) => (format!("{name}/{per}"), above - below),
    };
    (name, 10_f64.powi(power))
}

/// What a counter counts, by the first of these that its name holds.
const COUNTED: [(&str, &str); 18] = [
    ("time_duration", "ns"),
    ("time_active", "ns"),
    ("bytes_per_sector", "byte/sector"),
    ("registers_per_thread", "register/thread"),
    ("launch__shared_mem_per_block", "byte/block"),
    ("launch__shared_mem_config_size", "byte"),
    ("launch__occupancy_limit", "block"),
    ("launch__thread_count", "thread"),
    ("launch__", ""),
    ("device__", ""),
    ("_per_", ""),
    ("bytes", "byte"),
    ("sectors", "sector"),
    ("lts__t_requests", "request"),
    ("__cycles", "cycle"),
    ("inst_executed", "inst"),
    ("inst_issued", "inst"),
    ("__warps_", "warp"),
];

/// A report stores base values without units, so the unit has to follow from the metric's name. Empty if it does not.
pub fn of_metric(name: &str) -> String {
    let counted = COUNTED.iter().find(|(word, _)| name.contains(word)).map_or("", |(_, unit)| unit);
    let suffix = name.rsplit('.').next().unwrap_or_default();
    match counted {
        _ if suffix.starts_with("pct") || name.ends_with("_pct") => "%".to_owned(),
        _ if counted.is_empty() || name.starts_with("derived__") => String::new(),
        "cycle" if suffix == "per_second" => "hz".to_owned(),
        _ if suffix == "per_second" => format!("{counted}/s"),
        "warp" => counted.to_owned(),
        _ if suffix.starts_with("per_cycle") || suffix == "peak_sustained" => format!("{counted}/cycle"),
        _ => counted.to_owned(),
    }
}

/// Whether a metric that is printed in `unit` can only be a whole number, so that a mark in it groups thousands.
pub fn is_whole(name: &str, unit: &str) -> bool {
    const COUNTS: [&str; 10] =
        ["ns", "byte", "byte/block", "cycle", "inst", "thread", "sector", "sectors", "request", "block"];
    let (base, factor) = base(unit);
    let name = name.to_lowercase();
    let is_total =
        [".sum", " size", "_size"].iter().any(|end| name.ends_with(end)) || name.starts_with("device__");
    let is_mean = [".avg", ".ratio", "derived__"].iter().any(|word| name.contains(word));
    factor == 1.0 && if base.is_empty() { is_total } else { COUNTS.contains(&base.as_str()) && !is_mean }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_generation_of_units_comes_to_the_same_base() {
        for (unit, name, factor) in [
            ("msecond", "ns", 1e6),
            ("us", "ns", 1e3),
            ("Ghz", "hz", 1e9),
            ("cycle/nsecond", "hz", 1e9),
            ("Gbyte/second", "byte/s", 1e9),
            ("sector/us", "sector/s", 1e6),
            ("Kbyte/block", "byte/block", 1e3),
            ("%", "%", 1.0),
        ] {
            assert_eq!(base(unit), (name.to_owned(), factor));
        }
    }
}
