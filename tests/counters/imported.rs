//! The GPU metrics of an Nsight Systems export. Its times are exact, so what the queries make of samples is tested here.

use super::*;
use crate::common::{Sandbox, Trace};

const SAMPLE_US: i64 = 100;
const TABLES: &str = "
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, demangledName);
    CREATE TABLE TARGET_INFO_GPU (id, name, memoryBandwidth);
    CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
    CREATE TABLE TARGET_INFO_GPU_METRICS (typeId, metricId, metricName);
    CREATE TABLE GPU_METRICS (timestamp, typeId, metricId, value);
    INSERT INTO TARGET_INFO_GPU VALUES (3, 'Card', 1000000000000);
    INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (3, 0, 1);";
/// Its last byte is the system's number of the card.
const TYPE: i64 = 1 << 48 | 3;
const METRICS: [&str; 5] =
    ["SMs Active", "SM Issue", "Tensor Active", "DRAM Read Bandwidth", "DRAM Write Bandwidth"];

#[derive(Clone, Copy)]
struct Launch {
    name: &'static str,
    start_us: i64,
    us: i64,
    stream: i64,
    /// In the order of `METRICS`.
    loads: [i64; 5],
}

fn launch(name: &'static str, start_us: i64, us: i64, loads: [i64; 5]) -> Launch {
    Launch { name, start_us, us, stream: 7, loads }
}

fn launches() -> Vec<Launch> {
    let mut all = vec![
        launch("copy", 1030, 2000, [100, 10, 0, 50, 40]),
        launch("short", 3030, 10, [100, 90, 0, 0, 0]),
        launch("gemm", 3040, 2000, [100, 30, 80, 10, 10]),
        launch("left", 6000, 1000, [50, 10, 0, 40, 0]),
        Launch { stream: 8, ..launch("right", 6000, 1000, [50, 40, 0, 0, 0]) },
        launch("lonely", 8000, 1000, [2, 1, 0, 0, 0]),
        launch("middling", 10_000, 1000, [100, 20, 0, 20, 10]),
        launch("sparse", 12_040, 10, [100, 90, 0, 0, 0]),
    ];
    all.extend((0..50).map(|at| launch("many", 14_000 + 20 * at, 10, [100, 20, 0, 40, 40])));
    all.push(launch("late", 19_000, 1000, [100, 90, 0, 0, 0]));
    all
}

/// Imports those launches, sampled for their first 16 ms, after `change` was made to the tables.
fn imported(change: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    let db = rusqlite::Connection::open(sandbox.path("report.sqlite")).unwrap();
    db.execute_batch(&format!("BEGIN; {TABLES}")).unwrap();
    let all = launches();
    for (own, id) in all.iter().zip(0..) {
        db.execute("INSERT INTO StringIds VALUES (?, ?)", (id, own.name)).unwrap();
        let row = (1000 * own.start_us, 1000 * (own.start_us + own.us), own.stream, id);
        db.execute("INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, 0, ?, ?)", row).unwrap();
    }
    for (name, id) in METRICS.into_iter().zip(0..) {
        let row = (TYPE, id, format!("{name} [Throughput %]"));
        db.execute("INSERT INTO TARGET_INFO_GPU_METRICS VALUES (?, ?, ?)", row).unwrap();
    }
    for end_us in (0..=160).map(|at| at * SAMPLE_US) {
        let inside_us =
            |own: &Launch| (end_us.min(own.start_us + own.us) - own.start_us.max(end_us - SAMPLE_US)).max(0);
        for metric in 0..METRICS.len() {
            let pct = all.iter().map(|own| own.loads[metric] * inside_us(own)).sum::<i64>() / SAMPLE_US;
            db.execute(
                "INSERT INTO GPU_METRICS VALUES (?, ?, ?, ?)",
                (1000 * end_us, TYPE, metric as i64, pct),
            )
            .unwrap();
        }
    }
    db.execute_batch(&format!("{change}; COMMIT")).unwrap();
    let summary = sandbox.json("import report.sqlite");
    (sandbox, summary)
}

#[track_caller]
fn assert_copy_is_measured(sandbox: &Sandbox) {
    assert_near(&row(&sandbox.json("kernels")["kernels"], "name", "copy")["dram_pct"], 90.0);
}

