//! `history`: trends, the leaderboard and its filters, on summaries as if gathered from several machines.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

/// Each step has `gemm_us` and 100 us of GPU work.
fn steps(count: u32, gemm_us: f64) -> String {
    let mut trace = Trace::new();
    for at in (0..count).map(|step| f64::from(step) * 2000.0) {
        trace.region("step", at, 1900.0).kernel("gemm", at + 2.0, at + 10.0, gemm_us);
        trace.kernel("relu", at + 8.0, at + 1500.0, 100.0);
    }
    trace.json()
}

/// Leaves `runs/NAME.gpu.json`, with `meta` on top of its own.
fn summary(sandbox: &Sandbox, name: &str, trace: String, meta: Value) {
    sandbox.write("trace.json", trace);
    sandbox.ok("import trace.json");
    sandbox.ok("save draft --summary --force");
    let mut saved: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("store/draft.gpu.json")).unwrap()).unwrap();
    saved["meta"].as_object_mut().unwrap().extend(meta.as_object().unwrap().clone());
    sandbox.write(&format!("runs/{name}.gpu.json"), saved.to_string());
}

fn git(sandbox: &Sandbox, words: &[&str]) -> String {
    let mut git = std::process::Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]);
    let output = git.args(words).current_dir(sandbox.path("")).output().unwrap();
    crate::common::Run::from(output).exits(0).stdout.trim().to_owned()
}

/// Two machines, of which `b` lacks fp32 and failed once.
fn fleet() -> Sandbox {
    let sandbox = Sandbox::new();
    let runs = [
        ("a/long", 12, 300.0, "a", "bf16", "ok"),
        ("a/short", 8, 200.0, "a", "bf16", "ok"),
        ("a/old", 8, 500.0, "a", "fp32", "ok"),
        ("a/new", 8, 900.0, "a", "fp32", "ok"),
        ("b/deep/fine", 8, 100.0, "b", "bf16", "ok"),
        ("b/crash", 20, 10.0, "b", "bf16", "failed"),
    ];
    for (name, count, gemm_us, host, variant, status) in runs {
        summary(
            &sandbox,
            name,
            steps(count, gemm_us),
            json!({"host": host, "tag.variant": variant, "status": status}),
        );
    }
    sandbox
}

fn cells(board: &Value, field: &str) -> Value {
    board["rows"].as_array().unwrap().iter().map(|row| column(&row["cells"], field)).collect()
}

#[test]
fn the_commit_that_changed_the_time_is_named_with_its_kernel() {
    let sandbox = Sandbox::new();
    let mut commits = Vec::new();
    git(&sandbox, &["init", "-q"]);
    for (at, gemm_us) in [400.0, 402.0, 500.0, 501.0].into_iter().enumerate() {
        git(&sandbox, &["commit", "-q", "--allow-empty", "-m", &format!("Change {at}")]);
        commits.push(git(&sandbox, &["rev-parse", "HEAD"]));
        sandbox.write("trace.json", steps(8, gemm_us));
        sandbox.ok(&format!("import trace.json --save run{at} --tag model=gpt"));
    }
    sandbox.ok("save again --summary");
    let history = sandbox.json("history");
    assert_eq!(history["found"], 4, "latest, previous and the summary are the saved runs again");
    assert_eq!(history["runs"][3]["gpu_ns"], sandbox.json("stats")["steps"]["gpu_ns"]);
    let series = &history["series"][0];
    assert_eq!(series["name"], "Test GPU model=gpt");
    assert_eq!(column(&series["points"], "value_ns"), json!([500_000, 502_000, 600_000, 601_000]));
    assert_eq!(column(&series["changes"], "commit"), json!([commits[2]]));
    assert_eq!(series["changes"][0]["cause"], json!({"short_name": "gemm", "delta_ns": 98_000}));
    sandbox.ok("history").says(&format!("rose 20% at {} (\"Change 2\")", &commits[2][..7])).says("▁▁██");
    sandbox.ok("history --threshold 25").says("no lasting change");

    let relu = sandbox.json("history --kernel RELU");
    assert_eq!(column(&relu["series"][0]["points"], "value_ns"), json!(vec![100_000; 4]));
    assert_eq!(sandbox.error("history --kernel gem_m"), "unknown_name");
    assert_eq!(sandbox.error("history --kernel e"), "ambiguous_name");
}

