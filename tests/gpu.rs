//! `collect` on a real GPU: `cargo test --release --test suite gpu:: -- --ignored`.
//! They need nvcc, ncu with open counters, nsys, mpirun, and a python3 with torch, transformers, Triton, JAX and CuPy.

use crate::common::{Sandbox, column, row};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Embedded, so that the test program alone can be taken to the machine with the card.
const WORKLOADS: [(&str, &str); 16] = [
    ("clinic.cu", include_str!("../workloads/clinic.cu")),
    ("gate.cu", include_str!("../workloads/gate.cu")),
    ("endings.cu", include_str!("../workloads/endings.cu")),
    ("waste.cu", include_str!("../workloads/waste.cu")),
    ("neighbour.cu", include_str!("../workloads/neighbour.cu")),
    ("train.py", include_str!("../workloads/train.py")),
    ("module_times.py", include_str!("../workloads/module_times.py")),
    ("collectives.py", include_str!("../workloads/collectives.py")),
    ("oom.py", include_str!("../workloads/oom.py")),
    ("starved.py", include_str!("../workloads/starved.py")),
    ("turn.py", include_str!("../workloads/turn.py")),
    ("zoo.py", include_str!("../workloads/zoo.py")),
    ("sft.py", include_str!("../workloads/sft.py")),
    ("gen.py", include_str!("../workloads/gen.py")),
    ("comp.py", include_str!("../workloads/comp.py")),
    ("softmax_triton.py", include_str!("../workloads/softmax_triton.py")),
];

/// A sandbox with the card to itself: programs that share one slow each other's kernels.
pub struct Station {
    sandbox: Sandbox,
    _card: MutexGuard<'static, ()>,
}

