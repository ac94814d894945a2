//! Each finding on a trace that has that fault and no other, with its saving worked out on paper.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

/// The only finding has this code, region and saving.
#[track_caller]
fn finds_only(trace: &Trace, code: &str, region: &str, saving_us: i64) -> Value {
    let findings = Sandbox::with(trace).json("suggest")["findings"].clone();
    assert_eq!(column(&findings, "code"), json!([code]), "{findings}");
    assert_eq!(findings[0]["region"], region);
    assert_eq!(findings[0]["saving_ns"], json!(saving_us * 1000));
    findings[0].clone()
}

/// Launches with names of their own, so that no steps are found in them.
fn spaced(trace: &mut Trace, count: u32, every: f64, duration: f64) {
    for at in 0..count {
        let call = f64::from(at) * every;
        trace.kernel(&format!("k{at}"), call, call + 2.0, duration);
    }
}

#[test]
fn a_busy_gpu_has_no_findings() {
    let mut trace = Trace::new();
    spaced(&mut trace, 50, 101.0, 100.0);
    assert_eq!(Sandbox::with(&trace).json("suggest")["findings"], json!([]));
}

#[test]
fn a_pause_is_an_idle_gap_and_start_up_is_not() {
    let mut trace = Trace::new();
    trace.copy("HtoD (Pinned -> Device)", 8, 0.0, 5.0, 1.0).kernel("a", 8995.0, 9000.0, 100.0);
    trace.region("load", 9100.0, 4990.0).kernel("b", 14095.0, 14100.0, 100.0);
    finds_only(&trace, "idle_gap", "load", 5000);
}

#[test]
fn short_kernels_with_gaps_between_them_are_launch_bound() {
    let mut trace = Trace::new();
    spaced(trace.region("loop", 0.0, 1000.0), 41, 10.0, 2.0);
    finds_only(&trace, "launch_bound", "loop", 40 * 8);
}

#[test]
fn launch_overhead_on_many_lines_is_not_laid_on_one() {
    let message = |lines: u32| {
        let mut trace = Trace::new();
        for line in 0..lines {
            let length = 420.0 / f64::from(lines);
            trace.frame(&format!("net.py({}): run", line + 1), f64::from(line) * length - 1.0, length);
        }
        spaced(&mut trace, 42, 10.0, 2.0);
        Sandbox::with(&trace).json("suggest")["findings"][0]["message"].take()
    };
    assert_eq!(message(1), "net.py:1 is bound by launch overhead");
    assert_eq!(message(3), "the program is bound by launch overhead");
}

#[test]
fn pauses_that_recur_among_many_launches_are_launch_overhead_and_not_io() {
    let mut trace = Trace::new();
    trace.region("update", 0.0, 20_000.0);
    for at in 0..55 {
        let call = f64::from(at * 100 + at / 5 * 300);
        trace.kernel(&format!("k{at}"), call, call + 2.0, 100.0);
    }
    finds_only(&trace, "launch_bound", "update", 10 * 300);
}

#[test]
fn syncs_cost_the_idle_time_after_them_and_not_their_own_length() {
    let mut trace = Trace::new();
    spaced(trace.region("loop", 0.0, 20_000.0), 13, 1020.0, 1000.0);
    for at in 0..13 {
        trace.call("cudaDeviceSynchronize", f64::from(at) * 1020.0 + 3.0, 1001.0);
    }
    finds_only(&trace, "frequent_sync", "loop", 12 * 20);
}