#[test]
fn a_session_records_whether_the_tree_was_dirty() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.json", steps(8, 400.0));
    for words in [&["init", "-q"][..], &["add", "trace.json"], &["commit", "-q", "-m", "Start"]] {
        git(&sandbox, words);
    }
    sandbox.ok("import trace.json --save clean");
    sandbox.write("trace.json", steps(8, 300.0));
    sandbox.ok("import trace.json --save edited");
    let history = sandbox.json("history");
    assert_eq!(column(&history["runs"], "dirty"), json!([false, true]));
    assert!(history["series"][0]["changes"][0]["label"].as_str().unwrap().ends_with("+edited"));
}

#[test]
fn an_imported_session_keeps_its_own_commit_or_its_lack_of_one() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.json", steps(8, 400.0));
    sandbox.ok("import trace.json --save outside");
    git(&sandbox, &["init", "-q"]);
    git(&sandbox, &["commit", "-q", "--allow-empty", "-m", "Theirs"]);
    sandbox.ok("import trace.json --save theirs");
    git(&sandbox, &["commit", "-q", "--allow-empty", "-m", "Ours"]);
    sandbox.copy("tests/data/formats/gdbg-0.6.gpu.db");
    let subject = |words: &str| sandbox.json(&format!("import {words}"))["meta"]["git_subject"].clone();
    assert_eq!(subject("trace.json"), "Ours");
    assert_eq!(subject("store/theirs.gpu.db"), "Theirs");
    assert_eq!(subject("gdbg-0.6.gpu.db"), Value::Null);
    assert_eq!(subject("store/outside.gpu.db"), Value::Null);
    assert_eq!(subject("--add --runs trace.json"), Value::Null);
}

#[test]
fn a_change_in_a_series_beyond_the_limit_is_still_the_answer() {
    let sandbox = Sandbox::new();
    for (host, commit, gemm_us) in [("a", 1, 400.0), ("a", 2, 400.0), ("b", 1, 400.0), ("b", 2, 500.0)] {
        let meta =
            json!({"host": host, "git_commit": format!("c{commit}"), "git_commit_time": commit.to_string()});
        summary(&sandbox, &format!("{host}{commit}"), steps(8, gemm_us), meta);
    }
    sandbox
        .ok("history runs --limit 1")
        .says("rose 20% at c2, from 500 us to 600 us, on b.")
        .says("+100 us gemm b");
    assert_eq!(column(&sandbox.json("history runs --limit 1")["series"], "name"), json!(["a"]));
}

#[test]
fn points_go_by_the_time_of_the_commit_and_take_the_median_of_its_runs() {
    let sandbox = Sandbox::new();
    for (at, (commit, gemm_us)) in [(2, 400.0), (2, 900.0), (1, 100.0), (2, 410.0)].into_iter().enumerate() {
        let meta = json!({"git_commit": format!("c{commit}"), "git_commit_time": commit.to_string()});
        summary(&sandbox, &format!("run{at}"), steps(8, gemm_us), meta);
    }
    let points = &sandbox.json("history runs")["series"][0]["points"];
    assert_eq!(
        (column(points, "label"), column(points, "value_ns")),
        (json!(["c1", "c2"]), json!([200_000, 510_000]))
    );
}

#[test]
fn another_card_in_a_machine_starts_another_series() {
    let sandbox = Sandbox::new();
    summary(&sandbox, "old", steps(8, 400.0), json!({"host": "a", "device": "Old"}));
    summary(&sandbox, "new", steps(8, 200.0), json!({"host": "a", "device": "New"}));
    assert_eq!(column(&sandbox.json("history runs")["series"], "name"), json!(["a (New)", "a (Old)"]));
}

