//! Builds a PyTorch profiler trace. Times are microseconds from an arbitrary start.

use serde_json::{Value, json};

/// Kineto takes a timestamp of 0 for a lost one.
const ORIGIN_US: f64 = 1_000_000.0;
const PID: u64 = 100;

#[derive(Clone)]
pub struct Trace {
    pub events: Vec<Value>,
    pub gpu: String,
    pub rank: Option<u32>,
    /// These apply to what is added from here on. Thread 100 is the main thread.
    pub thread: u64,
    pub device: u32,
    pub stream: u32,
    pub blocks: u32,
}

impl Trace {
    /// On a card with 100 SMs.
    pub fn new() -> Self {
        Self {
            events: Vec::new(),
            gpu: "Test GPU".into(),
            rank: None,
            thread: PID,
            device: 0,
            stream: 7,
            blocks: 1000,
        }
    }

    pub fn host(&mut self, category: &str, name: &str, start: f64, duration: f64, args: Value) -> &mut Self {
        let ts = ORIGIN_US + start;
        let tid = self.thread;
        self.events.push(json!({"ph": "X", "cat": category, "name": name, "pid": PID, "tid": tid, "ts": ts, "dur": duration, "args": args}));
        self
    }

    pub fn region(&mut self, name: &str, start: f64, duration: f64) -> &mut Self {
        self.host("user_annotation", name, start, duration, json!({}))
    }

    pub fn op(&mut self, name: &str, start: f64, duration: f64) -> &mut Self {
        self.host("cpu_op", name, start, duration, json!({}))
    }

    pub fn frame(&mut self, name: &str, start: f64, duration: f64) -> &mut Self {
        self.host("python_function", name, start, duration, json!({}))
    }

    /// A runtime call that launches nothing, such as `cudaDeviceSynchronize`.
    pub fn call(&mut self, name: &str, start: f64, duration: f64) -> &mut Self {
        self.host("cuda_runtime", name, start, duration, json!({}))
    }

    /// Work whose launch call, of 1 us, began at `call`.
    fn work(
        &mut self,
        [category, name, api]: [&str; 3],
        [call, start, duration]: [f64; 3],
        mut args: Value,
    ) -> &mut Self {
        let correlation = self.events.len() + 1;
        self.host("cuda_runtime", api, call, 1.0, json!({"correlation": correlation}));
        args["correlation"] = correlation.into();
        args["device"] = self.device.into();
        args["stream"] = self.stream.into();
        let ts = ORIGIN_US + start;
        let pid = self.device;
        let tid = self.stream;
        self.events.push(json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": duration, "args": args}));
        self
    }

    pub fn kernel(&mut self, name: &str, call: f64, start: f64, duration: f64) -> &mut Self {
        let args = json!({"grid": [self.blocks, 1, 1], "block": [256, 1, 1], "registers per thread": 32, "shared memory": 0});
        self.work(["kernel", name, "cudaLaunchKernel"], [call, start, duration], args)
    }

    /// Lets the call that launched the last work take this long.
    pub fn with_call_of(&mut self, duration: f64) -> &mut Self {
        let call = self.events.len() - 2;
        self.events[call]["dur"] = json!(duration);
        self
    }

    /// Takes the launch call of the last work out of the trace.
    pub fn without_call(&mut self) -> &mut Self {
        self.with_args(&json!({"correlation": u32::MAX - self.events.len() as u32}));
        self.events.remove(self.events.len() - 2);
        self
    }

    /// Adds arguments to the last event.
    pub fn with_args(&mut self, args: &Value) -> &mut Self {
        let own = self.events.last_mut().unwrap()["args"].as_object_mut().unwrap();
        own.extend(args.as_object().unwrap().clone());
        self
    }

    /// `route` is as in Kineto's names: `HtoD (Pageable -> Device)`.
    pub fn copy(&mut self, route: &str, bytes: u64, call: f64, start: f64, duration: f64) -> &mut Self {
        self.work(
            ["gpu_memcpy", &format!("Memcpy {route}"), "cudaMemcpyAsync"],
            [call, start, duration],
            json!({"bytes": bytes}),
        )
    }

    /// An allocation, or with negative `bytes` a release.
    pub fn memory(&mut self, time: f64, address: u64, bytes: i64) -> &mut Self {
        let args = json!({"Device Type": 1, "Device Id": self.device, "Addr": address, "Bytes": bytes});
        self.events.push(json!({"ph": "i", "name": "[memory]", "pid": PID, "tid": self.thread, "ts": ORIGIN_US + time, "args": args}));
        self
    }

    pub fn json(&self) -> String {
        let card = |id| {
            json!({"id": id, "name": self.gpu, "numSms": 100, "computeMajor": 9, "computeMinor": 0, "warpSize": 32,
                   "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 233472})
        };
        let cards = [card(0), card(1)];
        let rank = json!({"rank": self.rank});
        json!({"schemaVersion": 1, "deviceProperties": cards, "distributedInfo": rank, "traceEvents": self.events}).to_string()
    }
}
