//! Tensors in PyTorch's traces, and the driver's blocks.

use super::{MIB, codes, findings};
use crate::common::{Sandbox, Trace, column};
use serde_json::{Value, json};

const SIZE: i64 = 4 << 20;

/// Steps of 1 ms. `step` gets the trace, the step's number and its start.
fn steps(count: u64, mut step: impl FnMut(&mut Trace, u64, f64)) -> Trace {
    let mut trace = Trace::new();
    for number in 0..count {
        let start = 1000.0 * number as f64;
        trace.region(&format!("ProfilerStep#{number}"), start, 1000.0).kernel(
            "work",
            start + 1.0,
            start + 5.0,
            990.0,
        );
        step(&mut trace, number, start);
    }
    trace
}

/// An allocation at `time`, inside these frames. `nn.Module: NAME` is a module.
fn allocate(trace: &mut Trace, frames: &[&str], time: f64, address: u64) {
    for (depth, frame) in (0..).map(f64::from).zip(frames) {
        trace.host("python_function", frame, time - 9.0 + depth, 18.0 - 2.0 * depth, json!({}));
    }
    trace.memory(time, address, SIZE);
}

#[test]
fn a_tensor_s_role_follows_from_the_code_that_made_it() {
    let stacks: [(&[&str], &str); 9] = [
        (&["torch/nn/modules/module.py(9): _apply"], "weights"),
        (&["torch/nn/modules/linear.py(9): __init__"], "weights"),
        (&["data.py(9): __init__"], "other"),
        (&["nn.Module: Net_0"], "activations"),
        (&["nn.Module: Net_0", "torch/nn/modules/linear.py(9): __init__"], "activations"),
        (&["torch/optim/adam.py(9): step"], "optimizer state"),
        (&["torch/optim/adam.py(9): step", "lightning/loop.py(9): closure"], "other"),
        (&["torch/optim/lbfgs.py(9): step", "nn.Module: Net_0"], "activations"),
        (
            &[
                "torch/nn/parallel/distributed.py(9): __init__",
                "torch/nn/parallel/distributed.py(9): _ddp_init_helper",
            ],
            "gradients",
        ),
    ];
    let mut trace = steps(1, |_, _, _| {});
    for (at, (frames, _)) in (1..).zip(stacks) {
        let line = format!("train.py({at}): main");
        allocate(&mut trace, &[&[line.as_str()], frames].concat(), 50.0 * at as f64, at);
    }
    let holders = &Sandbox::with(&trace).json("memory --limit 0")["holders"];
    assert_eq!(column(holders, "role"), json!(stacks.map(|(_, role)| role)), "{holders}");
}

#[test]
fn a_gradient_belongs_to_the_forward_line_and_an_optimizer_s_scratch_is_not_its_state() {
    let trace = steps(4, |trace, number, start| {
        let link = |thread| json!({"Sequence number": number, "Fwd thread id": thread});
        trace.host("python_function", "train.py(5): forward", start + 10.0, 20.0, json!({}));
        trace.host("cpu_op", "aten::mm", start + 15.0, 5.0, link(0));
        trace.host("cpu_op", "autograd::engine::evaluate_function: MmBackward0", start + 50.0, 20.0, link(1));
        trace.memory(start + 55.0, 1, 2 * SIZE);
        allocate(trace, &["train.py(9): update", "torch/optim/adam.py(9): step"], start + 100.0, 2);
        trace.memory(start + 200.0, 1, -2 * SIZE).memory(start + 201.0, 2, -SIZE);
    });
    let holders = &Sandbox::with(&trace).json("memory")["holders"];
    assert_eq!(column(holders, "role"), json!(["gradients", "optimizer scratch"]));
    assert_eq!(column(holders, "source_line"), json!(["train.py(5): forward", "train.py(9): update"]));
}

#[test]
fn activations_that_stay_are_one_finding_at_the_call_of_the_model() {
    let trace = steps(8, |trace, number, start| {
        trace.host("python_function", "train.py(7): evaluate", start + 10.0, 500.0, json!({}));
        trace.host("python_function", "nn.Module: Net_0", start + 20.0, 400.0, json!({}));
        for (at, line) in [(1, "net.py(3): attend"), (2, "net.py(8): project")] {
            allocate(trace, &[line], start + 100.0 * at as f64, 10 * number + at);
        }
    });
    let sandbox = Sandbox::with(&trace);
    let found = findings(&sandbox);
    assert_eq!(
        column(&found.clone().into(), "message"),
        json!(["train.py:7 leaves 8.00 MiB of activations behind in each step, at least 64.0 MiB so far"])
    );
    assert!(found[0]["fix"].as_str().unwrap().contains("autograd graph"));
}

#[test]
fn without_stacks_holders_go_by_their_operators() {
    let mut trace = steps(1, |_, _, _| {});
    for (at, name) in [(1, "aten::relu"), (2, "aten::mm"), (3, "aten::mm")] {
        let time = 100.0 * at as f64;
        trace.op(name, time, 50.0).op("aten::empty", time + 1.0, 5.0).memory(time + 2.0, at, SIZE);
    }
    let holders = &Sandbox::with(&trace).json("memory")["holders"];
    assert_eq!(
        [column(holders, "operator"), column(holders, "blocks")],
        [json!(["aten::mm", "aten::relu"]), json!([2, 1])]
    );
}

