//! `diff`, on made-up programs whose verdicts can be worked out on paper.
#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod common;

use common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

/// A step uploads, runs its kernels one after another, and waits. Times are microseconds; a step has 1000 of GPU work.
#[derive(Clone)]
struct Program {
    steps: u32,
    /// Each with its region and its time.
    kernels: Vec<(&'static str, &'static str, f64)>,
    /// The route, the bytes and the time.
    upload: (&'static str, u64, f64),
    /// Further syncs, with 30 us of idle time after each.
    syncs: u32,
    host_us: f64,
    peak_mib: i64,
    gpu: &'static str,
    has_operators: bool,
}

fn usual() -> Program {
    Program {
        steps: 10,
        kernels: vec![
            ("gemm_64", "forward", 500.0),
            ("mixed", "forward", 10.0),
            ("mixed", "forward", 10.0),
            ("mixed", "backward", 280.0),
            ("norm", "backward", 146.0),
            ("tiny", "backward", 4.0),
        ],
        upload: ("HtoD (Pinned -> Device)", 1 << 20, 50.0),
        syncs: 0,
        host_us: 50.0,
        peak_mib: 100,
        gpu: "Test GPU",
        has_operators: false,
    }
}

fn changed(change: impl FnOnce(&mut Program)) -> Program {
    let mut program = usual();
    change(&mut program);
    program
}

impl Program {
    fn trace(&self) -> Trace {
        let (mut trace, mut now) = (Trace::new(), 0.0);
        trace.gpu = self.gpu.to_owned();
        trace.memory(0.0, 1, self.peak_mib << 20);
        for step in 0..self.steps {
            let begin = now;
            now += self.host_us;
            trace.copy(self.upload.0, self.upload.1, now, now + 2.0, self.upload.2);
            let mut free = now + 2.0 + self.upload.2;
            for (at, (name, region, us)) in self.kernels.iter().enumerate() {
                now += 3.0;
                if (at as u32) < self.syncs {
                    trace.call("cudaStreamSynchronize", now, free - now + 1.0);
                    (now, free) = (free + 28.0, free + 30.0);
                }
                let us = us * if step == 0 { 3.0 } else { 1.0 };
                trace.region(region, now, 2.0).kernel(name, now, free, us);
                if self.has_operators {
                    trace.op(&format!("op{at}"), now, 1.5);
                }
                free += us;
            }
            trace.call("cudaDeviceSynchronize", now + 3.0, free - now - 2.0).region(
                "step",
                begin,
                free + 2.0 - begin,
            );
            now = free + 2.0;
        }
        trace
    }
}

fn sides(base: &Program, new: &Program) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", base.trace().json());
    sandbox.write("new.json", new.trace().json());
    sandbox
}

#[track_caller]
fn diff_in(sandbox: &Sandbox, words: &str, verdict: &str) -> Value {
    let status = match verdict {
        "regressed" => 1,
        "inconclusive" => 3,
        _ => 0,
    };
    let diff = sandbox.run(&format!("diff {words} --json")).exits(status).json();
    assert_eq!(diff["verdict"], verdict, "{}", diff["message"]);
    diff
}

#[track_caller]
fn against_usual(change: impl FnOnce(&mut Program), flags: &str, verdict: &str) -> Value {
    diff_in(&sides(&usual(), &changed(change)), &format!("base.json new.json {flags}"), verdict)
}

fn first_cause(diff: &Value) -> (&str, &str, i64) {
    let cause = &diff["causes"][0];
    (cause["kind"].as_str().unwrap(), cause["name"].as_str().unwrap(), cause["delta_ns"].as_i64().unwrap())
}

#[test]
fn one_kernel_slowed_by_three_percent_fails_and_is_named_with_its_region() {
    let diff = against_usual(|program| program.kernels[0].2 = 515.0, "", "regressed");
    assert_eq!(
        (first_cause(&diff), &diff["causes"][0]["region"]),
        (("kernel", "gemm_64", 15_000), &json!("forward"))
    );
    assert_eq!(
        diff["message"],
        "REGRESSED: GPU work per step rose 1.5%, from 1.00 ms to 1.01 ms (forward +15.0 us)."
    );
    against_usual(|program| program.kernels[0].2 = 515.0, "--threshold 5", "unchanged");
    against_usual(|program| program.kernels[0].2 = 515.0, "--ignore gemm", "unchanged");
    against_usual(|program| program.kernels[0].2 = 515.0, "--region backward", "unchanged");
    against_usual(|program| program.kernels[0].2 = 485.0, "", "improved");
}