#[test]
fn a_kernel_has_its_own_samples_or_is_pooled_or_marked() {
    let (sandbox, summary) = imported("");
    assert_eq!(warnings(&summary), json!([]));
    let kernels = &sandbox.json("kernels 20")["kernels"];
    let expected = [
        ("copy", json!(["inside", "memory", 90.0])),
        ("gemm", json!(["inside", "compute", 20.0])),
        ("lonely", json!(["inside", "latency", 0.0])),
        // It may be bound by a unit that is not sampled.
        ("middling", json!(["inside", null, 30.0])),
        ("many", json!(["pooled", "memory", 80.0])),
        ("short", json!(["too_short", null, null])),
        ("sparse", json!(["too_short", null, null])),
        ("left", json!(["overlapped", null, null])),
        ("right", json!(["overlapped", null, null])),
        ("late", json!(["missed", null, null])),
    ];
    for (name, expected) in expected {
        let kernel = row(kernels, "name", name);
        let dram_pct = kernel["dram_pct"].as_f64().map(f64::round);
        assert_eq!(json!([kernel["sampling"], kernel["bound"], dram_pct]), expected, "{name}");
    }
}

#[test]
fn a_kernel_s_shapes_have_figures_of_their_own_and_count_by_their_time() {
    // `gemm` becomes another shape of `copy`, and has four more launches after the last sample.
    let (sandbox, _) = imported(
        "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridX DEFAULT 1;
         ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridY DEFAULT 1;
         ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridZ DEFAULT 1;
         UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET demangledName = 0, gridX = 2 WHERE demangledName = 2;
         INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL
         SELECT column1, column1 + 2000000, 0, 7, 0, 2, 1, 1 FROM (VALUES (30000000), (32000000), (34000000), (36000000))",
    );
    let inspection = sandbox.json("inspect copy");
    assert_near(&inspection["shapes"][0]["sampled"]["dram_pct"], 20.0);
    assert_near(&inspection["shapes"][1]["sampled"]["dram_pct"], 90.0);
    assert_near(&inspection["counters"]["dram_pct"], (5.0 * 20.0 + 90.0) / 6.0);
}

#[test]
fn a_kernel_has_no_figures_if_the_shape_with_most_of_its_time_was_missed() {
    // `copy` has taken 2 ms, and runs on another grid after the last sample.
    for (late_ns, sampling) in [(1_000_000, "inside"), (3_000_000, "missed")] {
        let (sandbox, _) = imported(&format!(
            "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridX DEFAULT 1;
             ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridY DEFAULT 1;
             ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD gridZ DEFAULT 1;
             INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (30000000, 30000000 + {late_ns}, 0, 7, 0, 2, 1, 1)"
        ));
        let kernels = sandbox.json("kernels")["kernels"].take();
        let copy = row(&kernels, "name", "copy");
        assert_eq!(copy["sampling"], sampling);
        assert_eq!(copy["bound"].is_null(), sampling == "missed");
    }
}

#[test]
fn every_view_of_counters_uses_the_samples_and_says_so() {
    let (sandbox, _) = imported("");
    for words in ["stats", "kernels", "inspect copy", "bound copy", "bandwidth", "roofline", "counters"] {
        sandbox.ok(words).says("sampled");
    }
    sandbox.ok("bound gemm").says("gemm is bound by compute");
    sandbox.ok("bound left").says("runs beside other work");
    assert_near(
        &row(&sandbox.json("bandwidth")["kernels"], "kernel", "copy")["achieved_bandwidth_gb_s"],
        900.0,
    );
    sandbox.run("counters --launch 1").exits(2).says("--with ncu");
    sandbox.ok("report -o report.html");
    let rows =
        &sandbox.json("sql 'SELECT max(tensor_pct) AS most FROM counter_samples WHERE device = 0'")["rows"];
    assert_eq!(rows[0]["most"], 80.0);
}

#[test]
fn the_summary_s_utilisation_counts_idle_time() {
    let (_, summary) = imported("DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE start >= 6000000");
    // The two kernels of 2 ms fill the run.
    assert_near(&summary["sampled"]["tensor_pct"], 40.0);
    assert_near(&summary["sampled"]["dram_pct"], 55.0);
    let (_, summary) = imported("DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE start >= 10000000");
    assert_near(&summary["sampled"]["tensor_pct"], 20.0);
}

