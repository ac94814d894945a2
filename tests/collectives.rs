//! Collectives: what they send, how they are matched, and who is late to them.

use crate::common::{Sandbox, Trace, column, row};
use crate::stand_in::Machine;
use serde_json::{Value, json};
use std::ops::Range;

const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL";
const STEPS: usize = 12;

/// Ranks whose collectives end together, a latency after the last has come.
struct Job {
    traces: Vec<Trace>,
    /// When each rank's GPU is free.
    now: Vec<f64>,
    /// The steps that each rank records.
    windows: Vec<Range<usize>>,
    step: usize,
    names_groups: bool,
    marks_steps: bool,
}

impl Job {
    fn new(ranks: u32) -> Self {
        Self {
            traces: (0..ranks).map(|rank| Trace { rank: Some(rank), ..Trace::new() }).collect(),
            now: vec![10.0; ranks as usize],
            windows: vec![0..STEPS; ranks as usize],
            step: 0,
            names_groups: false,
            marks_steps: true,
        }
    }

    fn launch(&mut self, rank: usize, name: &str, us: f64, args: &Value) {
        let start = self.now[rank] + 2.0;
        if self.windows[rank].contains(&self.step) {
            self.traces[rank].kernel(name, start - 1.5, start, us).with_args(args);
        }
        self.now[rank] = start + us;
    }

    fn compute(&mut self, name: &str, us: &[f64]) {
        us.iter().enumerate().for_each(|(rank, us)| self.launch(rank, name, *us, &json!({})));
    }

    fn all_reduce(&mut self, ranks: &[usize], latency_us: f64) {
        let named = json!({"Collective name": "allreduce", "In msg nelems": 5_000_000, "Out msg nelems": 5_000_000,
            "dtype": "BFloat16", "Group size": ranks.len(), "Process Group Name": "1", "Process Group Ranks": format!("{ranks:?}")});
        let args = if self.names_groups { named } else { json!({}) };
        let end = ranks.iter().map(|rank| self.now[*rank]).fold(0.0, f64::max) + latency_us;
        ranks.iter().for_each(|rank| self.launch(*rank, ALL_REDUCE, end - self.now[*rank], &args));
    }

    fn run(mut self, step: impl Fn(&mut Self)) -> Sandbox {
        for number in 0..STEPS {
            self.step = number;
            let starts = self.now.clone();
            step(&mut self);
            for (rank, start) in starts.into_iter().enumerate() {
                if self.marks_steps && self.windows[rank].contains(&number) {
                    self.traces[rank].region(
                        &format!("ProfilerStep#{number}"),
                        start,
                        self.now[rank] - start,
                    );
                }
            }
        }
        let sandbox = Sandbox::new();
        for (rank, trace) in self.traces.iter().enumerate() {
            sandbox.write(&format!("job/{rank}.json"), trace.json());
        }
        sandbox.ok("import job");
        sandbox
    }
}

/// A sandbox with four ranks in `job`, imported. Each step is a gemm of these times and an all-reduce of 100 us.
pub fn four_ranks(gemm_us: [f64; 4]) -> Sandbox {
    Job { names_groups: true, ..Job::new(4) }.run(|job| {
        job.compute("gemm", &gemm_us);
        job.all_reduce(&[0, 1, 2, 3], 100.0);
    })
}

fn straggler(sandbox: &Sandbox) -> Option<Value> {
    let findings = sandbox.json("suggest")["findings"].clone();
    findings.as_array().unwrap().iter().find(|finding| finding["code"] == "straggler").cloned()
}

#[test]
fn groups_that_share_a_kernel_are_kept_apart_whether_or_not_the_trace_names_them() {
    for names_groups in [true, false] {
        let sandbox = Job { names_groups, ..Job::new(4) }.run(|job| {
            job.compute("gemm", &[800.0; 4]);
            job.all_reduce(&[0, 1], 100.0);
            job.all_reduce(&[2, 3], 400.0);
        });
        assert_eq!(straggler(&sandbox), None);
        assert_eq!(column(&sandbox.json("ranks")["ranks"], "wait_ns"), json!([0, 0, 0, 0]));
    }
}

