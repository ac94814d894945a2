//! Speed and memory of the release binary on large traces, beside the tools that people use today.
//!
//! `cargo bench [-- SECTION...]`, with the sections `torch`, `nsys`, `numbered`, `ten`, `ranks` and `shapes`.
//! Peers: `nsys` as `dbg gpu check` finds it, and HolisticTraceAnalysis under `HTA_PYTHON` (default python3).
//! `DBG_BINARY` names another build to measure.

mod inputs;
mod measure;

use anyhow::{Result, ensure};
use inputs::Inputs;
use measure::{Cost, Job, alternate, with_peer};
use serde_json::Value;

const TOTALS: [&str; 5] = ["launches", "kernel_ns", "transfers", "transfer_bytes", "memsets"];
/// Answered from the sums that a session stores.
const SUMMARY_QUERIES: [&str; 6] =
    ["stats", "kernels", "ops -s k", "regions", "breakdown backward", "diff n n"];
const OTHER_QUERIES: [&str; 38] = [
    "suggest",
    "stats --region backward",
    "stats --focus gelu",
    "suggest --steady",
    "kernels --region forward",
    "kernels --skip 100",
    "diff n n --region backward",
    "steps",
    "warmup",
    "small",
    "fuse",
    "hotpath",
    "timeline",
    "stream-graph",
    "gaps",
    "overlap",
    "streams",
    "concurrency",
    "critical-path",
    "transfers",
    "syncs",
    "occupancy",
    "ranks",
    "layers",
    "hotspot 1000",
    "idle-between forward optimizer",
    "trace backward",
    "inspect GeluCUDA",
    "callers GeluCUDA",
    "source GeluCUDA",
    "launches GeluCUDA",
    "variance GeluCUDA",
    "outliers GeluCUDA",
    "compare GeluCUDA GeluBackward",
    "sql SELECT kernel_name, total_ns FROM kernels",
    "list",
    "save copy --force",
    "load n",
];

/// These sort or write out every launch.
const WHOLE_PASSES: [&str; 5] = [
    "sql SELECT kernel_name, sum(duration_us) FROM launches GROUP BY 1",
    "gaps --json",
    "timeline --json",
    "timeline --format csv",
    "report -o n.html",
];

/// One hiccup of the machine is as long as such a query, so it gets more rounds.
const QUICK_SECONDS: f64 = 0.05;

fn row(work: &str, cost: Cost, remark: &str) {
    println!("  {work:<44}{:>9.3} s {:>7.0} MB   {remark}", cost.seconds, cost.megabytes);
}

fn against(cost: Cost, peer: Option<Cost>, name: &str) -> String {
    peer.map_or_else(
        || format!("{name} is not installed"),
        |peer| format!("{:.1} times as fast as {name}", peer.seconds / cost.seconds),
    )
}

fn times(cost: Cost, other: Cost, name: &str) -> String {
    format!("{:.2} times {name}", cost.seconds / other.seconds)
}

fn import(inputs: &Inputs, file: &str, name: &str) -> Job {
    inputs.dbg(&format!("import {file} --save {name} --force"))
}

fn check_multiple(inputs: &Inputs, original: &str, session: &str, copies: u64) -> Result<()> {
    let totals = |session: &str| {
        anyhow::Ok(serde_json::from_str::<Value>(
            &inputs.dbg(&format!("stats --json -s {session}")).output()?,
        )?)
    };
    let one = totals(original)?;
    let all = totals(session)?;
    ensure!(
        TOTALS.iter().all(|field| one[field].as_u64().map(|total| total * copies) == all[field].as_u64()),
        "{session} is not {copies} x {original}"
    );
    println!("  totals are exactly {copies} times the original's");
    Ok(())
}

fn torch(inputs: &Inputs) -> Result<()> {
    let plain = inputs.torch(100)?;
    let packed = inputs.torch_gzipped()?;
    let json_load = inputs.job("python3", &["-c", "import json, sys; json.load(open(sys.argv[1]))", &plain]);
    let python = std::env::var("HTA_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let load = "import sys; from hta.trace_analysis import TraceAnalysis; TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir='.')";
    let has_hta = inputs.job(&python, &["-c", "import hta"]).output().is_ok();
    let hta = has_hta.then(|| inputs.job(&python, &["-c", load, &plain]));
    let jobs = [import(inputs, &plain, "k"), import(inputs, &packed, "k"), json_load];
    let (costs, hta) = with_peer(&jobs, hta.as_ref(), 3)?;
    let ours = costs[0];
    let gzipped = costs[1];
    let json_load = costs[2];
    let remarks = [against(ours, hta, "HTA"), against(ours, Some(json_load), "json.load")];
    row("import K", ours, &remarks.join("; "));
    row("import K gzipped", gzipped, &times(gzipped, ours, "the plain import"));
    row("json.load", json_load, "");
    if let Some(hta) = hta {
        row("HTA's load", hta, "");
    }
    check_multiple(inputs, inputs::TORCH, "k", 100)
}