#[test]
fn run_length_host_time_copy_speed_and_a_tiny_kernel_raise_no_alarm() {
    let diff = against_usual(
        |program| {
            (program.steps, program.host_us, program.upload.2, program.kernels[5].2) = (37, 900.0, 90.0, 8.0)
        },
        "",
        "unchanged",
    );
    assert_eq!((&diff["causes"], &diff["step"]["delta_ns"]), (&json!([]), &json!(894_000)));
}

#[test]
fn one_preempted_launch_raises_no_alarm() {
    let (sandbox, mut trace) = (sides(&usual(), &usual()), usual().trace());
    trace.events.iter_mut().filter(|event| event["name"] == "norm").nth(5).unwrap()["dur"] = json!(900.0);
    sandbox.write("new.json", trace.json());
    diff_in(&sandbox, "base.json new.json", "unchanged");
}

#[test]
fn a_change_in_one_problem_size_is_not_hidden_by_the_others() {
    assert_eq!(
        first_cause(&against_usual(|program| program.kernels[3].2 = 308.0, "", "regressed")),
        ("kernel", "mixed", 28_000)
    );
}

#[test]
fn the_verdict_is_the_net_and_the_rows_add_up_with_new_and_vanished_kernels() {
    let swap = |us: f64| {
        move |program: &mut Program| drop(program.kernels.splice(4..5, [("part", "backward", us); 2]))
    };
    against_usual(swap(73.0), "", "unchanged");
    let diff = against_usual(swap(100.0), "", "regressed");
    assert_eq!(
        column(&diff["causes"], "name"),
        json!(["part", "norm", "3 other kernels", "other copies and memsets", "other idle time (host)"])
    );
    assert_eq!(column(&diff["causes"], "delta_ns"), json!([200_000, -146_000, 0, 0, 0]));
    assert_eq!(
        (&diff["gpu"]["delta_ns"], &diff["causes"][0]["fate"], &diff["causes"][1]["fate"]),
        (&json!(54_000), &json!("new"), &json!("gone"))
    );
}

#[test]
fn many_small_moves_count_as_a_whole() {
    let many = |factor: f64| {
        changed(|program| {
            let name = |at: usize| &*format!("k{at}").leak();
            program.kernels = (0..100)
                .map(|at| (name(at), "forward", 10.0 * if at % 2 == 0 { factor } else { 1.0 }))
                .collect();
        })
    };
    let diff = diff_in(&sides(&many(1.0), &many(1.1)), "base.json new.json", "regressed");
    assert_eq!((first_cause(&diff).2, &diff["gpu"]["delta_ns"]), (1000, &json!(50_000)));
}

#[test]
fn a_renamed_kernel_reads_as_one_change_by_position_or_by_operator() {
    for has_operators in [false, true] {
        let base = Program { has_operators, ..usual() };
        let mut new = base.clone();
        new.kernels[0] = ("nvjet_128", "forward", 560.0);
        let diff = diff_in(&sides(&base, &new), "base.json new.json", "regressed");
        assert_eq!(
            (first_cause(&diff), &diff["causes"][0]["renamed_from"]),
            (("kernel", "nvjet_128", 60_000), &json!("gemm_64"))
        );
        assert!(!has_operators || row(&diff["ops"], "name", "op0")["delta_ns"] == 60_000);
    }
}

#[test]
fn copy_time_counts_when_the_bytes_or_the_pinning_changed() {
    let diff =
        against_usual(|program| (program.upload.1, program.upload.2) = (2 << 20, 100.0), "", "regressed");
    assert_eq!(first_cause(&diff), ("transfer", "memcpy H2D pinned", 50_000));
    let diff = against_usual(
        |program| (program.upload.0, program.upload.2) = ("HtoD (Pageable -> Device)", 200.0),
        "",
        "regressed",
    );
    assert_eq!(first_cause(&diff), ("transfer", "memcpy H2D pageable", 150_000));
}

#[test]
fn more_syncs_with_more_idle_time_and_more_peak_memory_are_regressions() {
    assert_eq!(
        first_cause(&against_usual(|program| program.syncs = 3, "", "regressed")),
        ("sync", "idle after syncs", 90_000)
    );
    diff_in(&sides(&changed(|program| program.syncs = 3), &usual()), "base.json new.json", "improved");
    let diff = against_usual(|program| program.peak_mib = 110, "", "regressed");
    assert_eq!(diff["message"], "REGRESSED: peak memory rose from 100 MiB to 110 MiB.");
}