#[test]
fn the_straggler_is_the_slow_rank_and_not_the_partner_that_it_makes_late() {
    let sandbox = Job { names_groups: true, ..Job::new(4) }.run(|job| {
        job.compute("gemm", &[500.0, 500.0, 500.0, 800.0]);
        job.all_reduce(&[0, 1], 50.0);
        job.all_reduce(&[2, 3], 50.0);
        job.all_reduce(&[0, 2], 100.0);
        job.all_reduce(&[1, 3], 100.0);
    });
    let finding = straggler(&sandbox).unwrap();
    assert_eq!([&finding["rank"], &finding["saving_ns"]], [3, 300_000]);
    assert_eq!(finding["kernel"], "gemm");
    sandbox.ok("suggest").says("It spends 300 us more in gemm (as many launches).");
}

#[test]
fn a_straggler_s_extra_launches_and_idle_time_are_named() {
    let sandbox = Job::new(2).run(|job| {
        job.compute("gemm", &[500.0; 2]);
        job.launch(1, "gemm", 398.0, &json!({}));
        job.now[1] += 100.0;
        job.all_reduce(&[0, 1], 50.0);
    });
    sandbox.ok("suggest").says("It spends 398 us more in gemm (launches: 2 against 1), 102 us more idle.");
    let more_of = &sandbox.json("ranks")["straggler"]["more_of"];
    assert_eq!(column(more_of, "kind"), json!(["work", "idle"]));
    assert_eq!(column(more_of, "extra_ns"), json!([12 * 398_000, 12 * 102_000]));
}

#[test]
fn ranks_that_take_turns_to_be_late_have_waits_and_no_straggler() {
    let sandbox = Job::new(2).run(|job| {
        for us in [[500.0, 700.0], [700.0, 500.0]] {
            job.compute("gemm", &us);
            job.all_reduce(&[0, 1], 50.0);
        }
    });
    assert_eq!(straggler(&sandbox), None);
    assert_eq!(column(&sandbox.json("ranks")["ranks"], "wait_ns"), json!([2_400_000, 2_400_000]));
}

#[test]
fn the_wait_for_another_rank_s_profiler_is_no_straggler_and_hides_none() {
    for marks_steps in [true, false] {
        for slow_us in [500.0, 700.0] {
            let mut job = Job { marks_steps, ..Job::new(2) };
            job.now[0] += 300_000.0;
            let sandbox = job.run(|job| {
                job.compute("gemm", &[500.0, slow_us]);
                job.all_reduce(&[0, 1], 50.0);
            });
            let late = straggler(&sandbox).map(|finding| finding["rank"].clone());
            assert_eq!(late, (slow_us > 500.0).then_some(json!(1)), "{marks_steps}");
            let ranks = sandbox.json("ranks");
            assert_eq!(ranks["ranks"][1]["wait_ns"], 0);
            assert_eq!(column(&ranks["warnings"], "code"), json!(["late_start"]));
            assert!(sandbox.json("stats")["judged"]["exposed_comm_ns"].as_i64().unwrap() < 5_000_000);
        }
    }
}

#[test]
fn a_forecast_is_no_share_of_the_wait_for_another_rank_s_profiler() {
    let mut job = Job::new(2);
    job.now[0] += 300_000.0;
    let sandbox = job.run(|job| {
        job.compute("gemm", &[2500.0, 500.0]);
        job.now[1] += 2000.0;
        job.compute("norm", &[10.0, 10.0]);
        job.all_reduce(&[0, 1], 50.0);
    });
    let findings = sandbox.json("suggest --skip 0")["findings"].take();
    let gap = row(&findings, "code", "idle_gap");
    for field in ["share_pct", "forecast_pct"] {
        assert!((70.0..85.0).contains(&gap[field].as_f64().unwrap()), "{gap}");
    }
}

