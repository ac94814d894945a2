//! What counts as a regression, and how it is explained.

use super::*;

#[test]
fn one_kernel_slowed_by_three_percent_fails_and_is_named_with_its_region() {
    let diff = against_usual(|program| program.kernels[0].us = 515.0, "", "regressed");
    assert_eq!(first_cause(&diff), ("kernel", "gemm_64", 15_000));
    assert_eq!(diff["causes"][0]["region"], "forward");
    assert_eq!(
        diff["message"],
        "REGRESSED: GPU work per step rose 1.5%, from 1.00 ms to 1.01 ms. The largest change is gemm_64 (+15.0 us) in forward."
    );
    against_usual(|program| program.kernels[0].us = 515.0, "--threshold 5", "unchanged");
    against_usual(|program| program.kernels[0].us = 515.0, "--ignore gemm", "unchanged");
    against_usual(|program| program.kernels[0].us = 515.0, "--region backward", "unchanged");
    against_usual(|program| program.kernels[0].us = 485.0, "", "improved");
}

#[test]
fn run_length_the_host_s_pace_copy_speed_and_a_tiny_kernel_raise_no_alarm() {
    let change = |program: &mut Program| {
        program.steps = 37;
        program.host_us = 90.0;
        program.upload.us = 90.0;
        program.kernels[5].us = 8.0;
    };
    let diff = against_usual(change, "", "unchanged");
    assert_eq!(diff["causes"], json!([]));
    assert_eq!(diff["step"]["delta_ns"], 84_000);
}

#[test]
fn one_preempted_launch_raises_no_alarm() {
    let sandbox = sides(&usual(), &usual());
    let mut trace = usual().trace();
    trace.events.iter_mut().filter(|event| event["name"] == "norm").nth(5).unwrap()["dur"] = json!(900.0);
    sandbox.write("new.json", trace.json());
    diff_in(&sandbox, "base.json new.json", "unchanged");
}

#[test]
fn a_change_in_one_problem_size_is_not_hidden_by_the_others() {
    assert_eq!(
        first_cause(&against_usual(|program| program.kernels[3].us = 308.0, "", "regressed")),
        ("kernel", "mixed", 28_000)
    );
}

#[test]
fn the_verdict_is_the_net_and_the_rows_add_up_with_new_and_vanished_kernels() {
    let swap = |us: f64| {
        move |program: &mut Program| drop(program.kernels.splice(4..5, [kernel("part", "backward", us); 2]))
    };
    against_usual(swap(73.0), "", "unchanged");
    let diff = against_usual(swap(100.0), "", "regressed");
    assert_eq!(
        column(&diff["causes"], "name"),
        json!(["part", "norm", "3 other kernels", "other copies and memsets", "other idle time (host)"])
    );
    assert_eq!(column(&diff["causes"], "delta_ns"), json!([200_000, -146_000, 0, 0, 0]));
    assert_eq!(diff["gpu"]["delta_ns"], 54_000);
    assert_eq!(diff["causes"][0]["fate"], "new");
    assert_eq!(diff["causes"][1]["fate"], "gone");
}

#[test]
fn many_small_moves_count_as_a_whole() {
    let many = |factor: f64| {
        changed(|program| {
            let name = |at: usize| &*format!("k{at}").leak();
            program.kernels = (0..100)
                .map(|at| kernel(name(at), "forward", 10.0 * if at % 2 == 0 { factor } else { 1.0 }))
                .collect();
        })
    };
    let diff = diff_in(&sides(&many(1.0), &many(1.1)), "base.json new.json", "regressed");
    assert_eq!(first_cause(&diff).2, 1000);
    assert_eq!(diff["gpu"]["delta_ns"], 50_000);
}

#[test]
fn a_renamed_kernel_reads_as_one_change_by_position_or_by_operator() {
    for has_operators in [false, true] {
        let base = Program { has_operators, ..usual() };
        let mut new = base.clone();
        new.kernels[0] = kernel("nvjet_128", "forward", 560.0);
        let diff = diff_in(&sides(&base, &new), "base.json new.json", "regressed");
        assert_eq!(first_cause(&diff), ("kernel", "nvjet_128", 60_000));
        assert_eq!(diff["causes"][0]["renamed_from"], "gemm_64");
        assert!(!has_operators || row(&diff["ops"], "name", "op0")["delta_ns"] == 60_000);
    }
}