#[test]
fn host_time_is_not_compared_where_only_one_side_recorded_operators() {
    let diff = against_usual(|program| (program.has_operators, program.syncs) = (true, 3), "", "unchanged");
    assert_eq!(column(&diff["warnings"], "code"), json!(["host_not_compared"]));
}

/// Sessions `a` and `b` with a run for each value.
fn repeated(values: [[f64; 3]; 2], set: fn(&mut Program, f64)) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, values) in ["a", "b"].into_iter().zip(values) {
        values.iter().enumerate().for_each(|(run, value)| {
            sandbox.write(&format!("{run}.json"), changed(|program| set(program, *value)).trace().json())
        });
        sandbox.ok(&format!("import --runs 0.json 1.json 2.json --save {name}"));
    }
    sandbox
}

#[test]
fn repeats_give_intervals_confirm_step_time_and_excuse_a_noisy_kernel() {
    let host: fn(&mut Program, f64) = |program, us| program.host_us = us;
    let diff = diff_in(&repeated([[49.0, 50.0, 51.0], [349.0, 350.0, 351.0]], host), "a b", "regressed");
    assert_eq!(
        (first_cause(&diff), &diff["step"]["interval_ns"]),
        (("idle", "other idle time (host)", 300_000), &json!([297_733, 302_267]))
    );
    diff_in(&repeated([[50.0, 400.0, 200.0], [450.0, 900.0, 410.0]], host), "a b", "unchanged");
    diff_in(
        &repeated([[480.0, 500.0, 520.0], [490.0, 515.0, 540.0]], |program, us| program.kernels[0].2 = us),
        "a b",
        "unchanged",
    );
}

#[test]
fn what_cannot_be_compared_is_refused_with_its_reason_unless_forced() {
    let reason = |diff: Value| diff["reasons"][0]["code"].clone();
    assert_eq!(reason(against_usual(|program| program.gpu = "Other GPU", "", "inconclusive")), "other_gpu");
    against_usual(|program| program.gpu = "Other GPU", "--force", "unchanged");
    assert_eq!(
        reason(against_usual(|program| program.kernels = vec![("fft", "solve", 900.0)], "", "inconclusive")),
        "other_program"
    );

    let five = |factor: f64| {
        changed(|program| {
            program.kernels = ["a", "b", "c", "d", "e"].map(|name| (name, "forward", 200.0 * factor)).into()
        })
    };
    let sandbox = sides(&five(1.0), &five(1.04));
    assert_eq!(reason(diff_in(&sandbox, "base.json new.json", "inconclusive")), "other_clocks");
    diff_in(&sandbox, "base.json new.json --force", "regressed");
    // The same move with larger grids is a larger problem.
    sandbox.write("new.json", five(1.04).trace().json().replace("[1000,1,1]", "[1040,1,1]"));
    diff_in(&sandbox, "base.json new.json", "regressed");

    let whole = five(1.0).trace().json();
    sandbox.write("new.json", &whole[..whole.len() * 9 / 10]);
    assert_eq!(reason(diff_in(&sandbox, "base.json new.json", "inconclusive")), "lost_records");
    sandbox.copy("examples/traces/clinic.sqlite.gz").copy("tests/data/formats/clinic-details.csv");
    assert_eq!(
        reason(diff_in(&sandbox, "clinic.sqlite.gz clinic-details.csv", "inconclusive")),
        "other_source"
    );
}

#[test]
fn an_empty_or_missing_side_is_an_error() {
    let sandbox = sides(&usual(), &changed(|program| program.kernels.clear()));
    let errors = ["base.json new.json", "base.json absent", "base.json base.json --focus nothing", ""]
        .map(|words| sandbox.error(&format!("diff {words} --force")));
    assert_eq!(errors, ["no_kernels", "no_session", "no_data", "no_session"]);
}

