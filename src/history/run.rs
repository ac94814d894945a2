//! One session or summary, boiled down to where it came from and how long it took. Its figures are
//! those of its slowest rank, and the median of its repeats. A kernel that this rank lacks comes from another.

use super::kernels::{Kernels, Metric};
use crate::analysis::profile::Profile;
use crate::model::{KernelId, Ns, Source, worded_enum};
use crate::stats::median_ns;
use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

worded_enum! {
    Outcome { Ok = "ok", Failed = "failed" }
}

#[derive(Serialize)]
pub struct Run {
    pub name: String,
    pub status: Outcome,
    /// Its `machine` tag, else the host that recorded it, else its GPU.
    pub machine: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub created: Option<String>,
    /// Steady steps, over all repeats. Without any, the times are of the whole run.
    pub steps: u64,
    pub step_region: Option<String>,
    /// The time that was asked for: `gpu_ns`, or one kernel's.
    pub value_ns: Option<Ns>,
    pub gpu_ns: Ns,
    pub wall_ns: Option<Ns>,
    pub tags: BTreeMap<String, String>,
    pub host: Option<String>,
    pub gpu: Option<String>,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub source: Source,
    pub target: Option<String>,
    pub subject: Option<String>,
    pub exit_status: Option<i32>,
    pub path: String,
    /// `created` in Unix time, for ordering.
    pub created_ms: i64,
    /// What was run, where it was recorded and not imported.
    #[serde(skip)]
    pub command: Option<String>,
    #[serde(skip)]
    pub commit_ms: Option<i64>,
    #[serde(skip)]
    pub is_incomplete: bool,
    #[serde(skip)]
    pub kernels: BTreeMap<KernelId, Ns>,
}

fn gpu_ns(profile: &Profile, per_step: bool) -> Ns {
    match profile.steps() {
        Some(steps) if per_step => steps.gpu_ns,
        _ => profile.times(false).map(|(_, ns)| ns).sum::<f64>().round() as Ns,
    }
}

fn slowest(ranks: &[Profile], per_step: bool) -> Option<&Profile> {
    ranks.iter().max_by_key(|rank| gpu_ns(rank, per_step))
}

/// Each kernel's time on the slowest rank, or else on the first that runs it.
fn kernel_times(ranks: &[Profile], per_step: bool, kernels: &mut Kernels) -> Option<BTreeMap<KernelId, Ns>> {
    let mut times = BTreeMap::new();
    for rank in std::iter::once(slowest(ranks, per_step)?).chain(ranks) {
        let mut own: BTreeMap<KernelId, f64> = BTreeMap::new();
        for (row, ns) in rank.times(per_step) {
            *own.entry(kernels.id(row)).or_default() += ns;
        }
        for (id, ns) in own {
            let known = times.entry(id).or_insert(0);
            if *known == 0 {
                *known = ns.round() as Ns;
            }
        }
    }
    Some(times)
}

/// The median length of a step, or that of the run.
fn wall_ns(profile: &Profile, per_step: bool) -> Option<Ns> {
    let hosts = profile.costs(per_step).iter().filter_map(|costs| costs.host.as_ref());
    median_ns(hosts.flat_map(|host| host.wall_ns.values()).map(|ns| ns as Ns))
}

impl Run {
    /// What runs can be grouped by, besides their tags. A tag of the same name wins.
    pub const KEYS: [&str; 7] = ["machine", "host", "gpu", "driver", "cuda", "commit", "target"];

    /// `repeats` holds a profile for each rank of each repeat.
    pub fn new(
        name: &str,
        path: &Path,
        meta: &BTreeMap<String, String>,
        repeats: &[Vec<Profile>],
        kernels: &mut Kernels,
    ) -> Result<Self> {
        let per_step = repeats.iter().flatten().all(|profile| profile.steps().is_some());
        let profiles: Vec<&Profile> = repeats.iter().filter_map(|ranks| slowest(ranks, per_step)).collect();
        let first = profiles.first().context("it holds no run")?;
        let times: Vec<_> =
            repeats.iter().filter_map(|ranks| kernel_times(ranks, per_step, kernels)).collect();
        let ids: BTreeSet<KernelId> = times.iter().flat_map(BTreeMap::keys).copied().collect();
        let median = |id| median_ns(times.iter().map(|own| own.get(&id).copied().unwrap_or(0)));
        let walls = profiles.iter().filter_map(|profile| wall_ns(profile, per_step));
        let steady = profiles.iter().filter_map(|profile| Some(profile.steps()?.steady as u64));
        let text = |key: &str| meta.get(key).cloned();
        let tags = meta
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("tag.")?.to_owned(), value.clone())));
        let created = text("created").and_then(|time| time.parse::<jiff::Timestamp>().ok());
        Ok(Self {
            name: name.to_owned(),
            status: if text("status").is_none_or(|status| status == "ok") {
                Outcome::Ok
            } else {
                Outcome::Failed
            },
            machine: ["tag.machine", "host", "device"]
                .into_iter()
                .find_map(text)
                .unwrap_or_else(|| "unknown".into()),
            commit: text("git_commit"),
            dirty: text("git_dirty").is_some_and(|dirty| dirty == "true"),
            created: text("created"),
            steps: if per_step { steady.fold(0, u64::saturating_add).max(1) } else { 0 },
            step_region: if per_step { first.steps().and_then(|steps| steps.region.clone()) } else { None },
            value_ns: None,
            gpu_ns: median_ns(profiles.iter().map(|profile| gpu_ns(profile, per_step)))
                .context("it holds no run")?,
            wall_ns: median_ns(walls),
            tags: tags.collect(),
            host: text("host"),
            gpu: text("device"),
            driver: text("driver"),
            cuda: text("cuda"),
            source: first.source,
            target: text("target"),
            subject: text("git_subject"),
            exit_status: text("exit_status").and_then(|status| status.parse().ok()),
            path: path.display().to_string(),
            created_ms: created.map_or(0, jiff::Timestamp::as_millisecond),
            command: first.command.clone(),
            commit_ms: text("git_commit_time").and_then(|time| time.parse::<i64>().ok()?.checked_mul(1000)),
            is_incomplete: repeats.iter().flatten().any(|profile| profile.loss(per_step).is_some()),
            kernels: ids.into_iter().filter_map(|id| Some((id, median(id)?))).collect(),
        })
    }

    pub fn per_step(&self) -> bool {
        self.steps > 0
    }

    /// `None` if the kernel did not run.
    pub fn value(&self, metric: Metric) -> Option<Ns> {
        metric.map_or(Some(self.gpu_ns), |kernel| self.kernels.get(&kernel).copied())
    }

    pub fn short_commit(&self) -> Option<&str> {
        self.commit.as_deref().map(|commit| commit.get(..7).unwrap_or(commit))
    }

    pub fn key(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str).or_else(|| match key {
            "machine" => Some(&self.machine),
            "host" => self.host.as_deref(),
            "gpu" => self.gpu.as_deref(),
            "driver" => self.driver.as_deref(),
            "cuda" => self.cuda.as_deref(),
            "commit" => self.short_commit(),
            "target" => self.target.as_deref(),
            _ => None,
        })
    }
}