#[test]
fn the_syncs_that_cost_most_decide_the_words() {
    let message = |after_read_us: f64, after_upload_us: f64| {
        let mut trace = Trace::new();
        let mut time = 0.0;
        for at in 0..30 {
            let (route, idle_us) = match at % 3 {
                0 => ("HtoD (Pinned -> Device)", after_upload_us),
                _ => ("DtoH (Device -> Pinned)", after_read_us),
            };
            trace.kernel(&format!("k{at}"), time, time + 2.0, 100.0).copy(
                route,
                4,
                time + 3.0,
                time + 102.0,
                1.0,
            );
            trace.call("cudaStreamSynchronize", time + 5.0, 99.0);
            time += 103.0 + idle_us;
        }
        row(&Sandbox::with(&trace).json("suggest")["findings"], "code", "frequent_sync")["message"].clone()
    };
    assert_eq!(message(20.0, 20.0), "the program reads back 20 scalars, one at a time");
    assert_eq!(message(10.0, 80.0), "the program waits for the GPU in 30 syncs");
}

#[test]
fn pageable_copies_are_priced_against_pinned_ones_and_own_their_staging_gaps() {
    let mut trace = Trace::new();
    trace.kernel("a", 0.0, 5.0, 5.0).copy("HtoD (Pinned -> Device)", 1_000_000, 6.0, 10.0, 20.0);
    trace.region("upload", 29.0, 600.0).copy("HtoD (Pageable -> Device)", 1_000_000, 30.0, 330.0, 100.0);
    trace.with_call_of(400.0);
    finds_only(&trace, "pageable_copy", "upload", (100 - 20) + 300);
}

#[test]
fn a_grid_of_ten_blocks_wastes_nine_tenths_of_a_hundred_sms() {
    let mut trace = Trace::new();
    trace.blocks = 10;
    trace.region("solve", 0.0, 10.0).kernel("narrow", 1.0, 5.0, 1000.0).kernel(
        "ring_all_reduce",
        3.0,
        1005.0,
        1000.0,
    );
    trace.kernel("cudnn::bn_bw_1C11_kernel_new", 5.0, 2005.0, 1000.0);
    let findings = Sandbox::with(&trace).json("suggest")["findings"].clone();
    let grids: Vec<_> =
        findings.as_array().unwrap().iter().filter(|finding| finding["code"] == "underfilled_grid").collect();
    assert_eq!(grids.len(), 1);
    assert_eq!(grids[0]["kernel"], "narrow");
    assert_eq!(grids[0]["saving_ns"], 900_000);
}

#[test]
fn allocating_between_launches_is_churn() {
    let mut trace = Trace::new();
    spaced(trace.region("loop", 0.0, 2000.0), 13, 100.0, 10.0);
    for start in (0..12).map(|at| f64::from(at) * 100.0) {
        trace.call("cudaFree", start + 15.0, 40.0).call("cudaMalloc", start + 56.0, 40.0);
    }
    finds_only(&trace, "alloc_churn", "loop", 12 * 90);
}

#[test]
fn memory_that_grows_with_every_step_is_a_leak() {
    let mut trace = Trace::new();
    for step in 0..6_u32 {
        let start = f64::from(step) * 1000.0;
        trace.region("step", start, 1000.0).kernel("work", start + 1.0, start + 3.0, 999.0);
        trace.memory(start + 10.0, u64::from(step + 1) << 20, 1 << 20);
    }
    let leak = finds_only(&trace, "leak", "step", 0);
    assert!(leak["message"].as_str().unwrap().contains("6.00 MiB"), "{leak}");
}

#[test]
fn a_chain_of_elementwise_kernels_could_cost_as_little_as_its_longest() {
    let mut trace = Trace::new();
    trace.region("gelu", 0.0, 10.0);
    for (functor, call, start, duration) in
        [("Mul", 1.0, 5.0, 30.0), ("Add", 3.0, 35.0, 50.0), ("Div", 5.0, 85.0, 20.0)]
    {
        let name = format!(
            "void at::native::vectorized_elementwise_kernel<4, at::native::{functor}Functor<float>>(int)"
        );
        trace.kernel(&name, call, start, duration);
    }
    finds_only(&trace, "fusible", "gelu", 50);
}