impl std::ops::Deref for Station {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn workloads(compiled: &[&str]) -> Station {
    static CARD: Mutex<()> = Mutex::new(());
    let sandbox =
        Station { _card: CARD.lock().unwrap_or_else(PoisonError::into_inner), sandbox: Sandbox::new() };
    WORKLOADS.iter().for_each(|(name, source)| sandbox.write(name, source));
    for name in compiled {
        let words = ["-O2", "-lineinfo", "-arch=native", &format!("{name}.cu"), "-o", name];
        assert!(Command::new("nvcc").args(words).current_dir(sandbox.path("")).status().unwrap().success());
    }
    sandbox
}

/// Runs `collect FLAGS --json -- COMMAND`, and shows the summary under `--nocapture`.
fn collect(sandbox: &Sandbox, flags: &str, command: &str, status: i32) -> Value {
    let summary = sandbox.run(&format!("collect {flags} --json -- {command}")).exits(status).json();
    show(sandbox, "stats");
    summary
}

fn show(sandbox: &Sandbox, words: &str) {
    let run = sandbox.ok(words);
    println!("$ dbg gpu {words}\n{}{}", run.stdout, run.stderr);
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn has(rows: &Value, field: &str, value: &str) -> bool {
    rows.as_array().unwrap().iter().any(|row| row[field] == value)
}

#[test]
#[ignore = "needs a GPU"]
fn clinic_gives_the_counts_and_times_of_nsys() {
    let sandbox = workloads(&["clinic"]);
    let nsys = collect(&sandbox, "--with nsys", "./clinic", 0);
    let own = collect(&sandbox, "", "./clinic", 0);
    let counts = |summary: &Value| {
        ["launches", "unique_kernels", "transfers", "memsets"].map(|field| summary[field].clone())
    };
    assert_eq!((counts(&own), &own["warnings"]), ([2379, 6, 13, 1].map(Value::from), &json!([])));
    assert_eq!(counts(&own), counts(&nsys));
    assert_eq!([&own["steps"], &nsys["steps"]], [&Value::Null; 2]);
    println!("kernel time: ours {} ns, nsys {} ns", own["kernel_ns"], nsys["kernel_ns"]);
    assert!((number(&own["kernel_ns"]) / number(&nsys["kernel_ns"]) - 1.0).abs() < 0.02);
}

#[test]
#[ignore = "needs a GPU"]
fn clinic_s_allocations_are_recorded() {
    let sandbox = workloads(&["clinic"]);
    collect(&sandbox, "", "./clinic", 0);
    show(&sandbox, "memory");
    assert_eq!(sandbox.json("memory")["leaked_bytes"], 64 << 20);
}

/// Its smallest faults cost 2 ms, so they pass under the bar of 0.5% on a host that stretches the run to 350 ms.
#[test]
#[ignore = "needs a GPU"]
fn all_of_clinic_s_faults_are_found() {
    let sandbox = workloads(&["clinic"]);
    collect(&sandbox, "", "./clinic", 0);
    collect(&sandbox, "--add --with ncu", "./clinic", 0);
    show(&sandbox, "counters");
    assert_eq!(
        row(&sandbox.json("kernels")["kernels"], "short_name", "fma_chain<double, 4096>")["bound"],
        "compute"
    );
    let findings = &sandbox.json("suggest")["findings"];
    for code in [
        "idle_gap",
        "launch_bound",
        "frequent_sync",
        "pageable_copy",
        "underfilled_grid",
        "uncoalesced",
        "alloc_churn",
        "leak",
    ] {
        assert!(has(findings, "code", code), "{code} is not in {findings}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn counters_name_bank_conflicts_a_spill_and_low_occupancy_and_pass_the_healthy_kernel() {
    let sandbox = workloads(&["waste"]);
    collect(&sandbox, "--with ncu", "./waste", 0);
    show(&sandbox, "suggest");
    let findings = &sandbox.json("suggest")["findings"];
    for (kernel, code) in
        [("one_bank", "bank_conflicts"), ("local_array", "register_spill"), ("few_warps", "low_occupancy")]
    {
        assert_eq!(row(findings, "code", code)["kernel"], kernel);
    }
    assert!(!has(findings, "kernel", "padded"));
}

#[test]
#[ignore = "needs a GPU"]
fn the_backward_pass_belongs_to_its_region() {
    let sandbox = workloads(&[]);
    assert_eq!(collect(&sandbox, "", "python3 train.py --steps 12", 0)["steps"]["count"], 15);
    show(&sandbox, "breakdown backward --steady --limit 5");
    assert!((58.0..70.0).contains(&number(&sandbox.json("breakdown backward --steady")["share_pct"])));
}

#[test]
#[ignore = "needs a GPU"]
fn operators_need_no_edit_and_the_gate_knows_what_they_cost() {
    let sandbox = workloads(&[]);
    collect(&sandbox, "", "python3 train.py --steps 12", 0);
    assert_eq!(collect(&sandbox, "--ops", "python3 -m train --steps 12", 0)["host_inflated"], true);
    show(&sandbox, "breakdown aten::linear");
    assert_eq!(sandbox.json("breakdown aten::linear")["calls"], 15 * 17);
    assert_eq!(sandbox.json("breakdown aten::mm")["launches"], 15 * 34);
    assert_eq!(column(&sandbox.json("diff")["warnings"], "code"), json!(["host_not_compared"]));
}

#[test]
#[ignore = "needs a GPU"]
fn deep_joins_the_timeline_operators_stacks_and_counters() {
    let sandbox = workloads(&[]);
    collect(&sandbox, "--deep", "train.py --steps 3", 0);
    ["layers", "roofline", "breakdown aten::linear", "source GeluBackward"]
        .iter()
        .for_each(|words| show(&sandbox, words));
    let layers = sandbox.json("layers");
    assert_eq!(
        (column(&layers["layers"], "source"), &layers["failures"]),
        (json!(["native", "torch", "ncu"]), &json!([]))
    );
    assert_eq!(column(&layers["layers"], "unmatched_kernels"), json!([0, 0, 0]));
    assert!(number(&layers["layers"][1]["frames"]) > 0.0 && number(&layers["layers"][2]["kernels"]) == 10.0);
}

#[test]
#[ignore = "needs a GPU"]
fn triton_is_recorded_and_protons_result_survives_sys_exit() {
    let sandbox = workloads(&[]);
    collect(&sandbox, "", "softmax_triton.py", 0);
    assert_eq!(row(&sandbox.json("kernels")["kernels"], "name", "softmax_rows")["launches"], 30);
    sandbox.write("exits.py", "import softmax_triton, sys\nsys.exit(3)");
    assert_eq!(collect(&sandbox, "--with proton", "exits.py", 3)["source"], "proton");
    assert_eq!(sandbox.json("breakdown softmax")["launches"], 30);
}

#[test]
#[ignore = "needs a GPU"]
fn jax_and_cupy_are_recorded() {
    let sandbox = workloads(&[]);
    let jax = "import jax, jax.numpy as jnp\nf, x = jax.jit(lambda x: jnp.tanh(x @ x)), jnp.ones((1024, 1024))\nfor _ in range(25): f(x).block_until_ready()";
    let cupy = "import cupy\nx = cupy.ones(1 << 24)\nfor _ in range(25): x = cupy.sin(x)\ncupy.cuda.Device().synchronize()";
    for (name, script) in [("with_jax.py", jax), ("with_cupy.py", cupy)] {
        sandbox.write(name, script);
        collect(&sandbox, "", name, 0);
        assert!(
            column(&sandbox.json("kernels")["kernels"], "launches")
                .as_array()
                .unwrap()
                .iter()
                .any(|count| number(count) >= 25.0),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn nccl_s_ranges_close_and_a_data_loader_s_forked_workers_do_no_harm() {
    let sandbox = workloads(&[]);
    let run = sandbox.ok("collect --ops --json -- starved.py");
    show(&sandbox, "stats");
    let summary = run.json();
    assert_eq!((&summary["warnings"], &summary["steps"]["count"]), (&json!([]), &json!(24)));
    assert!(!run.stderr.contains("Leaked callback"), "{}", run.stderr);
    assert_eq!(sandbox.json("breakdown ncclCommInitRankConfig")["launches"], 0);
    assert!(summary["findings"][0]["message"].as_str().unwrap().contains("its next input"));
}

#[test]
#[ignore = "needs two GPUs, and NCCL 2.25 or later"]
fn nccl_s_payloads_give_bytes_and_groups_and_the_slow_rank_is_named() {
    let sandbox = workloads(&[]);
    sandbox.ok("collect -- torchrun --standalone --nproc-per-node 2 collectives.py");
    show(&sandbox, "ranks");
    let ranks = sandbox.json("ranks --steady");
    for (operation, mebibytes) in [("all_reduce", 64), ("all_gather", 32), ("reduce_scatter", 16)] {
        let own = row(&ranks["collectives"], "operation", operation);
        assert_eq!([&own["bytes"], &own["group"]["size"]], [mebibytes << 20, 2], "{own}");
        assert!((1.0..2000.0).contains(&own["bus_gb_s"].as_f64().unwrap()), "{own}");
    }
    assert_eq!(row(&sandbox.json("suggest")["findings"], "code", "straggler")["rank"], 1);
}

#[test]
#[ignore = "needs a GPU"]
fn forked_workers_and_their_threads_are_recorded_whole() {
    let sandbox = workloads(&[]);
    let script = "import multiprocessing, threading, torch
def work():
    x = torch.ones(1 << 20, device='cuda')
    for _ in range(100): x.sin()
    torch.cuda.synchronize()
def in_a_thread():
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
workers = [multiprocessing.get_context('fork').Process(target=job) for job in (work, in_a_thread)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]";
    sandbox.write("workers.py", script);
    for flags in ["--ops", "--with torch"] {
        assert_eq!(collect(&sandbox, flags, "workers.py", 0)["warnings"], json!([]), "{flags}");
        assert_eq!(sandbox.json("breakdown aten::sin")["launches"], 200, "{flags}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn shapes_that_torch_cannot_record_leave_the_program_s_ranges_whole() {
    let sandbox = workloads(&[]);
    let script = "import torch
compiled = torch.compile(lambda x: x.sin(), backend='aot_eager', dynamic=True)
nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], device='cuda')
for size in range(2, 8):
    with torch.cuda.nvtx.range('step'):
        nested + nested
        compiled(torch.ones(size, device='cuda')).cos()
torch.cuda.synchronize()";
    sandbox.write("nested.py", script);
    for (flags, warnings) in [("--ops", json!(["unbalanced_ranges"])), ("--ops --no-shapes", json!([]))] {
        assert_eq!(column(&collect(&sandbox, flags, "nested.py", 0)["warnings"], "code"), warnings);
        assert_eq!(sandbox.json("breakdown aten::cos --region step")["launches"], 6);
        assert_eq!(sandbox.json("breakdown aten::sin")["launches"], 6);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn ranks_under_torchrun_and_mpirun_are_labelled() {
    let sandbox = workloads(&["gate"]);
    collect(
        &sandbox,
        "--ops",
        "python3 -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 train.py --steps 3 --width 256",
        0,
    );
    let layers = &sandbox.json("layers")["layers"];
    assert_eq!(column(layers, "rank"), json!([0, 1]));
    assert_eq!(sandbox.json("breakdown aten::linear --rank 1")["calls"], 6 * 17);
    assert_eq!(
        collect(&sandbox, "", "mpirun --allow-run-as-root --oversubscribe -n 2 ./gate", 0)["launches"],
        2000
    );
    assert_eq!(sandbox.json("stats --rank 1")["launches"], 1000);
}

#[test]
#[ignore = "needs a GPU"]
fn a_target_that_dies_keeps_all_but_its_last_half_second() {
    let sandbox = workloads(&["endings"]);
    for (ending, status) in [
        ("kill", 137),
        ("term", 143),
        ("int", 130),
        ("crash", 139),
        ("_exit", 0),
        ("illegal", 1),
        ("fork", 0),
    ] {
        let run = sandbox.run(&format!("collect --json -- ./endings {ending}")).exits(status);
        let summary = run.json();
        let launched: f64 =
            run.stderr.lines().find_map(|line| line.strip_prefix("launched ")).unwrap().parse().unwrap();
        // It launches at an even pace for two seconds, and the GPU is never idle.
        let lost_s = 2.0 * (1.0 - number(&summary["launches"]) / launched);
        println!(
            "{ending}: {} of {launched} launches, {lost_s:.3} s lost; {}",
            summary["launches"],
            column(&summary["warnings"], "code")
        );
        assert!(lost_s < 0.5 && (summary["warnings"] == json!([])) == (ending == "fork"), "{ending}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn windows_limit_what_is_recorded() {
    let sandbox = workloads(&["endings"]);
    for mode in ["follow", "wait"] {
        assert_eq!(
            collect(&sandbox, &format!("--profiler-api {mode}"), "./endings window", 0)["launches"],
            100
        );
    }
    let span_ns = number(
        &collect(&sandbox, "--delay 1.3 --duration 0.5", "./endings return", 0)["devices"][0]["span_ns"],
    );
    assert!((0.2e9..0.8e9).contains(&span_ns), "{span_ns}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_script_with_its_own_profiler_costs_us_nothing_and_is_told_why_its_trace_is_empty() {
    let sandbox = workloads(&[]);
    for flags in ["", "--ops"] {
        let summary = collect(&sandbox, flags, "train.py --steps 3 --trace own.json", 0);
        assert!(has(&summary["warnings"], "code", "own_profiler"));
        assert_eq!(
            row(&sandbox.json("kernels --focus GeluCUDAKernelImpl")["kernels"], "class", "elementwise")["launches"],
            6 * 4
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn check_finds_everything_and_a_cuda_source_is_compiled_elsewhere() {
    let sandbox = workloads(&[]);
    show(&sandbox, "check");
    assert!(
        column(&sandbox.json("check")["components"], "issue").as_array().unwrap().iter().all(Value::is_null)
    );
    assert_eq!(collect(&sandbox, "", "gate.cu", 0)["launches"], 1000);
    assert!(!sandbox.path("gate").exists() && !sandbox.path("a.out").exists());
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

/// The GPU time and the launches of each kernel by its innermost module, its innermost line of the user's, and its pass.
fn places(sandbox: &Sandbox) -> Vec<Value> {
    let query = "WITH RECURSIVE place (id, module, line, pass) AS (SELECT NULL, NULL, NULL, 'forward' UNION ALL \
        SELECT site.id, iif(kind = 'module', name, module), \
        iif(kind = 'frame' AND name NOT LIKE '<%' AND name NOT LIKE 'site-packages/%', name, line), \
        iif(kind = 'backward', 'backward', pass) \
        FROM place JOIN site ON site.parent IS place.id JOIN label ON label.id = site.label) \
        SELECT short AS kernel, module, line, pass, sum(duration) AS ns, count(*) AS launches FROM work \
        JOIN variant ON variant.id = work.variant JOIN place ON place.id IS variant.site \
        LEFT JOIN kernel ON kernel.id = variant.kernel GROUP BY 1, 2, 3, 4";
    sandbox.json(&format!("sql \"{query}\""))["rows"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs a GPU"]
fn clinic_s_work_has_the_lines_that_launched_or_captured_it() {
    let sandbox = workloads(&[]);
    collect(&sandbox, "", "clinic.cu", 0);
    let source: Vec<&str> = WORKLOADS[0].1.lines().collect();
    for place in places(&sandbox) {
        let number =
            place["line"].as_str().unwrap().strip_prefix("clinic.cu(").unwrap().strip_suffix("): main");
        let text = source[number.unwrap().parse::<usize>().unwrap() - 1];
        let wanted = place["kernel"].as_str().map_or("cudaMem", |kernel| kernel.split('<').next().unwrap());
        assert!(text.contains(wanted), "{place} is at {text}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn module_times_agree_with_torch_s_profiler() {
    let sandbox = workloads(&[]);
    let mut profile = Command::new("python3");
    profile.args(["module_times.py", "--profile"]).current_dir(sandbox.path(""));
    let theirs = crate::common::Run::from(profile.output().unwrap()).exits(0).json();
    collect(&sandbox, "", "module_times.py", 0);
    let places = places(&sandbox);
    let mut worst: f64 = 0.0;
    for (key, ns) in theirs.as_object().unwrap() {
        let (module, pass) = key.split_once(' ').unwrap();
        let own = places.iter().filter(|place| place["module"] == module && place["pass"] == pass);
        let difference = own.map(|place| number(&place["ns"])).sum::<f64>() / number(ns) - 1.0;
        println!("{key}: {:.0} us, ours {:+.2}%", number(ns) / 1e3, 100.0 * difference);
        worst = worst.max(difference.abs());
    }
    assert_eq!(theirs.as_object().unwrap().len(), 2 * 2 * 7);
    assert!(worst < 0.02);
}

#[test]
#[ignore = "needs a GPU"]
fn compiled_kernels_in_a_graph_have_the_lines_that_they_fuse() {
    let sandbox = workloads(&[]);
    let script = "import torch
def gate(x, w):
    y = x @ w
    return y.sin() * y.cos()
compiled = torch.compile(gate, mode='reduce-overhead')
x = torch.ones(512, 512, device='cuda')
for _ in range(20): compiled(x, x)
torch.cuda.synchronize()";
    sandbox.write("fused.py", script);
    // The second run finds its code in the compiler's cache.
    for _ in 0..2 {
        assert_eq!(collect(&sandbox, "", "fused.py", 0)["warnings"], json!([]));
        let places = places(&sandbox);
        let launches = |line: &str| -> f64 {
            places.iter().filter(|place| place["line"] == line).map(|place| number(&place["launches"])).sum()
        };
        assert!(launches("fused.py(3): gate") >= 20.0 && launches("fused.py(4): gate") >= 20.0, "{places:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_step_without_dbg_is_near_that_of_the_same_process_with_recording_off() {
    let sandbox = workloads(&[]);
    sandbox.write("benches/paired.py", include_str!("../benches/paired.py"));
    sandbox.write("workloads/zoo.py", include_str!("../workloads/zoo.py"));
    let run = sandbox.run("collect --profiler-api wait --json -- benches/paired.py decode").exits(0);
    let printed = run.stderr.split_once("bare_ms ").unwrap().1.split(' ').next().unwrap();
    let bare_ns = 1e6 * printed.parse::<f64>().unwrap();
    let summary = run.json();
    let said_ns = number(&summary["bare_step_ns"]);
    println!("off {bare_ns}, said {said_ns}, recorded {}", summary["steps"]["wall_ns"]);
    assert!(said_ns < number(&summary["steps"]["wall_ns"]) && (said_ns / bare_ns - 1.0).abs() < 0.07);
}

#[test]
#[ignore = "needs a GPU"]
fn cudnn_s_attention_and_convolutions_have_their_arguments() {
    let sandbox = workloads(&[]);
    let script = "import torch\n\
        from torch.nn import functional\n\
        x = torch.ones(8, 16, 1024, 64, device='cuda', dtype=torch.bfloat16)\n\
        for _ in range(5):\n\
        \tfunctional.scaled_dot_product_attention(x, x, x, is_causal=True)\n\
        \tfunctional.conv2d(x, x.new_ones(32, 16, 3, 3), stride=2, padding=1)\n";
    sandbox.write("arguments.py", script);
    collect(&sandbox, "", "arguments.py", 0);
    let each = |operator: &str| {
        let shape = sandbox.json(&format!("breakdown {operator}"))["shapes"][0].take();
        number(&shape["flops"]) / number(&shape["calls"])
    };
    assert_eq!(each("aten::scaled_dot_product_attention"), 2.0 * 8.0 * 16.0 * 1024.0 * 1024.0 * 128.0 / 2.0);
    assert_eq!(each("aten::conv2d"), 2.0 * 8.0 * 32.0 * 512.0 * 32.0 * 16.0 * 9.0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_run_that_runs_out_has_pytorch_s_own_peak_and_leads_with_its_leak() {
    const KEPT_BYTES: u64 = 250 << 20;
    let sandbox = workloads(&[]);
    for expandable in ["False", "True"] {
        let command = format!("env PYTORCH_CUDA_ALLOC_CONF=expandable_segments:{expandable} python3 oom.py");
        let summary = collect(&sandbox, "", &command, 1);
        show(&sandbox, "memory");
        let truth = std::fs::read_to_string(sandbox.path("truth.txt")).unwrap();
        let truth: Vec<u64> = truth.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let [peak, reserved, kept] = truth[..] else { panic!("{truth:?}") };
        assert_eq!([&summary["tensor_peak_bytes"], &summary["reserved_peak_bytes"]], [peak, reserved]);

        let first = &summary["findings"][0];
        assert_eq!([&first["code"], &first["source_line"]], ["out_of_memory", "oom.py(13): track"]);
        let holders = &summary["out_of_memory"]["holders"];
        assert_eq!(holders[0]["source_line"], first["source_line"]);
        // The request that fails may come while that line holds its temporary too.
        assert!((kept..=kept + 1).contains(&(holders[0]["bytes"].as_u64().unwrap() / KEPT_BYTES)));

        let memory = sandbox.json("memory --limit 0");
        assert_eq!(memory["growth"][0]["bytes_per_step"], KEPT_BYTES);
        let bytes_of = |role| number(&row(&memory["roles"], "role", role)["bytes"]);
        assert!((bytes_of("optimizer state") / bytes_of("weights") - 2.0).abs() < 0.1);
        assert!(number(&memory["peak_bytes"]) >= reserved as f64);
    }
}
