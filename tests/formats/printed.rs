//! What `nsys stats` and `ncu` print for a terminal, in each layout that their versions have had.

use super::*;
use serde_json::json;

const NSYS: &str = "nsys-stats.log";
const NCU: &str = "clinic-ncu.log";

/// All that a session has of its kernels and their metrics.
fn contents(text: impl AsRef<[u8]>) -> Value {
    let (sandbox, summary) = imported(text);
    let metrics = sql(&sandbox, "SELECT * FROM metric_values");
    json!([
        sandbox.json("kernels")["kernels"],
        summary["transfers"],
        warnings(&summary),
        metrics,
        sql(&sandbox, "SELECT rules FROM metrics")
    ])
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn counters(text: &str) -> Value {
    imported(text).0.json("counters")["counters"].clone()
}

#[test]
fn the_summaries_of_nsys_give_the_totals_of_its_csv() {
    let (printed, summary) = imported(sample(NSYS));
    assert_eq!((totals(&summary), &summary["transfers"]), ((2379, 26_869_903), &json!(13)));
    assert_eq!(
        printed.json("kernels")["kernels"],
        imported(sample("nsys-stats-summary.csv")).0.json("kernels")["kernels"]
    );
}

#[test]
fn the_details_of_ncu_give_counters_shapes_and_advice() {
    let (sandbox, summary) = imported(sample(NCU));
    assert_eq!((totals(&summary).0, warnings(&summary).len()), (2, 0));
    let tick = &sandbox.json("counters tick")["counters"][0];
    assert_eq!((&tick["duration_ns"], &tick["registers_per_thread"]), (&json!(1890), &json!(16)));
    assert_eq!(sandbox.json("counters strided")["counters"][0]["excess_sectors_pct"], 87.5);
    let advice = "SELECT json_extract(rules, '$[#-1].speedup_pct'), json_extract(rules, '$[#-1].message') FROM metrics";
    let advice = &sql(&sandbox, advice)[0];
    assert_eq!(advice[0], 99.24);
    assert!(advice[1].as_str().unwrap().contains("less than the GPU's 132 multiprocessors. This can"));
}

#[test]
fn both_read_the_same_as_people_save_them() {
    for name in [NSYS, NCU] {
        let text = sample_text(name);
        let clean = contents(&text);
        let output = "Epoch 1, loss 0.5, 3 it/s\n1 2 3 4 5 6 7 8 9\n{\"a\": 1}\nUsing Device 0, Stream 7\nreal\t0m1.2s\n";
        let variants = [
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r\r\n"),
            each_line(&text, |line| line.trim_end().to_owned()),
            each_line(&text, |line| format!("\x1b[1;32m{line}\x1b[0m\x1b[K")),
            each_line(&text, |line| format!("    {line}")),
            each_line(&text, |line| format!("2026-01-02T03:04:05.678Z {line}")),
            each_line(&text, |line| format!("# {line}")),
            text.replace("  ", " \u{a0}"),
            format!("{output}{text}\n{output}"),
            format!("{{\"loss\": 0.5, \"ph\": 7}}\n{text}"),
            format!("1/9 [>...]{}\r", "\x08".repeat(60)).repeat(20_000) + &text,
            each_line(&text, |line| format!("{line}\nstep 12 of 100, loss 0.25")),
        ];
        for (at, variant) in variants.iter().enumerate() {
            assert_eq!(contents(variant), clean, "variant {at} of {name}");
        }
    }
}

#[test]
fn a_log_with_both_has_a_layer_of_each_and_gives_way_to_the_tool_s_own_file() {
    for log in [sample_text(NSYS) + &sample_text(NCU), sample_text(NCU) + &sample_text(NSYS)] {
        let (sandbox, summary) = imported(log);
        assert_eq!(totals(&summary), (2379, 26_869_903));
        assert_eq!(sandbox.json("counters")["counters"].as_array().unwrap().len(), 2);
    }
    let sandbox = Sandbox::new();
    for name in [NSYS, NCU, "nsys-nvtx-text-id.sqlite"] {
        sandbox.write(&format!("run/{name}"), sample(name));
    }
    assert_eq!(totals(&sandbox.json("import run")), (2, 42_500));
    assert_eq!(column(&sandbox.json("layers")["layers"], "source"), json!(["ncu", "nsys"]));
}

#[test]
fn the_tables_of_nsys_are_read_after_a_csv_of_ncu_too_and_keep_their_own_damage() {
    let ncu = sample_text("clinic-details.csv");
    for name in [NSYS, "nsys-stats-summary.csv"] {
        let nsys = sample_text(name);
        for log in [format!("{ncu}{nsys}"), format!("{nsys}{ncu}")] {
            let (sandbox, summary) = imported(log);
            assert_eq!(totals(&summary), (2379, 26_869_903), "{name}");
            assert_eq!(totals(&sandbox.json("stats --source ncu")), (2, 640_320), "{name}");
        }
    }
    let damaged = "Total Time (ns),Instances,Name\n900,x,a\n100,1,b\n";
    let (sandbox, _) = imported(format!("{damaged}{ncu}"));
    let lost = "SELECT info LIKE '%lost_gpu_events%' FROM layer ORDER BY id";
    assert_eq!(sql(&sandbox, lost), json!([[1], [0]]));
}

#[test]
fn nsys_of_2020_and_2022_is_read_in_any_locale() {
    let old = "\
Time(%)      Total Time       Calls  Name
-------  --------------  ----------  ----------
  100.0            9000           3  cudaMalloc

Time(%)      Total Time   Instances  Name
-------  --------------  ----------  ----------
  100.0         1234567        1000  k

Time(%)      Total Time  Operations  Name
-------  --------------  ----------  ------------------
  100.0             500           2  [CUDA memcpy HtoD]
";
    let summary = imported(old).1;
    assert_eq!((totals(&summary), &summary["transfers"]), ((1000, 1_234_567), &json!(2)));
    for (mark, share) in [(",", "100.0"), (".", "100,0"), ("\u{202f}", "100,0"), ("'", "100.0")] {
        let (sandbox, summary) = imported(format!(
            "
 Time (%)  Total Time (ns)  Instances     GridXYZ         BlockXYZ      Name
 --------  ---------------  ---------  --------------  --------------  ------
    {share}        1{mark}234{mark}567      1{mark}000  4096    2    1   256    1    1  k(int)
"
        ));
        assert_eq!((totals(&summary), warnings(&summary).len()), ((1000, 1_234_567), 0));
        assert_eq!(sql(&sandbox, "SELECT grid_x, grid_y, block_x FROM variant"), json!([[4096, 2, 256]]));
    }
}

const CUT: &str = "
 Time (%)  Total Time (ns)  Instances     Name
 --------  ---------------  ---------  -----------
     50.0             5000          1  void a<flo…
     30.0             3000          3  void a<flo…
     20.0             2000          2  b
";

#[test]
fn kernels_whose_names_are_cut_alike_stay_apart() {
    for text in [CUT.to_owned(), CUT.replace('…', "..."), CUT.replace('…', "â€¦")] {
        let (sandbox, summary) = imported(text);
        assert_eq!((totals(&summary), warnings(&summary)), ((6, 10_000), vec!["cut_names".to_owned()]));
        let names = column(&sandbox.json("kernels")["kernels"], "name");
        assert_eq!(names, json!(["void a<flo… [with number 2]", "void a<flo… [with number 1]", "b"]));
    }
}

#[test]
fn rows_that_are_missing_or_damaged_are_reported() {
    let whole = CUT.replace('…', ">");
    let without_last = &whole[..whole.rfind("     20.0").unwrap()];
    assert_eq!(warnings(&imported(without_last).1), ["truncated"]);
    assert_eq!(warnings(&imported(&whole[..whole.len() - 8]).1), ["truncated"]);
    assert_eq!(
        warnings(&imported(whole.replace("3000          3", "3000 step 5, 12345678901 3")).1),
        ["lost_gpu_events"]
    );
    assert_eq!(holding(whole.replace("3000", "300…")).error("import input"), "ambiguous_number");
    assert_eq!(warnings(&imported(whole.repeat(2)).1), ["repeated_table"]);
}

#[test]
fn the_printed_trace_is_a_timeline_unless_its_start_times_are_cut() {
    let trace = "
 Start (ns)  Duration (ns)  GrdX  Bytes (MB)  SrcMemKd      Device       Strm              Name
 ----------  -------------  ----  ----------  --------  ---------------  ----  ----------------------------
       1000            500             2.000  Pageable  NVIDIA H200 (1)     7  [CUDA memcpy Host-to-Device]
       2500            700    64                        NVIDIA H200 (1)     7  k(float *)
";
    let (sandbox, summary) = imported(trace);
    assert_eq!((totals(&summary), &summary["devices"][0]["span_ns"]), ((1, 700), &json!(2200)));
    assert_eq!(sql(&sandbox, "SELECT kind, bytes, pageable FROM transfers"), json!([["H2D", 2_000_000, 1]]));
    let cut = imported(trace.replace("      2500", "100000000…")).1;
    assert_eq!((totals(&cut), &warnings(&cut)[0]), ((1, 700), &"rounded_starts".to_owned()));
}

#[test]
fn ncu_of_2020_is_read_with_its_dates_wrapped_names_and_locale() {
    let old = "
  add(int, float*), 2020-Oct-28 10:36:31, Context 1, Stream 7
    Section: GPU Speed Of Light
    -------------------- --------------- ----------
    Elapsed Cycles                 cycle      9.729
    Duration                     usecond      13,89
    launch__registers_pe register/thread         16
    r_thread
    -------------------- --------------- ----------
    WRN   This kernel grid is too small.
";
    let add = &counters(old)[0];
    assert_eq!((&add["duration_ns"], &add["registers_per_thread"]), (&json!(13_890), &json!(16)));
    assert_eq!(
        sql(&imported(old).0, "SELECT value FROM metric_values WHERE unit = 'cycle'"),
        json!([[9729.0]])
    );
}

#[test]
fn ncu_s_raw_page_and_summaries_are_read() {
    let raw = "
  k(int) (65,536, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 1, CC 9.0
  Metric Name                    Metric Unit Metric Value
  ------------------------------ ----------- ------------
  device__attribute_display_name               NVIDIA RTX
                                                A6000 Ada
  gpu__time_duration.sum                  ns 1,000,000,00
                                                        0
";
    let summary = imported(raw).1;
    assert_eq!((totals(&summary), &summary["gpus"]), ((1, 1_000_000_000), &json!(["NVIDIA RTX A6000 Ada"])));
    let table = "
      Section: GPU Speed Of Light Throughput
      Metric Name            Metric Unit Minimum  Maximum  Average
      ---------------------- ----------- -------- -------- --------
      gpu__time_duration.sum usecond     1.000000 4.000000 2.500000
";
    for heading in [
        "  Device 0, CC 9.0\n    k(int) (1, 1, 1)x(64, 1, 1), Invocations 4",
        "  k(int), Block Size 64, Grid Size 1, Device 0, 4 invocations ",
    ] {
        let (sandbox, summary) = imported(format!("{heading}{table}"));
        assert_eq!((totals(&summary), warnings(&summary).len()), ((4, 10_000), 0));
        assert_eq!(sandbox.json("kernels")["kernels"][0]["name"], "k(int)");
    }
}

#[test]
fn metrics_never_go_to_another_kernel_and_a_cut_value_is_not_read() {
    let text = sample_text(NCU);
    for (lost, kept) in [("  tick(", "strided_copy"), ("  strided_copy(", "tick")] {
        let without =
            each_line(&text, |line| if line.starts_with(lost) { String::new() } else { line.to_owned() });
        let (sandbox, summary) = imported(without);
        assert_eq!(warnings(&summary), ["lost_gpu_events"]);
        assert_eq!(column(&sandbox.json("counters")["counters"], "short_name"), json!([kept]));
        assert_eq!(sql(&sandbox, "SELECT count(*) FROM metric_values WHERE name = 'Duration'"), json!([[1]]));
    }
    let summary = imported(&text[..text.rfind("Duration").unwrap() + 46]).1;
    assert_eq!(
        (totals(&summary), warnings(&summary)),
        ((1, 1890), ["truncated", "no_duration"].map(String::from).to_vec())
    );
}

#[test]
fn shares_that_lost_their_decimals_to_a_locale_do_not_mean_missing_rows() {
    let german = "
 Time (%)  Total Time (ns)  Instances  Name
 --------  ---------------  ---------  ----
     89,0          899.000          1  a
     10,0          101.000          3  b
";
    let summary = imported(german).1;
    assert_eq!((totals(&summary), warnings(&summary)), ((4, 1_000_000), vec![]));
    assert_eq!(warnings(&imported(&german[..german.find("     10,0").unwrap()]).1), ["truncated"]);
}

#[test]
fn graphs_whose_kernels_are_not_listed_give_a_warning() {
    let codes = |replays: u32, kernels: u32| {
        let calls = format!(
            "Total Time (ns),Num Calls,Name\n9,25,cudaLaunchKernel\n9,1,cudaGraphInstantiate_v12000\n9,{replays},cudaGraphLaunch_v10000\n"
        );
        warnings(&imported(format!("{calls}\nTotal Time (ns),Instances,Name\n900,{kernels},k\n")).1)
    };
    // Five of the 25 launches were captured.
    assert_eq!(codes(10, 20), ["graph_level_trace"]);
    assert_eq!(codes(10, 70), [""; 0]);
    assert_eq!(codes(1, 25), [""; 0]);
}

#[test]
fn a_spreadsheet_s_total_is_no_kernel() {
    let nsys = "Time (%),Total Time (ns),Instances,Name\n75,3000,2,a\n25,1000,1,sum\n";
    let rocprof = "Name,Calls,TotalDurationNs\na,2,3000\nsum,1,1000\n";
    let trace = "Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n\
                 KERNEL_DISPATCH,1,a,1,2001\nKERNEL_DISPATCH,1,a,3001,4001\nKERNEL_DISPATCH,1,sum,5001,6001\n";
    for (table, total) in [
        (nsys, "Total,4000,3,"),
        (nsys, "100,4000,3,Summe"),
        (rocprof, "Total,3,4000"),
        (rocprof, "合計,3,4000"),
        (trace, "Total,,,8003,12003"),
    ] {
        let summary = imported(format!("{table}{total}\n")).1;
        assert_eq!((totals(&summary), warnings(&summary)), ((3, 4000), vec![]), "{total}");
    }
}