#[test]
fn the_chain_that_is_quoted_is_in_the_module_that_is_named() {
    let mut trace = Trace::new();
    let chains = [("Norm_0", ["Mul"; 3], 50.0), ("Rope_0", ["Add"; 3], 40.0), ("Rope_0", ["Div"; 3], 30.0)];
    let mut start = 5.0;
    for (call, (module, functors, us)) in (0..).map(|at| 10.0 * f64::from(at)).zip(chains) {
        trace.frame(&format!("nn.Module: {module}"), call, 9.0);
        for (at, functor) in (1..).map(f64::from).zip(functors) {
            let name = format!(
                "void at::native::vectorized_elementwise_kernel<4, at::native::{functor}Functor<float>>(int)"
            );
            trace.kernel(&name, call + at, start, us);
            start += us;
        }
        trace.kernel(&format!("gemm{call}"), call + 5.0, start, 10.0);
        start += 10.0;
    }
    let findings = Sandbox::with(&trace).json("suggest")["findings"].take();
    let finding = row(&findings, "code", "fusible");
    assert_eq!(finding["module"], "Rope");
    assert!(finding["evidence"].as_str().unwrap().ends_with("add x3."), "{finding}");
}

#[test]
fn kernels_that_xla_has_fused_are_not_told_to_fuse() {
    let mut trace = Trace::new();
    for at in 0..8 {
        trace.kernel(&format!("loop_add_fusion_{at}"), f64::from(at), f64::from(5 + 50 * at), 50.0);
    }
    assert_eq!(Sandbox::with(&trace).json("suggest")["findings"], json!([]));
}

#[test]
fn a_chain_is_told_to_fuse_with_its_own_library_s_means() {
    let fix = |prefix: &str| {
        let mut trace = Trace::new();
        for at in 0..8 {
            trace.kernel(&format!("{prefix}_{at}"), f64::from(at), f64::from(5 + 50 * at), 50.0);
        }
        row(&Sandbox::with(&trace).json("suggest")["findings"], "code", "fusible")["fix"].to_string()
    };
    assert!(fix("cupy_add__float64").contains("cupy.fuse"));
    assert!(fix("at::native::elementwise_kernel").contains("torch.compile"));
    assert!(!fix("elementwise_add").contains("torch"));
}

/// As in JAX, whose host waits for a result without a call to CUDA. Each step pauses for 10.5 ms around its upload, and
/// 3 ms in `apply`. The end of the first pause cannot hide the second, because the host still waits for each result.
#[test]
fn a_host_that_waits_for_a_result_does_not_run_ahead_in_a_forecast() {
    let mut trace = Trace::new();
    for step in 0..20 {
        let start = f64::from(step) * 17_700.0;
        trace.region("step", start, 17_700.0).region("apply", start + 10_110.0, 3000.0);
        trace.copy("HtoD (Pinned -> Device)", 1 << 20, start + 9998.0, start + 10_000.0, 100.0);
        trace.kernel("work", start + 13_098.0, start + 13_100.0, 4000.0);
        trace.copy("DtoH (Device -> Pinned)", 4, start + 17_598.0, start + 17_600.0, 2.0);
    }
    let findings = &Sandbox::with(&trace).json("suggest")["findings"];
    let forecast_ms = findings[0]["forecast_ns"].as_f64().unwrap() / 1e6;
    assert!((10.0..11.0).contains(&forecast_ms), "{findings}");
}

#[test]
fn only_communication_without_compute_beside_it_is_exposed() {
    let mut trace = Trace::new();
    trace.kernel("work", 0.0, 5.0, 100.0);
    trace.stream = 8;
    trace.region("reduce", 50.0, 10.0).kernel("ncclDevKernel_AllReduce", 52.0, 55.0, 200.0);
    finds_only(&trace, "exposed_comm", "reduce", 150);
}