#[test]
fn gate_toml_sets_thresholds_ignores_and_budgets() {
    // gemm_64 is 3% slower, which counts, and tiny 50%, which does not.
    let sandbox =
        sides(&usual(), &changed(|program| (program.kernels[0].2, program.kernels[5].2) = (515.0, 6.0)));
    let cases = [
        ("threshold = 5", "unchanged"),
        ("min_share = 2", "unchanged"),
        ("ignore = ['GEMM']", "unchanged"),
        ("[[kernel]]\nname = 'gemm'\nthreshold = 4", "unchanged"),
        ("[[region]]\nname = 'forward'\nignore = true", "unchanged"),
        ("[[region]]\nname = 'forward'\nthreshold = 2.5", "regressed"),
        ("threshold = 5\n[[kernel]]\nname = 'tiny'\nthreshold = 40", "regressed"),
        ("threshold = 5\n[[kernel]]\nname = 'norm'\nbudget = '145 us'", "regressed"),
        ("threshold = 5\n[[region]]\nname = 'backward'\nbudget = '0.43 ms'", "regressed"),
        (
            "threshold = 5\n[budget]\ngpu_time = '1.1 ms'\nstep_time = '2 ms'\npeak_memory = '100 MiB'\ntransfer_bytes = '1 MiB'\nlaunches = 6\nsyncs = 1",
            "unchanged",
        ),
        ("threshold = 5\n[budget]\nlaunches = 5", "regressed"),
        ("threshold = 5\n[budget]\npeak_memory = '100 MB'", "regressed"),
    ];
    for (config, verdict) in cases {
        sandbox.write("store/gate.toml", config);
        println!("{config}");
        diff_in(&sandbox, "base.json new.json", verdict);
    }
    for config in [
        "treshold = 5",
        "[budget]\ngpu_time = 5",
        "[[kernel]]\nname = 'k'",
        "threshold = -1",
        "[[kernel]]\nname = 'k'\nlimit = 1",
    ] {
        sandbox.write("other.toml", config);
        assert_eq!(sandbox.error("diff base.json new.json --config other.toml"), "bad_config", "{config}");
    }
}

#[test]
fn a_summary_baseline_gives_the_same_answer_and_refuses_filters_that_it_cannot_serve() {
    let sandbox = sides(&usual(), &changed(|program| (program.kernels[0].2, program.syncs) = (515.0, 2)));
    ["import base.json", "save main --summary", "import new.json"]
        .iter()
        .for_each(|words| drop(sandbox.ok(words)));
    for flags in ["", "--focus gemm"] {
        let [mut full, mut summary] =
            ["previous", "main"].map(|base| diff_in(&sandbox, &format!("{base} {flags}"), "regressed"));
        [&mut full, &mut summary].into_iter().for_each(|diff| diff["base"]["name"] = Value::Null);
        assert_eq!(full, summary);
    }
    assert_eq!(
        [
            sandbox.error("diff main --region forward"),
            sandbox.error("diff main --skip 2"),
            sandbox.error("kernels -s main")
        ],
        ["summary_only"; 3]
    );
    let text = std::fs::read_to_string(sandbox.path("store/main.gpu.json")).unwrap();
    sandbox.write("newer.gpu.json", text.replace("\"dbg_gpu_summary\":1", "\"dbg_gpu_summary\":2"));
    sandbox.write("cut.gpu.json", &text[..text.len() / 2]);
    assert_eq!(
        [sandbox.error("diff newer.gpu.json"), sandbox.error("diff cut.gpu.json")],
        ["newer_format", "damaged_session"]
    );
}

#[test]
fn markdown_and_junit_name_the_cause_and_keep_names_as_text() {
    let sandbox = sides(
        &usual(),
        &changed(|program| program.kernels.push(("<b x=\"1\">|@all\u{1b}", "backward", 100.0))),
    );
    let markdown = sandbox.run("regressions base.json new.json --format markdown").exits(1).stdout;
    assert!(
        markdown.starts_with("**REGRESSED")
            && !markdown.contains("<b")
            && !markdown.contains("@all")
            && markdown.contains("| +100 us |"),
        "{markdown}"
    );
    let junit = sandbox
        .run("diff base.json new.json --format junit")
        .exits(1)
        .says("tests=\"8\" failures=\"2\" errors=\"0\"")
        .stdout;
    let (mut reader, mut elements) = (quick_xml::Reader::from_str(&junit), std::collections::BTreeSet::new());
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(tag) | quick_xml::events::Event::Empty(tag) => {
                elements.insert(format!("{:?}", tag.name()));
            }
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    assert!(elements.len() == 5 && !junit.contains('\u{1b}'), "{elements:?}");
}

#[test]
fn real_training_runs_name_a_spelled_out_gelu_and_a_hidden_sync() {
    let sandbox = Sandbox::new();
    ["train", "train-slow-gelu", "train-hidden-sync"].iter().for_each(|name| {
        sandbox.copy(&format!("examples/traces/{name}.sqlite.gz"));
    });
    assert_eq!(
        diff_in(&sandbox, "train.sqlite.gz train-slow-gelu.sqlite.gz", "regressed")["causes"][0]["short_name"],
        "elementwise mul bf16"
    );
    assert_eq!(
        diff_in(&sandbox, "train.sqlite.gz train-hidden-sync.sqlite.gz", "regressed")["causes"][0]["after_count"],
        53.0
    );
}