#[test]
fn copy_time_counts_when_the_bytes_or_the_pinning_changed() {
    let diff = against_usual(
        |program| {
            program.upload.bytes = 2 << 20;
            program.upload.us = 100.0;
        },
        "",
        "regressed",
    );
    assert_eq!(first_cause(&diff), ("transfer", "memcpy H2D pinned", 50_000));
    let diff = against_usual(
        |program| {
            program.upload.route = "HtoD (Pageable -> Device)";
            program.upload.us = 200.0;
        },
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
    assert_eq!(diff["message"], "REGRESSED: peak memory of tensors rose from 100 MiB to 110 MiB.");
}

#[test]
fn host_time_is_not_compared_where_only_one_side_recorded_operators() {
    let diff = against_usual(
        |program| {
            program.has_operators = true;
            program.syncs = 3;
        },
        "",
        "unchanged",
    );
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
    let diff = diff_in(&repeated([[499.0, 500.0, 501.0], [799.0, 800.0, 801.0]], host), "a b", "regressed");
    assert_eq!(first_cause(&diff), ("idle", "other idle time (host)", 300_000));
    assert_eq!(diff["step"]["interval_ns"], json!([296_487, 303_513]));
    assert_eq!(diff["message"], "REGRESSED: the time per step rose 20%, from 1.50 ms to 1.80 ms.");
    diff_in(&repeated([[499.0, 500.0, 501.0], [600.0, 610.0, 1500.0]], host), "a b", "regressed");
    diff_in(&repeated([[500.0, 850.0, 650.0], [900.0, 1350.0, 860.0]], host), "a b", "unchanged");
    diff_in(
        &repeated([[480.0, 500.0, 520.0], [490.0, 515.0, 540.0]], |program, us| program.kernels[0].us = us),
        "a b",
        "unchanged",
    );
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
            program.kernels[0].us = gemm_us;
            program.kernels.extend(vec![kernel("ncclKernel_AllReduce", "backward", 300.0); collectives]);
        })
    };
    diff_in(&sides(&with(500.0, 1), &with(470.0, 3)), "base.json new.json", "regressed");
}

/// One pass through `layers` equal layers, with a region around it if it has a name.
fn one_pass(region: Option<&str>, layers: u32) -> Trace {
    let mut trace = Trace::new();
    for layer in 0..layers {
        let start = 200.0 * f64::from(layer);
        trace.kernel("gemm", start + 1.0, start + 2.0, 80.0).kernel("norm", start + 5.0, start + 90.0, 20.0);
    }
    if let Some(name) = region {
        trace.region(name, 0.0, 200.0 * f64::from(layers));
    }
    trace
}

#[test]
fn more_layers_in_a_lone_step_are_a_regression_and_without_a_region_a_warning() {
    for name in ["step", "ProfilerStep#6"] {
        let diff = diff_of(&one_pass(Some(name), 12), &one_pass(Some(name), 24), "", "regressed");
        assert_eq!(diff["gpu"]["delta_ns"], 1_200_000);
        assert_eq!(diff["base"]["steps"]["count"], 1);
    }
    let diff = diff_of(&one_pass(None, 12), &one_pass(None, 24), "", "unchanged");
    assert_eq!(column(&diff["warnings"], "code"), json!(["inferred_steps"]));
}

#[test]
fn a_much_slower_copy_and_lost_overlap_are_not_judged_but_are_told() {
    let diff = against_usual(|program| program.upload.us = 250.0, "", "unchanged");
    assert_eq!(column(&diff["warnings"], "code"), json!(["not_judged"]));

    let second_at = |offset: f64| {
        let mut trace = Trace::new();
        for start in (0..5).map(|step| 1000.0 * f64::from(step)) {
            trace.stream = 7;
            trace.region("step", start, 900.0).kernel("a", start + 1.0, start + 5.0, 300.0);
            trace.stream = 8;
            trace.kernel("b", start + 3.0, start + 5.0 + offset, 300.0);
        }
        trace
    };
    let diff = diff_of(&second_at(0.0), &second_at(300.0), "", "unchanged");
    assert_eq!(column(&diff["warnings"], "code"), json!(["less_overlap"]));
}