#[test]
fn the_clinic_s_planted_faults_are_found_and_its_healthy_ranges_are_not_named() {
    let sandbox = Sandbox::new();
    let findings =
        &sandbox.copy("examples/traces/clinic.sqlite.gz").json("suggest -s clinic.sqlite.gz")["findings"];
    let planted = [
        ("idle_gap", "host_sleep"),
        ("pageable_copy", "pageable_copies"),
        ("launch_bound", "tiny_launches"),
        ("alloc_churn", "alloc_churn"),
        ("underfilled_grid", "underfilled"),
        ("frequent_sync", "sync_every_launch"),
        ("leak", "leak"),
    ];
    assert_eq!(column(findings, "code"), json!(planted.map(|fault| fault.0)));
    planted.iter().for_each(|(code, region)| assert_eq!(row(findings, "code", code)["region"], *region));
}

#[test]
fn a_finding_from_counters_has_a_forecast_from_the_timeline() {
    let sandbox = Sandbox::new();
    sandbox.copy("examples/traces/clinic.sqlite.gz").copy("tests/data/formats/clinic.ncu-rep");
    sandbox.ok("import clinic.sqlite.gz clinic.ncu-rep");
    let findings = sandbox.json("suggest")["findings"].take();
    // The host waits for those kernels, so nearly all that they waste is won.
    let [forecast, saving] = ["forecast_ns", "saving_ns"]
        .map(|field| row(&findings, "code", "uncoalesced")[field].as_f64().unwrap());
    assert!(forecast > 0.9 * saving && forecast <= saving, "{forecast} of {saving}");
}

#[test]
fn the_host_is_not_blamed_for_work_that_waits_in_the_queue() {
    let mut trace = Trace::new();
    let sandbox = Sandbox::with(trace.kernel("a", 0.0, 5.0, 100.0).kernel("b", 2.0, 5000.0, 100.0));
    assert_eq!(sandbox.json("suggest")["findings"], json!([]));
    sandbox.ok("stats").says("idle with work queued");
}

#[test]
fn pinned_copies_that_take_most_of_the_time_are_exposed() {
    let mut trace = Trace::new();
    trace.region("upload", 0.0, 2.0).copy("HtoD (Pinned -> Device)", 32 << 20, 0.5, 5.0, 600.0);
    trace.kernel("k", 3.0, 605.0, 400.0);
    finds_only(&trace, "exposed_copy", "upload", 600);
}

#[test]
fn a_region_that_does_not_exist_is_no_clean_bill() {
    let mut trace = Trace::new();
    spaced(trace.region("loop", 0.0, 1000.0), 41, 10.0, 2.0);
    let answer = Sandbox::with(&trace).json("suggest --region lop");
    assert_eq!(answer["findings"], json!([]));
    assert_eq!(column(&answer["warnings"], "code"), json!(["no_such_region"]));
}

/// Steps of 1 ms that keep the GPU busy, with `pause_us(step)` of waiting in or after each.
fn looping(steps: u32, is_inside: bool, pause_us: impl Fn(u32) -> f64) -> Trace {
    let mut trace = Trace::new();
    let mut start = 0.0;
    for step in 0..steps {
        let inside = if is_inside { pause_us(step) } else { 0.0 };
        trace.region("step", start, 1000.0 + inside).kernel(
            "work",
            start + inside + 1.0,
            start + inside + 2.0,
            999.0,
        );
        start += 1000.0 + pause_us(step);
    }
    trace
}

#[test]
fn slow_steady_growth_is_a_leak_and_a_pool_that_settles_is_not() {
    let growing_in = |steps: &[u32]| {
        let mut trace = looping(20, true, |_| 0.0);
        for step in steps {
            trace.memory(f64::from(*step) * 1000.0 + 10.0, u64::from(step + 1) << 20, 1 << 20);
        }
        column(&Sandbox::with(&trace).json("suggest")["findings"], "code")
    };
    assert_eq!(growing_in(&[1, 5, 9, 13, 17]), json!(["leak"]));
    assert_eq!(growing_in(&[1, 2, 3, 5, 8]), json!([]));
    assert_eq!(growing_in(&Vec::from_iter(0..10)), json!([]));
}

