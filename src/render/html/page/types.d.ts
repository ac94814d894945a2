// The parts of a page's data that its scripts read. The Rust types of the same names define them.

interface Warning { code: string; message: string }

type Block =
  | { type: "text"; tone: string; text: string }
  | { type: "item"; headline: string; figure: string; details: string[] }
  | { type: "table"; more: number; columns: { header: string; is_number: boolean; cells: string[] }[] };

interface Answer<R> { json: R; blocks: Block[] }

interface Place { from: number; to: number; until?: number; rank?: number | null; isOnOwnClock?: boolean }
/** Shows a stretch in the timeline. Its times are on the layer's clock, or else on its rank's own. The view reaches `until`. */
type Reveal = (place: Place) => void;
/** How one section leads to another, where the page has that one. */
interface Ways { reveal?: Reveal; findKernel?: (name: string) => void; toLine?: WayTo; toModule?: WayTo }
/** What goes to a line or a module, if the page lists it. */
type WayTo = (name: string) => (() => void) | undefined;

interface TimeSplit { compute_ns: number; exposed_comm_ns: number; exposed_copy_ns: number; idle_ns: number }
interface StepKind { name: string; count: number; steady: number; gpu_ns: number; wall_ns: number; total_gpu_ns: number }

interface Steps { count: number; steady: number; gpu_ns: number; wall_ns: number; between_ns: number }
interface Pace { step_ns: number | null; is_partial: boolean }
interface Loads { dram_pct?: number | null; issue_pct?: number | null; tensor_pct?: number | null }
interface Clocks {
  sm_mhz: number; free_sm_mhz: number | null; power_w: number | null; power_limit_w: number | null;
  temperature_c: number | null; throttled_pct: number; throttled_by: string[];
}
interface Summary {
  session: string; gpus: string[]; ranks: number; slowest_rank: number | null; host_inflated: boolean;
  launches: number; unique_kernels: number; kernel_ns: number; transfers: number; transfer_bytes: number;
  devices: unknown[];
  steps: Steps | null; mfu_pct: number | null; mfu_precision: string | null; tensor_peak_bytes: number | null;
  judged: TimeSplit & { per_step: boolean; busy_ns: number };
  sampled: Loads | null; conditions: { clocks: Clocks | null } | null;
  step_kinds: StepKind[]; out_of_memory: object | null;
  classes: { name: string; total_ns: number }[];
  meta: Record<string, string | undefined>;
}

interface Finding {
  code: string; message: string; evidence: string; fix: string;
  region: string | null; operator: string | null; module: string | null; source_line: string | null;
  kernel: string | null; text: string | null;
  saving_ns: number; share_pct: number; forecast_ns: number | null; forecast_pct: number | null;
  rank: number | null; start_ns: number | null; end_ns: number | null;
}
interface Suggestions { findings: Finding[] }

interface Entry { name: string; kind: string; details: [string, string][]; stack?: number }
interface StackFrame { parent: number | null; name: string; kind: string; text: string | null }
interface Track {
  heading: string; name: string; part: "host" | "gpu" | "gaps" | "gauges"; rows: number; rank: number | null;
  scale: { unit: string; top: number } | null;
}
interface TimelineData {
  source: string; origin_ns: number; zero_ns: number; length_ns: number;
  rank_shifts_ns: Record<string, number | undefined>;
  work_ns: [number, number] | null; step_ns: [number, number] | null;
  tracks: Track[];
  spans: [part: string, packed: string][]; legend: string; frames: string; reductions: string[];
}

interface FlameData {
  source: string; left_out: number;
  nodes: { parent: number; name: string; kind: string; count: number; total_ns: number }[];
}

interface KernelName { short_name: string; name: string }
interface KernelRow extends KernelName, Loads {
  class: string; bound: string | null; launches: number; total_ns: number; mean_ns: number; share_pct: number;
  sampling?: string | null;
  spread: {
    min_ns: number; median_ns: number; p95_ns: number; max_ns: number; bins: number[];
    bins_ns: [number, number]; slowest_at_ns: number;
  } | null;
}
interface KernelTable { rows: KernelRow[]; left_out: number }

interface Roof { memory_gb_s: number | null; fp32_tflop_s: number | null; fp64_tflop_s: number | null }
interface RateRow {
  short_name: string; class: string; bound: string | null; kernel_total_ns: number | null;
  tflop_s: number | null; flops_per_byte: number | null; roof_pct: number | null;
  achieved_bandwidth_gb_s: number | null; compute_throughput_pct: number | null; memory_throughput_pct: number | null;
}
interface Rates { ceilings: Roof | null; kernels: RateRow[] }

