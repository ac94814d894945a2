//! Baselines as people pass them.

use super::*;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

fn with_summary() -> Sandbox {
    let sandbox = sides(&usual(), &changed(|program| program.kernels[0].us = 560.0));
    sandbox.ok("save main -s base.json --summary");
    sandbox
}

fn status_of(sandbox: &Sandbox, script: &str) -> Option<i32> {
    let dbg = sandbox.command("");
    let mut shell = std::process::Command::new("bash");
    shell.args(["-c", script]).arg(dbg.get_program()).current_dir(sandbox.path(""));
    shell.envs(dbg.get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.output().unwrap().status.code()
}

#[test]
fn a_summary_or_a_trace_comes_through_a_pipe_or_on_standard_input() {
    let sandbox = with_summary();
    for file in ["store/main.gpu.json", "base.json"] {
        assert_eq!(status_of(&sandbox, &format!("$0 gpu diff - new.json < {file}")), Some(1));
        assert_eq!(status_of(&sandbox, &format!("$0 gpu diff <(cat {file}) <(cat base.json)")), Some(0));
    }
    assert_eq!(status_of(&sandbox, "$0 gpu diff - new.json < /dev/null"), Some(2));
}

#[test]
fn a_summary_may_be_gzipped_or_in_utf_16_and_a_path_need_not_be_text() {
    let sandbox = with_summary();
    let text = std::fs::read_to_string(sandbox.path("store/main.gpu.json")).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(text.as_bytes()).unwrap();
    sandbox.write("main.gz", packed.finish().unwrap());
    sandbox.write(
        "wide.json",
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    for file in ["main.gz", "wide.json"] {
        diff_in(&sandbox, &format!("{file} new.json"), "regressed");
    }
    std::fs::copy(
        sandbox.path("base.json"),
        sandbox.path("").join(std::ffi::OsStr::from_bytes(b"caf\xe9.json")),
    )
    .unwrap();
    assert_eq!(status_of(&sandbox, "$0 gpu diff caf*.json new.json"), Some(1));
}

#[test]
fn an_edited_summary_that_refers_to_nothing_is_damaged() {
    let sandbox = with_summary();
    let text = std::fs::read_to_string(sandbox.path("store/main.gpu.json")).unwrap();
    sandbox.write("edited.gpu.json", text.replace("{\"row\":1,", "{\"row\":99,"));
    assert_eq!(sandbox.error("diff edited.gpu.json new.json"), "damaged_session");
}