/// A report of ncu's, with each launch's compute and memory throughput in percent, and its GB/s from DRAM.
fn profiled(launches: &[(&str, [u32; 3])]) -> String {
    let mut csv = String::from("ID,Kernel Name,Section Name,Metric Name,Metric Unit,Metric Value\n");
    for (id, (kernel, [compute, memory, gb_s])) in launches.iter().enumerate() {
        let metrics = [
            ("Duration", "ns", 50_000),
            ("Compute (SM) Throughput", "%", *compute),
            ("Memory Throughput", "%", *memory),
            ("Memory Throughput", "Gbyte/s", *gb_s),
            ("Achieved Occupancy", "%", 90),
        ];
        for (name, unit, value) in metrics {
            csv += &format!("{id},\"{kernel}\",GPU Speed Of Light Throughput,{name},{unit},{value}\n");
        }
    }
    csv
}

#[test]
fn launches_on_another_device_do_not_make_a_kernel_s_bounds_mixed() {
    let (sandbox, _) = imported("");
    let csv = profiled(&[("gemm", [90, 30, 300]), ("gemm", [30, 90, 900])]);
    // Each launch's id is its device too.
    let with_device = |line: &str| match line.split_once(',').unwrap() {
        ("ID", rest) => format!("ID,Device,{rest}\n"),
        (id, rest) => format!("{id},{id},{rest}\n"),
    };
    sandbox.write("ncu.csv", String::from_iter(csv.lines().map(with_device)));
    sandbox.ok("import ncu.csv");
    assert_eq!(sandbox.json("bound gemm")["warnings"][0]["code"], "partial_answer");
    assert_eq!(sandbox.json("bound gemm --device 0")["warnings"], json!([]));
}

#[test]
fn bound_and_bandwidth_say_nothing_that_the_counters_contradict() {
    let (sandbox, _) = imported("");
    let launches =
        [("gemm", [90, 30, 300]), ("gemm", [30, 90, 900]), ("copy", [5, 95, 1]), ("middling", [50, 40, 400])];
    sandbox.write("ncu.csv", profiled(&launches));
    sandbox.ok("import report.sqlite ncu.csv");
    sandbox
        .ok("bound gemm")
        .says("by memory in some launches and by compute in others")
        .says("smaller products");
    sandbox.ok("inspect gemm").says("by memory in some launches and by compute in others");
    sandbox.ok("bound middling").says("more blocks would not fit");
    sandbox.ok("bandwidth").says("and not by DRAM: copy.");
}

#[test]
fn bound_takes_the_short_name_that_the_timeline_gives() {
    let sandbox = Sandbox::new();
    let name = |driver| format!("void at::native::{driver}<4, at::native::MulFunctor<float>>(int)");
    let profiled_name = name("vectorized_elementwise_kernel");
    let mut trace = Trace::new();
    trace.kernel(&profiled_name, 0.0, 5.0, 50.0).kernel(&name("elementwise_kernel"), 1.0, 55.0, 10.0);
    sandbox.write("trace.json", trace.json());
    sandbox.write("ncu.csv", profiled(&[(&profiled_name, [10, 80, 800])]));
    sandbox.ok("import trace.json ncu.csv");
    let short = sandbox.json("kernels")["kernels"][0]["short_name"].take();
    assert_eq!(short, "elementwise mul f32 [vectorized]");
    assert_eq!(sandbox.json(&format!("bound {short}"))["bound"], "memory");
}

#[test]
fn ncu_s_figures_win_and_other_kernels_keep_their_samples() {
    let (sandbox, _) = imported("");
    let csv = r#""ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"
"0","1","copy","GPU Speed Of Light Throughput","Duration","ns","2000000"
"0","1","copy","GPU Speed Of Light Throughput","Compute (SM) Throughput","%","95"
"0","1","copy","GPU Speed Of Light Throughput","Memory Throughput","%","20"
"#;
    sandbox.write("ncu.csv", csv);
    sandbox.ok("import report.sqlite ncu.csv");
    let kernels = &sandbox.json("kernels")["kernels"];
    let how = |name| ["bound", "sampling"].map(|field| row(kernels, "name", name)[field].clone());
    assert_eq!(
        [how("copy"), how("gemm")],
        [[json!("compute"), Value::Null], [json!("compute"), json!("inside")]]
    );
    sandbox.ok("bound copy").says("is bound by compute").says("longest profiled launch");
    sandbox.ok("bound gemm").says("These are sampled");
    let names = column(&sandbox.json("roofline 20")["kernels"], "kernel");
    assert_eq!(names.as_array().unwrap().iter().filter(|name| *name == "copy").count(), 1);
}

