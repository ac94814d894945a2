//! Entry points for the fuzz targets and the property tests. Each takes any bytes as far as a layer
//! that is ready to be stored, and must neither panic nor hang.

use super::archive::{self, Archive};
use super::input::Input;
use super::{
    Imported, Origin, Sources, Trace, chrome, hatchet, ncu, read_input, rocprof, snapshot, text, xplane,
};
use crate::derive::{Choices, derive};
use crate::model::Layer;
use crate::names;
use crate::progress::Progress;
use anyhow::Result;
use std::path::Path;

fn input(bytes: &[u8]) -> Result<Input> {
    Input::unpack(Box::new(std::io::Cursor::new(bytes.to_owned())), None, None, &Progress::hidden())
}

fn piped(progress: &Progress) -> Origin<'_> {
    Origin { path: Path::new("-"), archive: None, progress }
}

/// Whether the bytes gave a layer.
fn prepare(layer: Result<Layer>) -> bool {
    layer.is_ok_and(|mut layer| derive(&mut layer, &Choices::default()).is_ok())
}

fn prepare_all(trace: Result<Trace>) -> bool {
    trace.is_ok_and(|trace| trace.layers.into_iter().all(|layer| prepare(Ok(layer))))
}

pub fn chrome(bytes: &[u8]) -> bool {
    prepare_all(input(bytes).and_then(chrome::read))
}

pub fn hatchet(bytes: &[u8]) -> bool {
    prepare(hatchet::read(bytes))
}

pub fn ncu_report(bytes: &[u8]) -> bool {
    prepare(ncu::report::read(bytes))
}

/// The JSON and the CSV of AMD's profilers.
pub fn rocprof(bytes: &[u8]) -> bool {
    if rocprof::json::is_rocprof(bytes) {
        prepare_all(rocprof::json::read(bytes))
    } else {
        prepare_all(rocprof::csv::read(bytes, piped(&Progress::hidden())))
    }
}

pub fn xplane(bytes: &[u8]) -> bool {
    prepare(xplane::read(std::io::Cursor::new(bytes)))
}

pub fn snapshot(bytes: &[u8]) -> bool {
    prepare(snapshot::read(bytes))
}

/// The CSV and the printed text of Nsight Compute and of `nsys stats`.
pub fn tables(bytes: &[u8]) -> bool {
    prepare_all(text::read(bytes, piped(&Progress::hidden())))
}

/// A tar or a zip, and the traces in it.
pub fn archive(bytes: &[u8]) -> bool {
    let unpacked = input(bytes).and_then(|input| {
        let kind = archive::Kind::of(input.head()).unwrap_or(archive::Kind::Tar);
        Archive::unpack(kind, input)
    });
    unpacked.is_ok_and(|archive| members(&archive))
}

fn members(archive: &Archive) -> bool {
    let Ok(sources) = Sources::within(archive, false) else { return false };
    let progress = &Progress::hidden();
    sources.list.iter().flat_map(|source| &source.parts).all(|part| {
        let is_for_nsys =
            std::fs::read(&part.path).is_ok_and(|bytes| bytes.starts_with(super::nsys_report::MAGIC));
        !is_for_nsys
            && layers(super::read_from(Origin { path: &part.path, archive: Some(archive), progress }))
    })
}

fn layers(imported: Result<Imported>) -> bool {
    match imported {
        Ok(Imported::Trace(trace)) => prepare_all(Ok(trace)),
        Ok(Imported::Archive(archive)) => members(&archive),
        _ => false,
    }
}

/// Any format, found by its content: the way to archives, encodings and the SQLite readers.
pub fn any(bytes: &[u8]) -> bool {
    // That format is read by another program.
    if bytes.starts_with(super::nsys_report::MAGIC) {
        return false;
    }
    layers(input(bytes).and_then(|input| read_input(input, piped(&Progress::hidden()))))
}

/// A kernel's name on each line. Returns whether each matches itself.
pub fn kernel_names(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut kernels: Vec<_> = text.lines().map(names::describe).collect();
    names::make_distinct(&mut kernels);
    let all: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let (ours, theirs) = all.split_at(all.len() / 2);
    names::match_kernels(ours, theirs);
    all.iter().all(|name| names::match_kernels(&[name], &[name]).partner == [Some(0)])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    use std::io::Write;

    /// Every sample that imports, and one of them gzipped.
    fn samples() -> Vec<Vec<u8>> {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/formats")).unwrap();
        let mut samples: Vec<_> = folder.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
        samples.retain(|sample| super::any(sample));
        samples.sort();
        assert!(samples.len() >= 20, "only {} samples import", samples.len());
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&samples[0]).unwrap();
        samples.push(packed.finish().unwrap());
        samples
    }

    /// Runs `damage` on each sample, and returns how many of the results imported and how many were refused.
    fn outcomes<S: Strategy>(strategy: S, damage: impl Fn(&mut Vec<u8>, S::Value)) -> [u32; 2] {
        let counts = std::cell::Cell::new([0, 0]);
        for (seed, sample) in (0..).zip(samples()) {
            let config = Config {
                // Each sample gets a third of the usual number, which PROPTEST_CASES raises.
                cases: Config::default().cases / 3,
                rng_seed: RngSeed::Fixed(seed),
                failure_persistence: None,
                ..Config::default()
            };
            let outcome = TestRunner::new(config).run(&strategy, |value| {
                let mut bytes = sample.clone();
                let mut sums = counts.get();
                damage(&mut bytes, value);
                sums[usize::from(!super::any(&bytes))] += 1;
                counts.set(sums);
                Ok(())
            });
            assert!(outcome.is_ok(), "sample {seed}: {outcome:?}");
        }
        counts.get()
    }

    #[test]
    fn each_fuzz_target_gets_through_its_own_seed() {
        let seed = |name| {
            std::fs::read(format!("{}/tests/data/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        assert!(super::archive(&seed("ranks.tar")) && super::archive(&seed("ranks.zip")));
        assert!(super::chrome(&seed("jax.trace.json")));
        assert!(super::hatchet(&seed("softmax.hatchet")));
        assert!(super::kernel_names(&seed("kernel-names.txt")));
        assert!(super::ncu_report(&seed("clinic.ncu-rep")));
        assert!(super::rocprof(&seed("rocprofv3.json")) && super::rocprof(&seed("rocprofv3.csv")));
        assert!(super::xplane(&seed("jax.xplane.pb")));
        assert!(super::snapshot(&seed("out-of-memory.pickle")));
        assert!(super::tables(&seed("clinic-ncu.log")) && super::tables(&seed("nsys-stats.log")));
        assert!(super::tables(&seed("clinic-raw.csv")));
    }

    #[test]
    fn no_truncation_makes_a_reader_panic() {
        let [imported, refused] = outcomes(any::<Index>(), |bytes, at| bytes.truncate(at.index(bytes.len())));
        assert!(imported > 0 && refused > 0);
    }

    #[test]
    fn no_changed_bytes_make_a_reader_panic() {
        let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\"\\,.:{}[]-9e\n\0\xff"[..])];
        let [imported, refused] =
            outcomes(proptest::collection::vec((any::<Index>(), byte), 1..5), |bytes, changes| {
                changes.into_iter().for_each(|(at, byte)| *at.get_mut(bytes) = byte);
            });
        assert!(imported > 0 && refused > 0);
    }
}