/// A step in which each line makes so many tensors.
fn holding(lines: &[(&str, u64)]) -> String {
    let mut trace = steps(1, |_, _, _| {});
    let each = lines.iter().flat_map(|(line, tensors)| (0..*tensors).map(move |_| *line));
    for (at, line) in (1..).zip(each) {
        allocate(&mut trace, &[line], 30.0 * at as f64, at);
    }
    trace.json()
}

#[test]
fn a_higher_peak_names_the_line_that_holds_most_of_the_change_wherever_it_has_moved() {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", holding(&[("net.py(3): load", 9), ("net.py(8): project", 1)]));
    sandbox.write("new.json", holding(&[("net.py(5): load", 9), ("net.py(10): project", 4)]));
    sandbox.write("spread.json", holding(&[("net.py(3): load", 11), ("net.py(8): project", 3)]));
    sandbox.ok("save main -s base.json --summary");
    let message = |sides: &str| sandbox.run(&format!("diff {sides} --json")).json()["message"].clone();
    let rose = "REGRESSED: peak memory of tensors rose from 40.0 MiB to 52.0 MiB, most at net.py:10.";
    assert_eq!([message("base.json new.json"), message("main new.json")], [rose, rose]);
    assert_eq!(
        message("new.json main"),
        "IMPROVED: peak memory of tensors fell from 52.0 MiB to 40.0 MiB, most at net.py:8."
    );
    assert_eq!(
        message("main spread.json"),
        "REGRESSED: peak memory of tensors rose from 40.0 MiB to 56.0 MiB."
    );
}

#[test]
fn two_leaks_are_two_findings() {
    let trace = steps(8, |trace, number, start| {
        allocate(trace, &["train.py(3): log"], start + 100.0, 10 * number + 1);
        allocate(trace, &["train.py(8): track"], start + 200.0, 10 * number + 2);
    });
    assert_eq!(codes(&Sandbox::with(&trace)), json!(["leak", "leak"]));
}

#[test]
fn what_is_gathered_for_an_epoch_and_then_dropped_is_no_leak() {
    let trace = steps(24, |trace, number, start| {
        allocate(trace, &["train.py(3): log"], start + 100.0, 1 + number % 8);
        if number % 8 == 7 {
            (1..=8).for_each(|address| _ = trace.memory(start + 500.0, address, -SIZE));
        }
    });
    assert_eq!(codes(&Sandbox::with(&trace)), json!([]));
}

#[test]
fn a_trace_that_ends_out_of_memory_says_so_on_rocm_too() {
    for device_type in [1, 6] {
        let mut trace = steps(1, |_, _, _| {});
        let mut report = |name: &str, time: u64, bytes: u64, total: u64| {
            let args = json!({"Device Type": device_type, "Device Id": 0, "Addr": time, "Bytes": bytes * MIB,
                              "Total Allocated": total * MIB, "Total Reserved": 900 * MIB});
            trace.events.push(json!({"ph": "i", "name": name, "pid": 100, "tid": 100, "ts": 1_000_000 + time, "args": args}));
        };
        report("[memory]", 100, 30, 530);
        report("[OutOfMemory]", 200, 200, 530);
        let sandbox = Sandbox::with(&trace);
        let shortage = &sandbox.json("stats")["out_of_memory"];
        let figures = ["requested_bytes", "tensor_bytes", "reserved_bytes"].map(|field| &shortage[field]);
        assert_eq!(figures, [200 * MIB, 530 * MIB, 900 * MIB]);
        assert_eq!(column(&shortage["holders"], "role"), json!(["unknown", "other"]));
        sandbox.ok("stats").says("370 MiB is free, but in pieces too small for 200 MiB");
    }
}

#[test]
fn ranks_keep_their_own_tensors() {
    let sandbox = Sandbox::new();
    for rank in [0, 1] {
        let mut trace = steps(1, |_, _, _| {});
        trace.rank = Some(rank);
        (0..=rank).for_each(|at| {
            allocate(
                &mut trace,
                &[&format!("rank{rank}.py(1): main")],
                50.0 * f64::from(at + 1),
                1 + u64::from(at),
            )
        });
        sandbox.write(&format!("{rank}.json"), trace.json());
    }
    sandbox.ok("import 0.json 1.json");
    let memory = sandbox.json("memory");
    assert_eq!([&memory["tensor_peak_bytes"], &memory["tensor_peak"]["rank"]], [8 * MIB, 1]);
    assert_eq!(column(&memory["holders"], "source_line"), json!(["rank1.py(1): main"]));
    assert_eq!(sandbox.json("memory --rank 0")["tensor_peak_bytes"], 4 * MIB);
}

#[test]
fn static_variables_are_no_blocks() {
    let sandbox = Sandbox::new();
    sandbox.copy("tests/data/sessions/healthy.gpu.db.zst").ok("import healthy.gpu.db.zst");
    let memory = sandbox.json("memory --limit 0");
    let sum = |field: &str| {
        memory["live_at_peak"].as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>()
    };
    let statics = memory["static_bytes"].as_u64().unwrap();
    assert!(
        statics > 0 && !column(&memory["largest"], "kind").as_array().unwrap().contains(&json!("static"))
    );
    assert_eq!([sum("blocks"), sum("bytes") + statics], [20, memory["peak_bytes"].as_u64().unwrap()]);
    assert_eq!(memory["tensor_peak_bytes"], Value::Null);
}