#[test]
fn a_finding_shows_what_was_sampled_of_its_work() {
    let columns = ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"];
    let shapes =
        columns.map(|name| format!("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD {name} DEFAULT 1;")).concat();
    let (sandbox, _) = imported(&format!(
        "{shapes} ALTER TABLE TARGET_INFO_GPU ADD smCount DEFAULT 50;
         UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET gridX = 1000 WHERE start != 8000000"
    ));
    let findings = &sandbox.json("suggest")["findings"];
    assert_says(&row(findings, "code", "underfilled_grid")["evidence"], "SMs active 2");
}

#[test]
fn a_sample_goes_to_the_module_that_holds_all_the_work_in_it() {
    let mut trace = Trace::new();
    let mut module = |name: &str, start, duration| {
        trace.host("python_function", &format!("nn.Module: {name}_0"), start, duration, json!({}));
    };
    module("Net", 0.0, 50.0);
    module("Product", 1.0, 9.0);
    module("Norm", 11.0, 9.0);
    module("Gate", 21.0, 9.0);
    trace
        .kernel("gemm", 2.0, 100.0, 100.0)
        .kernel("norm", 12.0, 300.0, 50.0)
        .kernel("gate", 22.0, 350.0, 50.0);
    let sandbox = Sandbox::with(&trace);
    // One sample lies in the product, and the other two modules share one.
    let samples = "
        INSERT INTO counter_sample (id, start, duration, device, dram)
            SELECT 1, min(start), 100000, 1, 2000 FROM work UNION SELECT 2, min(start) + 200000, 100000, 1, 8000 FROM work;
        UPDATE part SET json = json_set(json, '$.counter_sample', 2) WHERE name = 'counts';
        UPDATE layer SET info = json_set(info, '$.coverage.counter_samples', 2)";
    sandbox.forge("store/latest.gpu.db", "sampled.gpu.db", samples);
    let modules = &sandbox.json("modules -s sampled.gpu.db")["modules"];
    let dram_pct =
        ["Net", "Product", "Norm", "Gate"].map(|class| row(modules, "class", class)["dram_pct"].as_f64());
    assert_eq!(dram_pct, [Some(50.0), Some(20.0), None, None]);
    sandbox.ok("modules -s sampled.gpu.db").says("as sampled");
}

#[test]
fn older_names_another_device_0_a_shifted_clock_and_damaged_rows_give_the_same_answer() {
    let changes = [
        "UPDATE TARGET_INFO_GPU_METRICS SET metricName =
            replace(replace(replace(metricName, ' [Throughput %]', ''), 'Bandwidth', 'Throughput'), 'SMs', 'SM')",
        "INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (2, 0, 2)",
        "UPDATE GPU_METRICS SET timestamp = timestamp + 100000",
        "UPDATE GPU_METRICS SET value = -7000 WHERE timestamp = 2000000",
        "UPDATE GPU_METRICS SET timestamp = 9223372036854775807 WHERE timestamp = 2000000",
        "DELETE FROM GPU_METRICS WHERE timestamp BETWEEN 2000000 AND 4000000",
    ];
    for change in changes {
        assert_copy_is_measured(&imported(change).0);
    }
}

#[test]
fn metrics_that_are_not_of_the_program_s_work_are_not_used() {
    let cases = [
        ("UPDATE TARGET_INFO_CUDA_DEVICE SET gpuId = 2", "sampled other cards"),
        ("DELETE FROM TARGET_INFO_GPU_METRICS WHERE metricId = 0", "SMs Active"),
        ("UPDATE GPU_METRICS SET value = 100 WHERE metricId = 0", "work that the timeline lacks"),
    ];
    for (change, reason) in cases {
        let (sandbox, summary) = imported(change);
        assert_says(&summary["warnings"][0]["message"], reason);
        assert_eq!(sandbox.error("bound copy"), "no_data");
    }
}

#[test]
fn parquet_has_the_samples_and_the_profiled_launches_beside_them() {
    let (sandbox, _) = imported("");
    sandbox.copy("tests/data/formats/clinic.ncu-rep").ok("import clinic.ncu-rep --add");
    sandbox.ok("export --to parquet -o fleet --job a");
    for view in ["counter_samples", "metrics"] {
        assert!(sandbox.path(&format!("fleet/{view}/job=a/rank0.parquet")).exists(), "{view}");
    }
}