#[test]
fn a_trace_without_the_host_s_calls_is_not_one_without_syncs() {
    let whole = changed(|program| program.syncs = 6).trace();
    let mut gpu_alone = whole.clone();
    gpu_alone.events.retain(|event| event["cat"] != "cuda_runtime");
    let diff = diff_of(&gpu_alone, &whole, "--step step", "unchanged");
    row(&diff["warnings"], "code", "host_not_compared");
}

/// Steps with a `gemm` of `forward_us` in `forward`, and five more of 100 us in `evaluate` in every tenth.
fn evaluating(steps: u32, forward_us: f64) -> Trace {
    let mut trace = Trace::new();
    for step in 0..steps {
        let start = 5000.0 * f64::from(step);
        trace.region("step", start, 4000.0).region("forward", start, 10.0).kernel(
            "gemm",
            start + 1.0,
            start + 2.0,
            forward_us,
        );
        for call in (0..5).filter(|_| step % 10 == 9).map(|at| start + 2000.0 + 200.0 * f64::from(at)) {
            trace.region("evaluate", call, 10.0).kernel("gemm", call + 1.0, call + 2.0, 100.0);
        }
    }
    trace
}

#[test]
fn an_evaluation_with_the_training_s_kernels_compares_at_any_length_and_hides_nothing() {
    for (before, after) in [(20, 29), (29, 100), (20, 30), (40, 8)] {
        diff_of(&evaluating(before, 200.0), &evaluating(after, 200.0), "", "unchanged");
    }
    row(
        &diff_of(&evaluating(8, 200.0), &evaluating(40, 200.0), "", "unchanged")["warnings"],
        "code",
        "rare_work",
    );
    let diff = diff_of(&evaluating(20, 200.0), &evaluating(29, 210.0), "", "regressed");
    assert_eq!(row(&diff["regions"], "name", "forward")["delta_ns"], 10_000);
}

/// One process on each of four GPUs, with the kernel that `kernel(process)` names and times in each of ten steps.
fn processes(kernel: fn(u32) -> (&'static str, f64)) -> Trace {
    let mut all = Trace::new();
    for process in 0..4 {
        let known = all.events.len();
        let (name, us) = kernel(process);
        all.device = process;
        for start in (0..10).map(|step| 2000.0 * f64::from(step)) {
            all.region("step", start, 2000.0).kernel(name, start + 1.0, start + 2.0, us);
        }
        for event in all.events[known..].iter_mut().filter(|event| event["cat"] != "kernel") {
            event["pid"] = (200 + process).into();
            event["tid"] = (200 + process).into();
        }
    }
    all
}

#[test]
fn the_processes_of_one_trace_are_averaged_and_the_slowest_is_watched() {
    let usual = processes(|_| ("gemm_a", 1000.0));
    let retuned = processes(|process| (if process == 0 { "gemm_b" } else { "gemm_a" }, 1000.0));
    assert_eq!(diff_of(&usual, &retuned, "", "unchanged")["gpu"]["after_ns"], 1_000_000);
    let one_slow = processes(|process| ("gemm_a", if process == 2 { 1060.0 } else { 1000.0 }));
    assert_eq!(diff_of(&usual, &one_slow, "", "regressed")["checks"][0]["name"], "slowest rank");
}

#[test]
fn a_kernel_of_a_later_rank_alone_is_compared_per_step() {
    let sandbox = Sandbox::new();
    for steps in [10, 15] {
        for (rank, name) in [(0, "embed"), (1, "head")] {
            let mut trace = changed(|program| {
                program.steps = steps;
                program.kernels[0].name = name;
            })
            .trace();
            trace.rank = Some(rank);
            sandbox.write(&format!("{rank}.json"), trace.json());
        }
        sandbox.ok("import 0.json 1.json");
    }
    for name in ["embed", "head"] {
        assert_eq!(diff_in(&sandbox, &format!("--focus {name}"), "unchanged")["basis"], "step");
        assert_eq!(sandbox.json(&format!("history --kernel {name}"))["runs"][0]["value_ns"], 500_000);
    }
}
