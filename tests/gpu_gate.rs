//! `diff` on a real GPU, with one run a side: `cargo test --release --test suite gpu_gate:: -- --ignored --nocapture`.
//! They need nvcc, and a python3 with torch, transformers, peft and timm.

use crate::common::{Run, Sandbox};
use crate::gpu::workloads;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

/// Saves the commands as `run0`, `run1` and so on.
fn record(sandbox: &Sandbox, commands: &[String]) {
    for (run, command) in commands.iter().enumerate() {
        sandbox.ok(&format!("collect --save run{run} -- {command}"));
    }
}

/// The same for scripts that take long to import their libraries: all do that at once.
fn record_in_turn(sandbox: &Sandbox, scripts: &[String]) {
    let start = |(run, script)| {
        let mut collect = sandbox.command(&format!("collect --save run{run} -- turn.py {script}"));
        collect.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut jobs = Vec::from_iter(scripts.iter().enumerate().map(start));
    for job in &mut jobs {
        BufReader::new(job.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    }
    for (mut job, script) in jobs.into_iter().zip(scripts) {
        println!("recording {script}");
        writeln!(job.stdin.as_mut().unwrap()).unwrap();
        Run::from(job.wait_with_output().unwrap()).exits(0);
    }
}

/// Counts the ordered pairs among the first runs that are not `unchanged`.
fn false_alarms(sandbox: &Sandbox, runs: usize) -> usize {
    let pairs = (0..runs).flat_map(|a| (0..runs).filter(move |b| *b != a).map(move |b| (a, b)));
    let diffs: Vec<Value> =
        pairs.map(|(a, b)| sandbox.run(&format!("diff run{a} run{b} --json")).json()).collect();
    let pct =
        |change: &Value| 100.0 * change["delta_ns"].as_f64().unwrap() / change["before_ns"].as_f64().unwrap();
    let largest = |field: &str| diffs.iter().map(|diff| pct(&diff[field])).fold(0.0, f64::max);
    println!(
        "{} pairs; GPU work differs by up to {:.2}%, step time by {:.1}%",
        diffs.len(),
        largest("gpu"),
        largest("step")
    );
    let alarms = diffs.iter().filter(|diff| diff["verdict"] != "unchanged");
    alarms.inspect(|diff| println!("{} {}", diff["message"], diff["causes"][0])).count()
}

#[test]
#[ignore = "needs a GPU"]
fn the_gate_is_quiet_on_unchanged_code_and_names_each_planted_change() {
    let sandbox = workloads(&["gate"]);
    record(&sandbox, &vec!["./gate".to_owned(); 10]);
    assert_eq!(false_alarms(&sandbox, 10), 0);
    let planted = [
        ("fma 3", "fma_rounds"),
        ("copy 8", "copy_rows"),
        ("mixed 10", "scale_mixed"),
        ("extra", "recheck"),
        ("upload", "memcpy H2D pinned"),
        ("stall", "idle after syncs"),
    ];
    for (change, cause) in planted {
        sandbox.ok(&format!("collect -- ./gate {change}"));
        for run in 0..10 {
            let diff = sandbox.run(&format!("diff run{run} --json")).exits(1).json();
            assert_eq!(diff["causes"][0]["short_name"], cause);
            (run == 0).then(|| println!("{change}: {}", diff["message"]));
        }
    }
    println!("{}", sandbox.run("diff --collect ./gate './gate fma 3'").exits(1).stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn the_gate_is_quiet_on_unchanged_training() {
    let sandbox = workloads(&[]);
    record(&sandbox, &vec!["train.py --steps 12".to_owned(); 5]);
    assert_eq!(false_alarms(&sandbox, 5), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn other_data_is_no_alarm_in_fine_tuning_and_a_stall_is_one() {
    let sandbox = workloads(&[]);
    let seeds = (0..5).map(|seed| format!("sft.py --seed {seed}"));
    record_in_turn(&sandbox, &Vec::from_iter(seeds.chain(["sft.py --no-cudnn".to_owned()])));
    assert_eq!(false_alarms(&sandbox, 5), 0);
    let diff = sandbox.run("diff run5 run0 --json").exits(1).json();
    println!("{}", diff["message"]);
    assert_eq!(diff["causes"][0]["kind"], "idle");
}

#[test]
#[ignore = "needs a GPU"]
fn the_gate_is_quiet_on_unchanged_generation() {
    let sandbox = workloads(&[]);
    record_in_turn(&sandbox, &vec!["gen.py".to_owned(); 3]);
    assert_eq!(false_alarms(&sandbox, 3), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn taking_a_fix_out_is_a_regression_at_its_line_or_module() {
    let sandbox = workloads(&[]);
    // What the first cause's module or the text of its line holds.
    let cases = [
        ("loader", "augment"),
        ("layout", "bn"),
        ("attention", "self_attn"),
        ("vocabulary", "lm_head"),
        ("precision", "model(tokens"),
        ("optimizer", "optimizer.step"),
        ("logging", ".item()"),
        ("cache", "empty_cache"),
        ("garbage", "recent"),
        ("decode", "model(token"),
        ("growth", "model(tokens).logits"),
        ("lengths", "model(batch"),
    ];
    let both_ways = |(case, _)| [format!("zoo.py {case} --fixed"), format!("zoo.py {case}")];
    record_in_turn(&sandbox, cases.map(both_ways).as_flattened());
    let misses = cases.into_iter().enumerate().filter(|(at, (case, place))| {
        let diff = sandbox.run(&format!("diff run{} run{} --json", 2 * at, 2 * at + 1)).json();
        println!("{case}: {}", diff["message"]);
        let first = &diff["causes"][0];
        diff["verdict"] != "regressed"
            || !format!("{} {}", first["module"], first["line_text"]).contains(place)
    });
    assert_eq!(Vec::from_iter(misses), []);
}
