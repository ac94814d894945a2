//! What `probe` measured, kept for each card in the user's cache folder.

use super::cuda::Card;
use crate::model::{Ceilings, Device, Layer, uuid_digits};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct Cached {
    uuid: String,
    name: String,
    sm_count: Option<u32>,
    measured_at: String,
    ceilings: Ceilings,
}

fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(
        variable("XDG_CACHE_HOME")
            .or_else(|| Some(variable("HOME")?.join(".cache")))?
            .join("dbg-gpu/ceilings"),
    )
}

/// A file that cannot be read is a card that has not been probed.
fn all_in(folder: &Path) -> Vec<Cached> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).collect()
}

/// This very card's figures, or else the newest of its model. The SM count tells a card from a slice of it.
fn best(cached: &[Cached], device: &Device) -> Option<Ceilings> {
    let uuid = device.uuid.as_deref().map(uuid_digits);
    let is_alike = |cached: &&Cached| {
        device.name.as_ref() == Some(&cached.name)
            && (device.sm_count.is_none() || device.sm_count == cached.sm_count)
    };
    let preference = |cached: &&Cached| (Some(&cached.uuid) == uuid.as_ref(), cached.measured_at.clone());
    cached.iter().filter(is_alike).max_by_key(preference).map(|cached| cached.ceilings)
}

pub fn ceilings_of(card: &Card) -> Option<Ceilings> {
    best(&all_in(&folder()?), &Device { uuid: Some(card.uuid.clone()), ..card.device.clone() })
}

/// Gives each device of a layer that was recorded here the ceilings that were probed. Does not start CUDA.
pub fn attach_cached_ceilings(layer: &mut Layer) {
    let cached = folder().map(|folder| all_in(&folder)).unwrap_or_default();
    for device in layer.devices.rows_mut() {
        device.measured = device.measured.or_else(|| best(&cached, device));
    }
}

/// Replaces the card's file, whole or not at all.
pub fn store(card: &Card, ceilings: Ceilings) -> Result<PathBuf> {
    let folder = folder().context("neither XDG_CACHE_HOME nor HOME is set")?;
    let path = folder.join(format!("{}.json", card.uuid));
    let cached = Cached {
        uuid: card.uuid.clone(),
        name: card.name().to_owned(),
        sm_count: card.device.sm_count,
        measured_at: format!("{:.3}", jiff::Timestamp::now()),
        ceilings,
    };
    let write = || {
        std::fs::create_dir_all(&folder)?;
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        serde_json::to_writer_pretty(&draft, &cached)?;
        anyhow::Ok(draft.persist(&path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_card_itself_wins_then_the_newest_of_its_model() {
        let cached = [
            ("a", "H100", 132, "2025", 1.0),
            ("b", "H100", 132, "2026", 2.0),
            ("c", "H100", 16, "2027", 3.0),
        ]
        .map(|(uuid, name, sms, year, rate)| Cached {
            uuid: uuid.into(),
            name: name.into(),
            sm_count: Some(sms),
            measured_at: year.into(),
            ceilings: Ceilings { memory_gb_s: Some(rate), ..Ceilings::default() },
        });
        let rate = |name: &str, uuid: Option<&str>| {
            let uuid = uuid.map(str::to_owned);
            let device = Device { name: Some(name.into()), uuid, sm_count: Some(132), ..Device::default() };
            best(&cached, &device)?.memory_gb_s
        };
        assert_eq!(
            [rate("H100", Some("GPU-a")), rate("H100", None), rate("A100", None)],
            [Some(1.0), Some(2.0), None]
        );
    }
}