#[test]
fn recordings_of_other_steps_are_lined_up_by_when_their_collectives_end() {
    for windows in [[0..12, 3..12], [0..9, 0..12], [0..10, 2..12], [1..11, 0..12]] {
        let shared = windows[0].end.min(windows[1].end) - windows[0].start.max(windows[1].start);
        let sandbox = Job { windows: windows.to_vec(), marks_steps: false, ..Job::new(2) }.run(|job| {
            let size = (job.step * job.step % 7) as f64;
            job.compute("gemm", &[500.0; 2]);
            job.all_reduce(&[0, 1], 100.0 + 150.0 * size);
        });
        assert_eq!(straggler(&sandbox), None);
        let collectives = &sandbox.json("ranks")["collectives"];
        assert_eq!([&collectives[0]["calls"], &collectives[0]["wait_ns"]], [shared, 0], "{windows:?}");
    }
}

#[test]
fn bandwidth_is_over_the_true_latency() {
    let sandbox = four_ranks([500.0, 500.0, 900.0, 500.0]);
    let own = &sandbox.json("ranks")["collectives"][0];
    assert_eq!([&own["operation"], &own["group"]["ranks"]], ["all_reduce", "[0, 1, 2, 3]"]);
    assert_eq!(own["bytes"], 10_000_000);
    assert_eq!([&own["algorithm_gb_s"], &own["bus_gb_s"]], [100.0, 150.0]);
    let alone = &sandbox.json("ranks --rank 0")["unmatched"][0];
    assert_eq!([&alone["algorithm_gb_s"], &alone["bus_gb_s"]], [20.0, 30.0]);
}

fn sent(sandbox: &Sandbox, columns: &str) -> Value {
    let rows = sandbox.json(&format!("sql 'SELECT {columns} FROM collectives ORDER BY id'"))["rows"].clone();
    let values = |row: &Value| row.as_object().unwrap().values().cloned().collect::<Value>();
    rows.as_array().unwrap().iter().map(values).collect()
}

#[test]
fn pytorch_s_fields_give_the_size_as_nccl_tests_counts_it() {
    let args = |name: &str, inputs: u64, outputs: u64, dtype: &str| json!({"Collective name": name, "In msg nelems": inputs, "Out msg nelems": outputs, "dtype": dtype, "Group size": 4});
    let mut trace = Trace::new();
    trace.kernel("ncclA", 0.0, 10.0, 1.0).with_args(&args("_allgather_base", 500, 2000, "Half"));
    trace.kernel("ncclB", 2.0, 20.0, 1.0).with_args(&args(
        "reduce_scatter_tensor_coalesced",
        2000,
        500,
        "Float",
    ));
    trace.kernel("ncclC", 4.0, 30.0, 1.0).with_args(&args("send", 1000, 1000, "Long"));
    trace.kernel("ncclD", 6.0, 40.0, 1.0).with_args(&args("broadcast", 1000, 1000, "QInt3"));
    trace.op("record_param_comms", 50.0, 5.0).with_args(&args("all_to_allv", 1000, 3000, "Float8_e4m3fn"));
    trace.kernel("ncclE", 51.0, 60.0, 1.0).kernel("ncclF", 56.0, 70.0, 1.0);
    assert_eq!(
        sent(&Sandbox::with(&trace), "operation, bytes, algorithm_gb_s, bus_gb_s"),
        json!([
            ["all_gather", 4000, 4.0, 3.0],
            ["reduce_scatter", 8000, 8.0, 6.0],
            ["send", 8000, 8.0, 8.0],
            ["broadcast", null, null, null],
            ["all_to_all", 3000, 3.0, 2.25],
            [null, null, null, null]
        ])
    );
}

#[test]
fn a_receive_that_waits_for_its_stage_makes_no_straggler() {
    let sandbox = Job::new(2).run(|job| {
        let args = |name| json!({"Collective name": name, "Process Group Name": "0"});
        job.launch(0, "gemm", 498.0, &json!({}));
        job.launch(0, "ncclDevKernel_SendRecv", 20.0, &args("send"));
        job.launch(1, "ncclDevKernel_SendRecv", 520.0, &args("recv"));
    });
    assert_eq!(straggler(&sandbox), None);
    assert_eq!(row(&sandbox.json("ranks")["unmatched"], "operation", "recv")["total_ns"], 12 * 520_000);
}

fn recorded(steps: &str) -> Value {
    let machine = Machine::new();
    assert_eq!(machine.collect("", &format!("init {steps}"), 0)["warnings"], json!([]));
    sent(&machine.sandbox, "operation, bytes, group_name, group_size")
}