#[test]
fn a_cell_shows_its_run_with_the_most_steps_and_then_the_newest() {
    let board = &fleet().json("history runs --by machine,variant --baseline variant=fp32")["leaderboard"];
    assert_eq!(column(&board["rows"], "key"), json!([["b", "bf16"], ["a", "bf16"], ["a", "fp32"]]));
    assert_eq!(cells(board, "value_ns"), json!([[200_000], [400_000], [1_000_000]]));
    assert_eq!(cells(board, "speedup"), json!([[null], [2.5], [1.0]]));
}

#[test]
fn a_pivot_puts_variants_side_by_side_with_a_dash_for_a_missing_one() {
    let sandbox = fleet();
    let words = "history runs --pivot variant --baseline variant=fp32";
    sandbox.ok(words).says("machine fp32 bf16 speed-up b - 200 us - a 1.00 ms 400 us 2.50x");
    sandbox.ok(&format!("{words} --format csv")).says("a,bf16,400000,true,2.5,");
    let unmatched = sandbox.json("history runs --baseline variant=int8");
    assert_eq!(column(&unmatched["warnings"], "code"), json!(["no_baseline"]));
    assert_eq!(sandbox.error("history runs --by varient"), "unknown_key");
}

#[test]
fn filters_select_runs_and_failures_stay_counted() {
    let sandbox = fleet();
    let names = |words: &str| column(&sandbox.json(&format!("history runs {words}"))["runs"], "name");
    assert_eq!(names("--machine B"), json!(["fine", "crash"]));
    assert_eq!(names("--machine a --tag variant=fp32"), json!(["old", "new"]));
    assert_eq!(names("--tag variant=fp32 --tag variant=bf16 --status failed"), json!(["crash"]));
    let machines = &sandbox.json("history runs --status ok")["machines"];
    assert_eq!([&row(machines, "name", "a")["failed"], &row(machines, "name", "b")["failed"]], [0, 1]);
    sandbox.ok("history runs --tag variant=int8").says("none of the 6 runs");
    assert_eq!(column(&sandbox.json("history runs --series machine")["series"], "name"), json!(["a", "b"]));
}

#[test]
fn an_unreadable_file_is_a_warning_and_nothing_at_all_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.ok("history").says("No sessions in").says("collect --save");
    sandbox.ok("history --by machine,variant --kernel gemm -o empty.html").says("0 runs");
    summary(&sandbox, "good", steps(8, 400.0), json!({}));
    sandbox.write("runs/cut.gpu.json", "{\"dbg_gpu_summary\":1,");
    sandbox.write("runs/empty.gpu.db", "");
    sandbox.write("runs/notes.txt", "not a session, and not named like one");
    std::os::unix::fs::symlink(".", sandbox.path("runs/loop")).unwrap();
    let history = sandbox.json("history runs gone");
    assert_eq!(column(&history["runs"], "name"), json!(["good"]));
    assert_eq!(column(&history["warnings"], "code"), json!(vec!["unreadable_session"; 3]));
}

#[test]
fn names_stay_text_at_the_terminal_in_csv_and_on_the_dashboard() {
    let sandbox = Sandbox::new();
    summary(
        &sandbox,
        "run",
        steps(8, 400.0),
        json!({"host": "=1+1\u{1b}[31m", "tag.v": "</script><b>\u{1b}[2J"}),
    );
    for words in ["history runs", "history runs --pivot v", "history runs --by v --format markdown"] {
        assert!(!sandbox.ok(words).stdout.contains('\u{1b}'), "{words}");
    }
    sandbox.ok("history runs --format csv").says(",'=1+1");
    sandbox.ok("history runs --by machine --format csv").says("'=1+1");
    let page = sandbox.ok("history runs -o -").stdout;
    assert!(page.starts_with("<!doctype html>") && !page.contains("<b>"));
}
