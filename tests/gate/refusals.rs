//! What cannot be compared.

use super::*;

#[test]
fn what_cannot_be_compared_is_refused_with_its_reason_unless_forced() {
    let reason = |diff: Value| diff["reasons"][0]["code"].clone();
    assert_eq!(reason(against_usual(|program| program.gpu = "Other GPU", "", "inconclusive")), "other_gpu");
    against_usual(|program| program.gpu = "Other GPU", "--force", "unchanged");
    assert_eq!(
        reason(against_usual(
            |program| program.kernels = vec![kernel("fft", "solve", 900.0)],
            "",
            "inconclusive"
        )),
        "other_program"
    );

    let five = |factor: f64| {
        changed(|program| {
            program.kernels =
                ["a", "b", "c", "d", "e"].map(|name| kernel(name, "forward", 200.0 * factor)).into()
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
fn one_slow_rank_of_many_is_a_regression_and_a_missing_one_is_refused() {
    let sandbox = Sandbox::new();
    for (side, ranks, first_us) in [("base", 16, 500.0), ("new", 16, 560.0), ("fewer", 2, 500.0)] {
        for rank in 0..ranks {
            let program = changed(|program| program.kernels[0].us = if rank == 0 { first_us } else { 500.0 });
            sandbox.write(&format!("{side}/rank{rank}.json"), program.trace().json());
        }
    }
    assert_eq!(diff_in(&sandbox, "base new", "regressed")["checks"][0]["name"], "slowest rank");
    assert_eq!(diff_in(&sandbox, "base fewer", "inconclusive")["reasons"][0]["code"], "other_ranks");
}

#[test]
fn a_run_too_short_to_show_steps_is_no_speed_up() {
    let mut short = Trace::new();
    short.kernel("gemm", 1.0, 2.0, 1100.0);
    let diff = diff_of(&accumulating(3, 0.0, |_| 1000.0), &short, "", "inconclusive");
    assert_eq!(diff["reasons"][0]["code"], "other_length");
}

/// Epochs of ten steps, each with one kernel of `gemm_us`.
fn epochs(count: u32, step_name: &str, gemm_us: f64) -> Trace {
    let mut trace = Trace::new();
    for epoch in 0..count {
        trace.region("epoch", 30_000.0 * f64::from(epoch), 30_000.0);
        for step in 0..10 {
            let start = 3000.0 * f64::from(10 * epoch + step) + 1.0;
            trace.region(step_name, start, 2900.0).kernel("gemm", start + 1.0, start + 2.0, gemm_us);
        }
    }
    trace
}

#[test]
fn epochs_are_never_compared_with_steps() {
    let same = diff_of(&epochs(1, "batch", 1000.0), &epochs(2, "batch", 1000.0), "", "unchanged");
    assert_eq!(same["new"]["steps"]["region"], "batch");
    assert_eq!(same["gpu"]["after_ns"], 1_000_000);
    diff_of(&epochs(2, "batch", 1000.0), &epochs(1, "batch", 2000.0), "", "regressed");

    let sandbox = Sandbox::with(&epochs(1, "batch", 1000.0));
    sandbox.ok("save short --summary");
    sandbox.write("long.json", epochs(2, "batch", 1000.0).json());
    sandbox.ok("import long.json");
    diff_in(&sandbox, "short", "unchanged");
    assert_eq!(column(&sandbox.json("history")["series"], "changes"), json!([[], []]));

    let mut other = epochs(1, "iteration", 1000.0);
    other.events.retain(|event| event["name"] != "epoch");
    let refused = diff_of(&other, &epochs(2, "batch", 1000.0), "", "inconclusive");
    assert_eq!(refused["reasons"][0]["code"], "other_steps");
}

/// Five products and two other kernels, each group slowed by its own factor.
fn clocked(products: f64, others: f64) -> Trace {
    Script::steps(10, |script, _| {
        for name in ["gemm_a", "gemm_b", "gemm_c", "gemm_d", "flash_fwd_kernel"] {
            script.launch(name, 200.0 * products);
        }
        script.launch("layer_norm", 600.0 * others).launch("softmax", 500.0 * others);
    })
}

#[test]
fn products_that_all_slow_by_one_factor_are_the_clock() {
    for (base, new) in [(clocked(1.0, 1.0), clocked(1.1, 1.0)), (clocked(1.2, 1.03), clocked(1.0, 1.0))] {
        assert_eq!(diff_of(&base, &new, "", "inconclusive")["reasons"][0]["code"], "other_clocks");
    }
    diff_of(&clocked(1.0, 1.0), &clocked(1.0, 1.1), "", "regressed");
}

/// Without the GPU records that `is_lost` picks by their position.
fn losing(mut trace: Trace, is_lost: impl Fn(usize) -> bool) -> Trace {
    let mut kernels = 0..;
    trace.events.retain(|event| event["cat"] != "kernel" || !is_lost(kernels.next().unwrap()));
    trace
}

#[test]
fn launch_calls_without_records_are_a_loss_and_no_speed_up() {
    let whole = clocked(1.0, 1.0);
    let holed = losing(whole.clone(), |at| at % 7 == 2);
    assert_eq!(diff_of(&whole, &holed, "", "inconclusive")["reasons"][0]["code"], "lost_records");
    let warnings = Sandbox::with(&holed).json("stats")["warnings"].clone();
    assert!(
        row(&warnings, "code", "missing_records")["message"].as_str().unwrap().starts_with("10 launch calls")
    );

    // The steps before a lost end are whole.
    let cut = losing(whole.clone(), |at| at >= 45);
    row(&diff_of(&whole, &cut, "", "unchanged")["warnings"], "code", "missing_ends");
    assert_eq!(Sandbox::with(&cut).json("stats")["steps"]["steady"], 6);
    for (trace, is_too_low) in [(&cut, false), (&holed, true)] {
        let sandbox = Sandbox::with(trace);
        sandbox.ok("save run");
        assert_eq!(sandbox.ok("history").stderr.contains("its times are too low"), is_too_low);
    }
}

#[test]
fn launches_into_a_graph_s_capture_have_lost_nothing() {
    let mut captured = losing(clocked(1.0, 1.0), |at| (7..14).contains(&at));
    let start_us = captured.events.iter().filter(|event| event["name"] == "step").nth(1).unwrap()["ts"]
        .as_f64()
        .unwrap();
    captured.call("cudaStreamBeginCapture", start_us - 1_000_000.0, 0.5);
    assert_eq!(Sandbox::with(&captured).json("stats")["warnings"], json!([]));
}