interface Step {
  kind: string; number: number; rank: number | null; state: string;
  start_ns: number; wall_ns: number; gpu_ns: number; length_ns: number; view_ns: [number, number]; launches: number; syncs: number;
}
interface StepData { bars: Step[]; per_bar: number; kinds: { typical: Step; slowest: Step }[] }

interface LineRow {
  source_line: string; text: string | null;
  gpu_ns: number; backward_ns: number; idle_ns: number; launches: number; syncs: number; share_pct: number;
}
interface Lines { attributed_pct: number; unplaced_gpu_ns: number; unplaced_idle_ns: number; lines: LineRow[] }
interface ModuleRow extends Loads {
  path: string; class: string; depth: number; instances: number; share_pct: number; limit_pct: number | null;
  forward_ns: number; backward_ns: number; total_ns: number; self_ns: number; idle_ns: number; launches: number; syncs: number;
}
interface Modules { attributed_pct: number; gpu_ns: number; outside_ns: number; outside_line: string | null; modules: ModuleRow[] }
interface Scope {
  kind: string | null; steps: number; lines: Lines; library_lines: Lines | null; modules: Modules | null;
  callers: { source_line: string; text: string | null; total_ns: number }[];
  left_out: { lines: number; library_lines: number; modules: number };
}

interface Forecast { change: string; gpu_ns: number; forecast_ns: number; flag: string; value: string | null }
interface Forecasts { per_step: boolean; step_ns: number; changes: Forecast[]; warnings: Warning[] }

interface RankRow extends TimeSplit {
  rank: number | null; device: number; span_ns: number; wait_ns: number | null; times_late: number; caused_wait_ns: number;
}
interface RankData { answer: Answer<{ ranks: RankRow[]; late: RankRow | null }>; is_from_digests: boolean }

interface Gaps { gaps: { start_ns: number; duration_ns: number; rank: number | null }[] }

interface Curves { series: { name: string; points: [ns: number, bytes: number][] }[]; is_reduced: boolean }
interface Holder {
  source_line: string | null; text: string | null; module: string | null; operator: string | null;
  role: string; bytes: number; blocks: number;
}
interface Memory { holders: Holder[]; roles: { role: string; bytes: number }[] }

interface Shift { before_ns: number; after_ns: number; delta_ns: number; interval_ns: [number, number] | null }
interface Diff {
  verdict: string; basis: "step" | "total" | "launch"; base: { name: string }; new: { name: string };
  gpu: Shift; phases: (Shift & { name: string })[]; lines: (Shift & { name: string; text?: string })[];
  causes: (Shift & { kind: string; counts: boolean; source_line: string | null; line_text: string | null })[];
}

interface ReportData {
  version: string; title: string; filters: string; missing: string[]; warnings: Warning[];
  pace: Pace; ranks?: RankData | null; steps: StepData | null; code?: Scope[]; forecasts?: Forecasts;
  summary: Answer<Summary>; kernels: KernelTable | null; flame: FlameData | null; timeline: TimelineData | null;
  findings?: Answer<Suggestions>; gaps?: Answer<Gaps>; gaps_are_steady?: boolean; roofline?: Answer<Rates>;
  memory?: Answer<Memory>; memory_curves?: Curves; diff?: Answer<Diff>;
}

interface Run {
  name: string; status: "ok" | "failed"; exit_status: number | null; machine: string; tags: Record<string, string>;
  host: string | null; gpu: string | null; driver: string | null; cuda: string | null; target: string | null;
  commit: string | null; subject: string | null; dirty: boolean; created: string | null; created_ms: number;
  steps: number; value_ns: number | null; wall_ns: number | null;
}
interface Change {
  point: number; label: string; subject: string | null; state: "held" | "reverted" | "latest";
  before_ns: number; after_ns: number; change_pct: number | null;
  cause: { short_name: string; delta_ns: number } | null;
}
interface Series {
  name: string; per_step: boolean; changes: Change[];
  points: { label: string; value_ns: number; runs: number[] }[];
}
interface Machine {
  name: string; runs: number; failed: number;
  gpu: string | null; driver: string | null; cuda: string | null; last_run: string | null;
}
interface Dashboard {
  version: string; warnings: Warning[];
  other_trends: { kernel: KernelName | null; series: Series[] }[];
  history: {
    found: number; places: string[]; kernel: KernelName | null; threshold_pct: number;
    series: Series[]; machines: Machine[]; runs: Run[];
    leaderboard: { by: string[]; pivot: string | null; baseline: [string, string] | null } | null;
  };
}