/// `steps` steps of one kernel of `gemm_us(step)`, with an optimizer of `optimizer_us` between every fourth and the next.
fn accumulating(steps: u32, optimizer_us: f64, gemm_us: fn(u32) -> f64) -> Trace {
    let mut trace = Trace::new();
    for step in 0..steps {
        let start = 5000.0 * f64::from(step);
        trace.region("step", start, 3000.0).kernel("gemm", start + 1.0, start + 2.0, gemm_us(step));
        if step % 4 == 3 {
            trace.kernel("optimizer", start + 3500.0, start + 3502.0, optimizer_us);
        }
    }
    trace
}

#[track_caller]
fn diff_of(base: &Trace, new: &Trace, flags: &str, verdict: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", base.json());
    sandbox.write("new.json", new.json());
    diff_in(&sandbox, &format!("base.json new.json {flags}"), verdict)
}

#[test]
fn work_in_every_fourth_step_is_judged_whatever_the_length_of_the_run() {
    let base = accumulating(21, 400.0, |_| 500.0);
    assert_eq!(
        first_cause(&diff_of(&base, &accumulating(21, 440.0, |_| 500.0), "", "regressed")).1,
        "optimizer"
    );
    diff_of(&base, &accumulating(24, 400.0, |_| 500.0), "", "unchanged");
    let now_and_then = accumulating(21, 400.0, |step| if step % 5 == 2 { 2000.0 } else { 500.0 });
    assert_eq!(first_cause(&diff_of(&base, &now_and_then, "", "regressed")).1, "gemm");
}

#[test]
fn a_change_outside_the_steps_is_a_warning_and_a_filter_can_judge_it() {
    let [base, new] = [1000.0, 2000.0]
        .map(|us| accumulating(21, 400.0, |_| 500.0).kernel("prefill", -4000.0, -3990.0, us).clone());
    assert_eq!(column(&diff_of(&base, &new, "", "unchanged")["warnings"], "code"), json!(["outside_steps"]));
    assert_eq!(diff_of(&base, &new, "--focus prefill", "regressed")["basis"], "total");
}

#[test]
fn more_collectives_are_not_excused_by_slightly_faster_kernels() {
    let with = |gemm_us: f64, collectives: usize| {
        changed(|program| {
            program.kernels[0].2 = gemm_us;
            program.kernels.extend(vec![("ncclKernel_AllReduce", "backward", 300.0); collectives]);
        })
    };
    diff_in(&sides(&with(500.0, 1), &with(470.0, 3)), "base.json new.json", "regressed");
}

#[test]
fn one_slow_rank_of_many_is_a_regression_and_a_missing_one_is_refused() {
    let sandbox = Sandbox::new();
    for (side, ranks, first_us) in [("base", 16, 500.0), ("new", 16, 560.0), ("fewer", 2, 500.0)] {
        for rank in 0..ranks {
            let program = changed(|program| program.kernels[0].2 = if rank == 0 { first_us } else { 500.0 });
            sandbox.write(&format!("{side}/rank{rank}.json"), program.trace().json());
        }
    }
    assert_eq!(diff_in(&sandbox, "base new", "regressed")["checks"][0]["name"], "slowest rank");
    assert_eq!(diff_in(&sandbox, "base fewer", "inconclusive")["reasons"][0]["code"], "other_ranks");
}

#[test]
fn a_budget_on_nothing_fails_and_an_ignored_region_may_launch_more() {
    let sandbox = sides(&usual(), &changed(|program| program.kernels.extend([("probe", "debug", 1.0); 5])));
    sandbox.write("store/gate.toml", "[[region]]\nname = 'debug'\nignore = true");
    diff_in(&sandbox, "base.json new.json", "unchanged");
    sandbox.write("store/gate.toml", "[[region]]\nname = 'absent'\nbudget = '1 s'");
    diff_in(&sandbox, "base.json base.json", "regressed");
}

#[test]
fn a_stale_session_does_not_shadow_the_summary_of_its_name() {
    let sandbox = sides(&usual(), &usual());
    [
        "import base.json --save main",
        "save main --summary",
        "diff main",
        "import new.json",
        "save main --summary --force",
    ]
    .iter()
    .for_each(|words| drop(sandbox.ok(words)));
    assert_eq!(sandbox.error("diff main"), "ambiguous_name");
}