#[test]
fn compiling_in_the_second_step_is_warm_up_and_a_stall_that_returns_is_not() {
    let once =
        Sandbox::with(&looping(20, true, |step| if step == 1 { 900_000.0 } else { 0.0 })).json("stats");
    assert_eq!(once["steps"]["steady"], 18);
    assert_eq!(once["findings"], json!([]));
    finds_only(
        &looping(20, true, |step| if step % 5 == 1 { 49_999.0 } else { 0.0 }),
        "idle_gap",
        "step",
        10_000,
    );
}

#[test]
fn pauses_that_end_with_an_upload_point_at_the_input() {
    let mut trace = Trace::new();
    let mut start = 0.0;
    for step in 0..21 {
        let pause = if step % 4 == 3 { 8000.0 } else { 0.0 };
        trace.region("step", start, 1000.0 + pause);
        start += pause;
        trace.copy("HtoD (Pinned -> Device)", 1 << 20, start + 1.0, start + 2.0, 100.0);
        trace.kernel("work", start + 3.0, start + 102.0, 900.0);
        start += 1000.0;
    }
    Sandbox::with(&trace)
        .ok("stats")
        .says("A step takes 1.00 ms.")
        .says("so the mean is 2.90 ms.")
        .says("the GPU waits for its next input")
        .says("The pauses end with an upload.");
}

#[test]
fn fp32_products_are_priced_against_the_tensor_cores() {
    let product = |name: &str| Trace::new().region("layer", 0.0, 10.0).kernel(name, 1.0, 2.0, 1600.0).clone();
    finds_only(&product("ampere_sgemm_128x64_tn"), "fp32_matmul", "layer", 1500);
    for healthy in ["sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", "my_sgemm"] {
        assert_eq!(Sandbox::with(&product(healthy)).json("suggest")["findings"], json!([]));
    }
}

#[test]
fn the_summary_counts_the_time_between_steps() {
    let sandbox = Sandbox::with(&looping(10, false, |_| 3000.0));
    assert_eq!(sandbox.json("stats")["steps"]["between_ns"], 3_000_000);
    sandbox.ok("stats").says("A step and the time until the next take 4.00 ms.");
}

#[test]
fn a_gpu_that_is_late_for_a_collective_is_a_straggler_within_one_trace_too() {
    let mut trace = Trace::new();
    for (device, work_us) in [(0, 100.0), (1, 400.0)] {
        trace.device = device;
        trace.kernel(&format!("work{device}"), 1.0, 5.0, work_us);
        trace.kernel("ncclDevKernel_AllReduce", 2.0, 5.0 + work_us, 450.0 - work_us);
    }
    let findings = Sandbox::with(&trace).json("suggest")["findings"].clone();
    assert_eq!(column(&findings, "code"), json!(["straggler", "exposed_comm"]));
    assert_eq!(column(&findings, "saving_ns"), json!([300_000, 50_000]));
    assert_eq!(findings[0]["message"], "the other GPUs wait for GPU 1, which spends longer in work1");
}

#[test]
fn the_host_is_not_blamed_while_it_waits_for_another_gpu() {
    let mut trace = Trace::new();
    for step in 0..6 {
        let start = f64::from(step) * 5000.0;
        trace.device = 0;
        trace.region("step", start, 5000.0).kernel("main", start + 1.0, start + 3.0, 4990.0);
        trace.device = 1;
        trace.kernel("helper", start + 3.0, start + 5.0, 5.0).call(
            "cudaDeviceSynchronize",
            start + 6.0,
            4990.0,
        );
    }
    let sandbox = Sandbox::with(&trace);
    assert_eq!(sandbox.json("suggest")["findings"], json!([]));
    assert_eq!(sandbox.json("gaps --device 1")["gaps"][0]["cause"], "dependency");
}