fn grouped(calls: &[&str]) -> String {
    let calls: String = calls.iter().map(|call| format!("nccl={call} return ")).collect();
    format!("nccl=ncclGroupStart return {calls} nccl=ncclGroupEnd kernel=ncclDevKernel return")
}

#[test]
fn the_recorder_reads_nccl_s_payloads_by_their_schemas() {
    let calls = "nccl=ncclAllReduce,10,4096 kernel=ncclDevKernel return nccl=ncclAllGather,10,100 kernel=ncclDevKernel return";
    let id = "000000000000000a";
    assert_eq!(
        recorded(&format!("communicator=ncclCommInitRankConfig,10,8 {calls}")),
        json!([["all_reduce", 4096, id, 8], ["all_gather", 800, id, 8]])
    );
    assert_eq!(
        recorded(&format!("old-nccl {calls}")),
        json!([["all_reduce", 4096, null, null], ["all_gather", null, null, null]])
    );
    // A split states its parent's size.
    let split = format!("communicator=ncclCommSplit,10,8 {calls}");
    assert_eq!(recorded(&split)[1], json!(["all_gather", null, id, null]));
    assert_eq!(
        recorded(&format!("{split} communicator=ncclCommDestroy,10,2"))[1],
        json!(["all_gather", 200, id, 2])
    );
}

#[test]
fn grouped_nccl_calls_are_one_message_of_the_kernel_that_ends_the_group() {
    let steps = [
        "communicator=ncclCommInitRank,1,2".to_owned(),
        grouped(&["ncclAllReduce,1,100", "ncclAllReduce,1,50"]),
        grouped(&["ncclSend,1,10,0", "ncclRecv,1,10,0", "ncclSend,1,20,1", "ncclRecv,1,5,1"]),
        grouped(&["ncclSend,1,10,1", "ncclRecv,1,40,1"]),
        grouped(&["ncclAllReduce,1,100", "ncclAllReduce,2,50"]),
        // A call that launches nothing leaves nothing to the next kernel.
        "nccl=ncclAllReduce,1,7 return sleep=1 kernel=ncclDevKernel".to_owned(),
    ];
    let id = "0000000000000001";
    let unknown = json!([null, null, null, null]);
    assert_eq!(
        recorded(&steps.join(" ")),
        json!([
            ["all_reduce", 150, id, 2],
            ["all_to_all", 30, id, 2],
            ["send_recv", 40, id, 2],
            unknown,
            unknown
        ])
    );
}

#[test]
fn a_payload_that_cannot_be_read_is_lost_and_harms_nothing() {
    assert_eq!(recorded("bad-nccl"), json!(vec![[(); 4]; 4]));
}

#[test]
fn what_no_known_nccl_does_gives_no_number() {
    let call = |name: &str| format!("nccl={name},1,100 kernel=ncclDevKernel return");
    let known = call("ncclAllReduce");
    for steps in [
        format!("nccl-flags=2 {known}"),
        format!("nccl-schema-type=2 {known}"),
        call("ncclAllGatherV"),
        grouped(&["ncclAllReduce,1,100", "ncclAllReduce"]),
        grouped(&["ncclAllReduce,1,100", "ncclPutSignal,1,50"]),
    ] {
        assert_eq!(recorded(&steps), json!([[null, null, null, null]]), "{steps}");
    }
    let after_unknown = format!("{} {known}", grouped(&["ncclPutSignal,1,50"]));
    assert_eq!(recorded(&after_unknown)[1][1], 100);
}

#[test]
fn the_busiest_rank_is_named_beyond_the_limit_and_not_in_a_tie() {
    let job = |gemm_us: [f64; 3]| {
        let sandbox = Sandbox::new();
        for (rank, us) in gemm_us.into_iter().enumerate() {
            sandbox.write(&format!("rank{rank}.json"), Trace::new().kernel("gemm", 0.0, 5.0, us).json());
        }
        sandbox.ok("import rank0.json rank1.json rank2.json");
        sandbox
    };
    job([100.0, 100.0, 300.0]).ok("ranks --limit 1").says("rank 2 computes the longest: 300 us");
    job([100.0; 3]).ok("ranks").says("Each of the 3 GPUs computes for 100 us");
}
