//! What SGLang says in the names of its traces: `ID-TP-1-DP-0-PP-0-EP-1-DECODE.trace.json.gz`. It writes a file for
//! each stage of each rank, and all parts but the id may be missing.

use super::file::{File, Role};
use super::rank::Rank;
use std::path::{Path, PathBuf};

const STAGES: [&str; 7] = ["extend", "prefill", "decode", "mixed", "idle", "target_verify", "draft_extend"];

/// In one kind of parallelism. It keeps the product of all three small.
const MOST_RANKS: u16 = 1024;

pub struct Name {
    /// The path without the stage, which all files of one process share.
    pub process: PathBuf,
    pub stage: Option<String>,
    place: Option<Place>,
}

/// A process's position in each kind of parallelism. Experts are spread over the same ranks as tensors.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    tensor: u16,
    pipeline: u16,
    data: u16,
}

/// `key` is a word of its own: `MTP-3` names no rank.
fn number_after(stem: &str, key: &str) -> Option<u16> {
    let mut places = stem.rmatch_indices(key).map(|(at, _)| at);
    let at = places.find(|at| !stem[..*at].ends_with(char::is_alphabetic))?;
    let digits = stem[at + key.len()..].split('-').next()?;
    digits.parse().ok().filter(|number| *number < MOST_RANKS)
}

impl Name {
    pub fn of(path: &Path) -> Option<Self> {
        let (stem, _) = path.file_name()?.to_str()?.rsplit_once(".trace.json")?;
        let split = |stage: &&str| {
            let (rest, end) = stem.split_at_checked(stem.len().checked_sub(stage.len())?)?;
            let rest = rest.strip_suffix(['-', '_'])?;
            end.eq_ignore_ascii_case(stage).then(|| (rest, Some(end.to_owned())))
        };
        let (stem, stage) = STAGES.iter().rev().find_map(split).unwrap_or((stem, None));
        let place = number_after(stem, "TP-").map(|tensor| Place {
            tensor,
            pipeline: number_after(stem, "PP-").unwrap_or(0),
            data: number_after(stem, "DP-").unwrap_or(0),
        });
        Some(Self { process: path.with_file_name(stem), stage, place })
    }

    /// Whether this is the file into which SGLang has merged the one named `other`, among others.
    fn merges(&self, other: &Self) -> bool {
        if self.place.is_some() {
            return false;
        }
        let own = self.process.to_string_lossy();
        let id = own.rsplit_once("merged-").map(|(_, id)| format!("{id}-TP-"));
        id.is_some_and(|id| other.process.to_string_lossy().contains(&id))
    }
}

/// How the ranks of one server are numbered.
struct World {
    tensor_size: u32,
    /// The ranks of one replica, where there are several that each count from 0. Otherwise 0.
    replica_size: u32,
}

impl World {
    fn of(places: &[Place]) -> Self {
        let size = |axis: fn(&Place) -> u16| u32::from(places.iter().map(axis).max().unwrap_or(0)) + 1;
        let tensor_size = size(|place| place.tensor);
        // With data-parallel attention there is only one replica, and each of its ranks has one DP number.
        let are_twins = |a: &Place, b: &Place| a.data != b.data && *a == Place { data: a.data, ..*b };
        let has_replicas = places.iter().any(|a| places.iter().any(|b| are_twins(a, b)));
        let replica_size = if has_replicas { tensor_size * size(|place| place.pipeline) } else { 0 };
        Self { tensor_size, replica_size }
    }

    fn rank(&self, place: Place) -> Rank {
        let named = u32::from(place.pipeline) * self.tensor_size + u32::from(place.tensor);
        Rank { named: Some(named), first: u32::from(place.data) * self.replica_size }
    }
}

/// In a folder, the merge of the other files is spare.
pub fn mark_merges(files: &mut [&mut File]) {
    let names: Vec<Name> = files.iter().filter_map(|file| Name::of(&file.path)).collect();
    for file in files.iter_mut().filter(|file| file.is_found) {
        if Name::of(&file.path).is_some_and(|own| names.iter().any(|other| own.merges(other))) {
            file.role = Role::Spare;
        }
    }
}

pub fn mark_ranks(files: &mut [File]) {
    let place_of = |file: &File| Name::of(&file.path)?.place;
    let world = World::of(&Vec::from_iter(files.iter().filter_map(place_of)));
    for file in files {
        if let Some(place) = place_of(file) {
            file.rank = world.rank(place);
        }
    }
}
