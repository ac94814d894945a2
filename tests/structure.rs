//! What keeps the core easy to change: imports that go one way, and a version for all that is derived.

use crate::common::{Sandbox, repository_file};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The modules that follow `prefix` anywhere in `code`, be it alone or in braces.
fn named_after(code: &str, prefix: &str) -> BTreeSet<String> {
    let word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        names.insert(word(rest));
        let mut depth = 0;
        for (at, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            if depth <= 0 {
                break;
            }
            if depth == 1 && matches!(letter, '{' | ',') {
                names.insert(word(&rest[at + 1..]));
            }
        }
    }
    names
}

/// The code of a module and of all beneath it, without its tests. Checks the folders on the way.
fn code_of(path: &Path) -> String {
    if path.is_file() {
        let text = std::fs::read_to_string(path).unwrap();
        return text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
    }
    let folders = path.strip_prefix(repository_file("src")).unwrap().iter();
    let prefix =
        folders.fold("crate::".to_owned(), |prefix, folder| format!("{prefix}{}::", folder.display()));
    let mut imports = Imports::new();
    let mut all = String::new();
    for entry in std::fs::read_dir(path).unwrap() {
        let path = entry.unwrap().path();
        // The recorder is a crate of its own.
        if path.extension().map_or(!path.ends_with("recorder"), |extension| extension == "rs") {
            let code = code_of(&path);
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let mut used = named_after(&code, &prefix);
            let head = if path.is_file() { path } else { path.join("mod.rs") };
            if head.exists() {
                used.extend(named_after(&code_of(&head), "super::"));
            }
            used.remove(&name);
            imports.insert(name, used);
            all += &code;
        }
    }
    // What is left when those that import nothing are taken away, again and again, is a circle.
    while let Some(leaf) =
        imports.keys().find(|name| !imports[*name].iter().any(|other| imports.contains_key(other)))
    {
        imports.remove(&leaf.clone());
    }
    assert!(
        imports.is_empty(),
        "some of these in {} import each other: {:?}",
        path.display(),
        imports.keys()
    );
    all
}

#[test]
fn no_folders_or_files_import_each_other_and_the_store_runs_no_analysis() {
    code_of(&repository_file("src"));
    let used = named_after(&code_of(&repository_file("src/store")), "crate::");
    assert!(["analysis", "derive", "names"].iter().all(|name| !used.contains(*name)), "{used:?}");
}

const TRACES: [&str; 6] = [
    "examples/traces/clinic.sqlite.gz",
    "examples/traces/train-hidden-sync.sqlite.gz",
    "examples/traces/train.pt.trace.json.gz",
    "tests/data/formats/jax.trace.json",
    "tests/data/sessions/comp.gpu.db.zst",
    "tests/data/sessions/healthy.gpu.db.zst",
];

/// All that a session stores and did not read from its trace.
const DERIVED: [&str; 7] = [
    "SELECT key, short, class FROM kernel",
    "SELECT * FROM context",
    "SELECT * FROM step_kind",
    "SELECT * FROM segment",
    "SELECT * FROM tally",
    "SELECT * FROM visit",
    "SELECT json FROM part WHERE name IN ('overview', 'profile') ORDER BY name",
];

/// A stored session is trusted as long as its version is today's. So the output may change only with the version.
#[test]
fn what_is_derived_changes_only_with_its_version() {
    let sandbox = Sandbox::new();
    let mut hash = Sha256::new();
    for trace in TRACES {
        sandbox.copy(trace).ok(&format!("import {}", trace.rsplit('/').next().unwrap()));
        for statement in DERIVED {
            hash.update(sandbox.json(&format!("sql \"{statement}\""))["rows"].to_string());
        }
    }
    let hash: String = hash.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let version = &sandbox.json("sql 'SELECT derived_version FROM layer'")["rows"][0]["derived_version"];
    let known = std::fs::read_to_string(repository_file("tests/data/sessions/derived-versions.txt")).unwrap();
    assert_eq!(
        Vec::from_iter(known.lines().filter(|line| line.starts_with(&format!("{version} ")))),
        [format!("{version} {hash}")],
        "Raise derive::DERIVED_VERSION, and add a line for the new version. Never change a line."
    );
}
