//! A tar or a zip of traces.

use super::*;
use crate::common::{Run, Trace};
use serde_json::json;
use std::io::Write;
use tar::EntryType;

fn trace(us: f64) -> Vec<u8> {
    Trace::new().kernel("work", 0.0, 5.0, us).json().into_bytes()
}

/// Names go in as they are, where a careful writer would refuse some.
fn tar_of(members: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, kind, content) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        let content = if kind.is_symlink() {
            header.set_link_name_literal(content).unwrap();
            &[]
        } else {
            *content
        };
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap()
}

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    tar_of(&Vec::from_iter(files.iter().map(|(name, content)| (*name, EntryType::Regular, *content))))
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn leftovers(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path("tmp")).unwrap().count()
}

#[test]
fn an_archive_reads_as_its_folder_does_also_packed_and_from_a_pipe() {
    for archive in [sample("ranks.tar"), gzip(&sample("ranks.tar")), sample("ranks.zip")] {
        let (sandbox, summary) = imported(archive);
        assert_eq!(totals(&summary), (2, 3000));
        sandbox.ok("stats").says("input/job/notes.txt");
        let layers = &sandbox.json("layers")["layers"];
        assert_eq!(column(layers, "rank"), json!([0, 1]));
        assert_eq!(column(layers, "file"), json!(["input/job/rank0.json", "input/job/rank1.json.gz"]));
        let file = std::fs::File::open(sandbox.path("input")).unwrap();
        let piped = sandbox.command("import - --json").stdin(file).output().unwrap();
        assert_eq!(totals(&Run::from(piped).json()), (2, 3000));
        assert_eq!(totals(&sandbox.json("stats -s input")), (2, 3000));
        assert_eq!(leftovers(&sandbox), 0);
    }
}

#[test]
fn a_long_or_hidden_path_to_the_traces_and_finder_s_notes_do_not_matter() {
    let files =
        [("home/me/.cache/a/b/c/d/trace.json", &trace(1.0)[..]), ("__MACOSX/home/._trace.json", b"x")];
    let backslashes = [("job\\rank3\\trace.json", &trace(1.0)[..])];
    for archive in [tar(&files), zip(&files), zip(&backslashes)] {
        let summary = imported(archive).1;
        assert_eq!((totals(&summary), warnings(&summary).len()), ((1, 1000), 0));
    }
}

#[test]
fn no_name_and_no_link_leads_out_of_the_private_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("outside/rank5.json", trace(100.0));
    let absolute = sandbox.path("rank1.json").display().to_string();
    for name in ["../../rank1.json", "a/../../../rank1.json", &absolute] {
        for archive in [tar(&[(name, &trace(1.0))]), zip(&[(name, &trace(1.0))])] {
            sandbox.write("input", archive);
            assert_eq!(totals(&sandbox.json("import input")), (1, 1000));
            assert!(!sandbox.path("rank1.json").exists());
        }
    }
    let file = ("rank0.json", EntryType::Regular, &trace(1.0)[..]);
    sandbox.write("input", tar_of(&[file, ("rank5.json", EntryType::Symlink, b"../../outside/rank5.json")]));
    let summary = sandbox.json("import input");
    assert_eq!((totals(&summary), warnings(&summary)), ((1, 1000), vec!["skipped_files".to_owned()]));
    let through_link = ("link/new.json", EntryType::Regular, &trace(1.0)[..]);
    sandbox.write("input", tar_of(&[("link", EntryType::Symlink, b"../../outside"), through_link]));
    assert_eq!(sandbox.error("import input"), "damaged_trace");
    assert!(!sandbox.path("outside/new.json").exists());
    assert_eq!(leftovers(&sandbox), 0);
}

#[test]
fn a_link_in_a_zip_is_not_read_as_its_text() {
    let options = zip::write::SimpleFileOptions::default();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.add_symlink("rank1.json", String::from_utf8(trace(2.0)).unwrap(), options).unwrap();
    zip.start_file("rank0.json", options).unwrap();
    zip.write_all(&trace(1.0)).unwrap();
    let summary = imported(zip.finish().unwrap().into_inner()).1;
    assert_eq!((totals(&summary), warnings(&summary)), ((1, 1000), vec!["skipped_files".to_owned()]));
}

#[test]
fn an_archive_that_is_cut_or_changed_does_not_pass_for_one_with_fewer_ranks() {
    let whole = tar(&[("rank0.json", &[b' '; 512]), ("rank1.json", &trace(1.0))]);
    let mut changed = zip(&[("rank0.json", &trace(1.0))]);
    changed[100] ^= 1;
    let packed = gzip(&whole);
    for archive in
        [&whole[..1024], &whole[..1600], &packed[..packed.len() - 4], &sample("ranks.zip")[..300], &changed]
    {
        assert_eq!(holding(archive).error("import input"), "damaged_trace");
    }
}

#[test]
fn an_archive_in_a_folder_or_in_another_is_not_opened() {
    let inner = tar(&[("rank1.json", &trace(2.0))]);
    holding(zip(&[("inner.tar", &inner)])).run("import input").exits(2).says("there is no trace in input");
    let summary = imported(zip(&[("inner.tar", &inner), ("rank0.json", &trace(1.0))])).1;
    assert_eq!((totals(&summary), warnings(&summary)), ((1, 1000), vec!["skipped_files".to_owned()]));
}

#[test]
fn an_archive_is_held_to_its_limits() {
    let refuses = |archive: Vec<u8>, what| {
        let sandbox = holding(archive);
        sandbox.run("import input --json").exits(2).says("limit_exceeded").says(what);
        assert_eq!(leftovers(&sandbox), 0);
    };
    refuses(tar_of(&[("name", EntryType::GNULongName, &vec![b'a'; 2 << 20])]), "header of a file");
    refuses(zip(&[(&format!("{}file", "a/".repeat(100)), b"")]), "nesting of folders");
    // Each of these files is below the size from which expansion counts, and together they are above it.
    let zeros = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(200);
    let database = [zstd::encode_all(&sample("nsys-nvtx-text-id.sqlite")[..], 1).unwrap(), zeros].concat();
    refuses(zip(&[("rank0", &database), ("rank1", &database)]), "expansion");
}
