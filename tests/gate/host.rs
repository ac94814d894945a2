//! The host's time: stalls, launches, and a pace that one run cannot judge.

use super::*;

/// Ten steps of eight kernels. The host takes `pace_us` for each, and `stall_us(step)` more before the attention.
fn stalling(pace_us: f64, kernel_us: f64, stall_us: impl Fn(usize) -> f64) -> Trace {
    Script::steps(12, |script, step| {
        script.pace_us = pace_us;
        for name in ["embed", "norm", "gemm_q", "rotary", "flash_fwd_kernel", "gemm_o", "silu", "gemm_down"] {
            script.pause(if name == "flash_fwd_kernel" { stall_us(step) } else { 0.0 });
            script.launch(name, if name == "silu" { kernel_us } else { 100.0 });
        }
    })
}

#[test]
fn a_stall_in_one_place_outweighs_faster_kernels_and_its_removal_slower_ones() {
    let smooth = stalling(150.0, 100.0, |_| 0.0);
    let stalled = stalling(150.0, 50.0, |step| if step % 2 == 0 { 3000.0 } else { 0.0 });
    let diff = diff_of(&smooth, &stalled, "", "regressed");
    assert!(
        diff["message"]
            .as_str()
            .unwrap()
            .starts_with("REGRESSED: a host stall before flash_fwd_kernel makes the GPU wait 1.")
    );
    diff_of(&stalled, &smooth, "", "improved");
    diff_of(&smooth, &stalled, "--threshold 200", "unchanged");
}

#[test]
fn a_stall_that_only_shrank_is_not_called_gone() {
    let stalled = |us: f64| stalling(150.0, 100.0, |_| us);
    let diff = diff_of(&stalled(9000.0), &stalled(3000.0), "", "improved");
    assert_eq!(
        diff["message"],
        "IMPROVED: the GPU waits 6.00 ms less per step for a host stall before flash_fwd_kernel."
    );
}

#[test]
fn where_kernels_and_a_stall_pull_against_each_other_the_step_time_decides() {
    // The host sets the pace, so the kernel's gain of 700 us wins nothing, and the stall of 400 us costs all of that.
    let slow_kernel = |stall_us: f64, silu_us: f64| {
        Script::steps(12, |script, _| {
            script.pace_us = 300.0;
            script.launch("silu", silu_us).launch("norm", 50.0).launch("rotary", 50.0).launch("gemm", 50.0);
            script.pause(stall_us).launch("flash_fwd_kernel", 50.0).launch("softmax", 50.0);
        })
    };
    diff_of(&slow_kernel(0.0, 800.0), &slow_kernel(400.0, 100.0), "", "regressed");
    diff_of(&slow_kernel(400.0, 100.0), &slow_kernel(0.0, 800.0), "", "improved");
}

#[test]
fn a_host_that_runs_ahead_does_not_make_the_step_look_short() {
    let mut script = Script::new();
    for _ in 0..12 {
        script.within("user_annotation", "step", |script| _ = script.launch("gemm", 1000.0));
    }
    script.step("step", |script| _ = script.launch("gemm", 1000.0));
    assert_eq!(diff_of(&script.trace, &script.trace, "", "unchanged")["step"]["after_ns"], 1_000_000);
}

#[test]
fn a_stall_that_comes_once_or_behind_queued_work_costs_nothing() {
    let smooth = stalling(150.0, 100.0, |_| 0.0);
    diff_of(&smooth, &stalling(150.0, 100.0, |step| if step == 7 { 90_000.0 } else { 0.0 }), "", "unchanged");
    diff_of(&stalling(5.0, 100.0, |_| 0.0), &stalling(5.0, 100.0, |_| 300.0), "", "unchanged");
}

#[test]
fn a_host_that_is_slower_everywhere_is_a_warning_in_every_format_and_never_an_improvement() {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", stalling(150.0, 100.0, |_| 2000.0).json());
    sandbox.write("new.json", stalling(450.0, 50.0, |_| 6000.0).json());
    let diff = diff_in(&sandbox, "base.json new.json", "unchanged");
    assert!(diff["message"].as_str().unwrap().ends_with("which is not judged."));
    row(&diff["warnings"], "code", "step_not_judged");
    for format in ["markdown", "junit"] {
        assert!(
            sandbox
                .ok(&format!("diff base.json new.json --format {format}"))
                .stdout
                .contains("That is not judged")
        );
    }
    for format in ["table", "csv"] {
        assert!(
            sandbox
                .ok(&format!("diff base.json new.json --format {format}"))
                .stderr
                .contains("That is not judged")
        );
    }
}

#[test]
fn many_more_launches_count_both_ways_and_obey_the_threshold() {
    let split = |parts: u32| {
        Script::steps(8, |script, _| {
            script.pace_us = 50.0;
            script.launch("gemm", 40.0).launch("norm", 40.0);
            for _ in 0..parts {
                script.launch("update", 40.0 / f64::from(parts));
            }
        })
    };
    let diff = diff_of(&split(2), &split(4), "", "regressed");
    assert!(diff["message"].as_str().unwrap().starts_with("REGRESSED: launches per step rose from 4 to 6"));
    diff_of(&split(4), &split(2), "", "improved");
    diff_of(&split(2), &split(4), "--threshold 60", "unchanged");
}

#[test]
fn what_a_graph_saves_on_the_way_to_a_launch_is_no_stall() {
    let eager = stalling(150.0, 100.0, |_| 600.0);
    let mut graphed = stalling(1.0, 100.0, |_| 0.0);
    let mut first_call = Value::Null;
    for kernel in graphed.events.iter_mut().filter(|event| event["cat"] == "kernel") {
        if kernel["name"] == "embed" {
            first_call = kernel["args"]["correlation"].clone();
        }
        kernel["args"]["correlation"] = first_call.clone();
    }
    let kernels = graphed.events.iter().filter(|event| event["cat"] == "kernel");
    let calls = Vec::from_iter(kernels.map(|kernel| kernel["args"]["correlation"].clone()));
    graphed
        .events
        .retain(|event| event["name"] != "cudaLaunchKernel" || calls.contains(&event["args"]["correlation"]));
    let causes = diff_of(&graphed, &eager, "", "regressed")["causes"].to_string();
    assert!(causes.contains("idle between launches") && !causes.contains("host stall"), "{causes}");
}
