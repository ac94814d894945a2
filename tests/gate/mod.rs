//! `diff`, on made-up programs whose verdicts can be worked out on paper.

mod ci;
mod host;
mod inputs;
mod kinds;
mod places;
mod properties;
mod refusals;
mod rule;
mod script;

use crate::common::{Sandbox, Trace, column, row};
use script::Script;
use serde_json::{Value, json};

/// A step uploads, runs its kernels one after another, and waits. Times are microseconds; a step has 1000 of GPU work.
#[derive(Clone)]
struct Program {
    steps: u32,
    kernels: Vec<Kernel>,
    upload: Upload,
    /// Further syncs, with 30 us of idle time after each.
    syncs: u32,
    host_us: f64,
    peak_mib: i64,
    gpu: &'static str,
    has_operators: bool,
}

#[derive(Clone, Copy)]
struct Kernel {
    name: &'static str,
    region: &'static str,
    us: f64,
}

#[derive(Clone, Copy)]
struct Upload {
    route: &'static str,
    bytes: u64,
    us: f64,
}

fn kernel(name: &'static str, region: &'static str, us: f64) -> Kernel {
    Kernel { name, region, us }
}

fn usual() -> Program {
    Program {
        steps: 10,
        kernels: vec![
            kernel("gemm_64", "forward", 500.0),
            kernel("mixed", "forward", 10.0),
            kernel("mixed", "forward", 10.0),
            kernel("mixed", "backward", 280.0),
            kernel("norm", "backward", 146.0),
            kernel("tiny", "backward", 4.0),
        ],
        upload: Upload { route: "HtoD (Pinned -> Device)", bytes: 1 << 20, us: 50.0 },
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
        let mut trace = Trace::new();
        let mut now = 0.0;
        trace.gpu = self.gpu.to_owned();
        trace.memory(0.0, 1, self.peak_mib << 20);
        for step in 0..self.steps {
            let begin = now;
            now += self.host_us;
            trace.copy(self.upload.route, self.upload.bytes, now, now + 2.0, self.upload.us);
            let mut free = now + 2.0 + self.upload.us;
            for (at, Kernel { name, region, us }) in self.kernels.iter().enumerate() {
                now += 3.0;
                if (at as u32) < self.syncs {
                    trace.call("cudaStreamSynchronize", now, free - now + 1.0);
                    now = free + 28.0;
                    free += 30.0;
                }
                let us = us * if step == 0 { 3.0 } else { 1.0 };
                trace.region(region, now, 2.0).kernel(name, now, free, us);
                if self.has_operators {
                    trace.op(&format!("op{at}"), now, 1.5);
                }
                free += us;
            }
            trace.call("cudaDeviceSynchronize", now + 3.0, free - now - 2.0);
            trace.region("step", begin, free + 2.0 - begin);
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