fn nsys(inputs: &Inputs) -> Result<()> {
    let export = inputs.nsys(330)?;
    let check: Value = serde_json::from_str(&inputs.dbg("check --json").output_whatever_the_status()?)?;
    let path = check["components"]
        .as_array()
        .and_then(|parts| parts.iter().find(|part| part["name"] == "nsys")?["path"].as_str());
    let report = path.map(|nsys| inputs.job(nsys, &["stats", "-r", "cuda_gpu_kern_sum", &export]));
    let (costs, peer) = with_peer(&[import(inputs, &export, "n")], report.as_ref(), 11)?;
    row("import N", costs[0], &against(costs[0], peer, "nsys stats"));
    if let Some(peer) = peer {
        row("nsys stats -r cuda_gpu_kern_sum", peer, "");
    }
    let session = inputs.megabytes("store/n.gpu.db")?;
    let file = inputs.megabytes(&export)?;
    println!(
        "  the session has {session:.0} MB, {:.0}% of the export's {file:.0} MB",
        100.0 * session / file
    );
    check_multiple(inputs, inputs::NSYS, "n", 330)?;
    // N has no operators, so `ops` is timed on K.
    import(inputs, &inputs.torch(100)?, "k").output()?;
    inputs.dbg("load n").output()?;
    let mut quick = Vec::new();
    let mut slow = Vec::new();
    for query in SUMMARY_QUERIES.iter().chain(&OTHER_QUERIES).chain(&WHOLE_PASSES) {
        let is_quick = inputs.dbg(query).cost()?.seconds < QUICK_SECONDS;
        if is_quick { quick.push(query) } else { slow.push(query) }
    }
    for (queries, rounds) in [(quick, 11), (slow, 7)] {
        let jobs = Vec::from_iter(queries.iter().map(|query| inputs.dbg(query)));
        let (costs, peer) = with_peer(&jobs, report.as_ref(), rounds)?;
        for (query, cost) in queries.into_iter().zip(costs) {
            row(query, cost, &against(cost, peer, "nsys stats"));
        }
    }
    Ok(())
}

/// A name for each step must cost no more than one for all.
fn numbered(inputs: &Inputs) -> Result<()> {
    let compare = |work: &str, plain: Job, numbered: Job, rounds| {
        let [plain, numbered] = alternate([plain, numbered], rounds)?;
        row(work, numbered, &times(numbered, plain, "the plain one"));
        anyhow::Ok(())
    };
    let plain = import(inputs, &inputs.nsys(330)?, "n");
    compare(
        "import N with ProfilerStep#N",
        plain,
        import(inputs, &inputs.nsys_numbered(330)?, "numbered"),
        5,
    )?;
    let size = inputs.megabytes("store/numbered.gpu.db")?;
    println!(
        "  the session has {size:.0} MB, {:.2} times the plain one",
        size / inputs.megabytes("store/n.gpu.db")?
    );
    for (query, rounds) in
        [("stats", 201), ("kernels", 201), ("regions", 201), ("suggest", 201), ("steps", 5), ("gaps", 5)]
    {
        compare(
            query,
            inputs.dbg(&format!("{query} -s n")),
            inputs.dbg(&format!("{query} -s numbered")),
            rounds,
        )?;
    }
    check_multiple(inputs, inputs::NSYS, "numbered", 330)
}

fn ten(inputs: &Inputs) -> Result<()> {
    for (name, original, copies, small, large) in [
        ("N", inputs::NSYS, 3300, inputs.nsys(330)?, inputs.nsys(3300)?),
        ("K", inputs::TORCH, 1000, inputs.torch(100)?, inputs.torch(1000)?),
    ] {
        let [small, large] = alternate([import(inputs, &small, "ten"), import(inputs, &large, "ten")], 3)?;
        row(&format!("import 10 x {name}"), large, &times(large, small, &format!("the time of {name}")));
        check_multiple(inputs, original, "ten", copies)?;
        if name == "N" {
            row("timeline --json on 10 x N", inputs.dbg("timeline --json").cost()?, "");
        }
    }
    Ok(())
}

fn ranks(inputs: &Inputs) -> Result<()> {
    for count in [1, 8, 64, 256] {
        let [cost] = alternate([import(inputs, &inputs.ranks(count)?, "ranks")], 3)?;
        row(
            &format!("import {count} ranks of 29 MB"),
            cost,
            &format!("{:.3} s a rank", cost.seconds / f64::from(count)),
        );
    }
    for query in ["stats", "ranks", "report -o ranks.html"] {
        let [cost] = alternate([inputs.dbg(query)], 3)?;
        row(&format!("{query} on 256 ranks"), cost, "");
    }
    Ok(())
}

/// Inputs on which anything quadratic would take hours.
fn shapes(inputs: &Inputs) -> Result<()> {
    let queries = [
        "stats --focus k",
        "kernels",
        "regions",
        "breakdown r0",
        "gaps",
        "hotpath",
        "trace r0",
        "critical-path",
        "fuse",
        "diff shape shape",
    ];
    for (name, file) in inputs.shapes()? {
        row(&format!("import {name}"), import(inputs, &file, "shape").cost()?, "");
        let costs =
            queries.iter().map(|query| Ok((inputs.dbg(query).cost()?, query))).collect::<Result<Vec<_>>>()?;
        if let Some((cost, query)) = costs.into_iter().max_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds)) {
            row(&format!("  slowest query: {query}"), cost, "");
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let inputs = Inputs::new()?;
    println!("{} cores; medians of alternating runs, and peak memory", std::thread::available_parallelism()?);
    type Section = fn(&Inputs) -> Result<()>;
    let sections: [(&str, Section); 6] = [
        ("torch", torch),
        ("nsys", nsys),
        ("numbered", numbered),
        ("ten", ten),
        ("ranks", ranks),
        ("shapes", shapes),
    ];
    for word in &wanted {
        ensure!(sections.iter().any(|(name, _)| name == word), "there is no section {word}");
    }
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("{name}");
            section(&inputs)?;
        }
    }
    Ok(())
}
