//! History for a person: the change that matters first, then the trends or the leaderboard, then the machines.

use super::basics::minute;
use super::{Page, Records, Report, Table, Tone, made_records, records};
use crate::history::{Board, Cell, Change, History, Outcome, Run, Series, State};
use crate::units::{counted, percent, signed_time, time};
use serde_json::{Map, Value, json};

const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The newest points that a sparkline shows.
const SPARK_POINTS: usize = 24;
/// A sparkline's height stands for at least this share of its top, so that noise looks flat.
const SPARK_RANGE: f64 = 0.1;

fn sparkline(series: &Series) -> String {
    let values = || series.points.iter().rev().take(SPARK_POINTS).rev().map(|point| point.value_ns as f64);
    let low = values().fold(f64::MAX, f64::min);
    let high = values().fold(0.0, f64::max);
    let range = (high - low).max(SPARK_RANGE * high).max(1.0);
    values().map(|value| SPARKS[(((value - low) / range * 7.0).round() as usize).min(7)]).collect()
}

fn signed_percent(change: &Change) -> String {
    change
        .change_pct
        .map_or("new".to_owned(), |pct| format!("{}{}", if pct > 0.0 { "+" } else { "" }, percent(pct)))
}

fn last_change(series: &Series) -> Option<&Change> {
    series.changes.iter().rfind(|change| change.state != State::Reverted)
}

fn cell_text(cell: &Option<Cell>, says_unit: bool) -> String {
    let text = |cell: &Cell| {
        format!("{}{}", time(cell.value_ns), if says_unit && !cell.per_step { "/run" } else { "" })
    };
    cell.as_ref().map_or("-".to_owned(), text)
}

fn speedup_text(cell: &Option<Cell>) -> Option<String> {
    cell.as_ref()?.speedup.map(|speedup| format!("{speedup:.2}x"))
}

impl History {
    fn has_steps(&self) -> bool {
        self.runs.iter().any(Run::per_step)
    }

    fn subject(&self, per_step: bool) -> String {
        let what = self.kernel.as_ref().map_or("GPU work", |kernel| &kernel.short_name);
        format!("{what} per {}", if per_step { "step" } else { "run" })
    }

    /// The newest rise that still stands, else the newest fall, else why there is neither.
    pub fn answer(&self) -> (Tone, String) {
        let changes = self.all_series().filter_map(|series| Some((series, last_change(series)?)));
        let weight = |(series, change): &(&Series, &Change)| {
            (change.after_ns > change.before_ns, series.points[change.point].runs[0])
        };
        let Some((series, change)) = changes.max_by_key(weight) else {
            let subject = self.subject(self.has_steps());
            let text = match self.all_series().map(|series| series.points.len()).max() {
                _ if self.found == 0 => format!("No sessions in {} yet.", self.places.join(", ")),
                _ if self.runs.is_empty() => {
                    format!("The filters leave none of the {}.", counted(self.found as u64, "run"))
                }
                None => format!("No successful run gives {subject}."),
                Some(1) => format!("There is one point of {subject} in each series; a trend takes two."),
                Some(_) => format!("{subject} shows no lasting change of more than {}%.", self.threshold_pct),
            };
            return (Tone::Strong, text);
        };
        let (tone, verb) =
            if change.after_ns > change.before_ns { (Tone::Bad, "rose") } else { (Tone::Good, "fell") };
        let amount = change.change_pct.map(|pct| format!(" {}", percent(pct.abs()))).unwrap_or_default();
        let title = change.subject.as_ref().map(|subject| format!(" (\"{subject}\")")).unwrap_or_default();
        let place = if self.series.total() > 1 { format!(", on {}", series.name) } else { String::new() };
        let subject = self.subject(series.per_step);
        let before = time(change.before_ns);
        let after = time(change.after_ns);
        (
            tone,
            format!("{subject} {verb}{amount} at {}{title}, from {before} to {after}{place}.", change.label),
        )
    }

    /// The newest of `rows` that the limit allows.
    fn newest<'a, T>(&self, rows: &'a [T]) -> &'a [T] {
        &rows[rows.len().saturating_sub(self.limit.unwrap_or(usize::MAX))..]
    }

    fn present_points(&self, page: &mut Page, series: &Series) {
        let numbered: Vec<_> = series.points.iter().enumerate().collect();
        let shown = self.newest(&numbered);
        let run = |runs: &[usize]| &self.runs[runs[runs.len() - 1]];
        let change = |at| {
            series.changes.binary_search_by_key(&at, |change| change.point).ok().map(|at| &series.changes[at])
        };
        page.table(
            Table::of(shown)
                .word("at", |(_, point)| point.label.clone())
                .word("recorded (UTC)", |(_, point)| minute(&run(&point.runs).created))
                .count("runs", |(_, point)| point.runs.len() as u64)
                .time(if series.per_step { "per step" } else { "per run" }, |(_, point)| point.value_ns)
                .word("change", |(at, _)| change(*at).map(signed_percent))
                .name("commit", |(_, point)| run(&point.runs).subject.clone()),
        );
        if shown.len() < numbered.len() {
            page.note(format!("and {} earlier; --limit 0 shows all", numbered.len() - shown.len()));
        }
    }

    fn present_trends(&self, page: &mut Page) {
        let (tone, answer) = self.answer();
        page.toned(tone, answer);
        let latest = |series: &Series| {
            let unit = if self.has_steps() && !series.per_step { "/run" } else { "" };
            series.points.last().map(|point| format!("{}{unit}", time(point.value_ns)))
        };
        page.table(
            Table::listing(&self.series)
                .word("trend", sparkline)
                .figure("latest", latest)
                .count("points", |series| series.points.len() as u64)
                .name("series", |series| series.name.clone()),
        );
        if let [series] = &self.series[..]
            && self.series.more == 0
        {
            self.present_points(page, series);
        }
        let mut changes: Vec<(&Series, &Change)> = self
            .all_series()
            .flat_map(|series| series.changes.iter().map(move |change| (series, change)))
            .collect();
        changes.sort_by_key(|(series, change)| series.points[change.point].runs[0]);
        page.table(
            Table::of(self.newest(&changes))
                .word("changed at", |(_, change)| change.label.clone())
                .figure("by", |(_, change)| signed_percent(change))
                .time("from", |(_, change)| change.before_ns)
                .time("to", |(_, change)| change.after_ns)
                .word("state", |(_, change)| change.state.to_string())
                .name("most in", |(_, change)| {
                    change
                        .cause
                        .as_ref()
                        .map(|cause| format!("{} {}", signed_time(cause.delta_ns), cause.short_name))
                })
                .name("series", |(series, _)| (self.series.total() > 1).then(|| series.name.clone())),
        );
    }

    fn present_board(&self, page: &mut Page, board: &Board) {
        let layout = &board.layout;
        let has_steps = self.has_steps();
        let against =
            layout.baseline.as_ref().map(|(key, value)| format!(", with the speed-up over {key}={value}"));
        page.headline(format!("{}, fastest first{}.", self.subject(has_steps), against.unwrap_or_default()));
        let mut table = Table::listing(&board.rows);
        for (at, key) in layout.by.iter().enumerate() {
            table = table.name(key, |row| row.key[at].clone().unwrap_or_else(|| "-".to_owned()));
        }
        for (at, column) in board.columns.iter().enumerate() {
            let header = match &layout.pivot {
                Some(pivot) => column.clone().unwrap_or_else(|| format!("no {pivot}")),
                None => "time".to_owned(),
            };
            table = table.figure(&header, |row| cell_text(&row.cells[at], has_steps));
            let is_baseline = layout.baseline == layout.pivot.clone().zip(column.clone());
            table =
                table.figure("speed-up", |row| if is_baseline { None } else { speedup_text(&row.cells[at]) });
        }
        if layout.pivot.is_none() {
            let run = |cells: &[Option<Cell>]| cells[0].as_ref().map(|cell| &self.runs[cell.run]);
            table = table
                .count("steps", |row| run(&row.cells).map(|run| run.steps).filter(|steps| *steps > 0))
                .count("runs", |row| row.cells[0].as_ref().map(|cell| cell.runs))
                .word("commit", |row| run(&row.cells)?.short_commit().map(str::to_owned))
                .name("session", |row| run(&row.cells).map(|run| run.name.clone()));
        }
        page.table(table);
    }

    fn present_machines(&self, page: &mut Page) {
        page.table(
            Table::of(&self.machines)
                .name("machine", |machine| machine.name.clone())
                .count("runs", |machine| machine.runs)
                .count("failed", |machine| machine.failed)
                .word("last run (UTC)", |machine| minute(&machine.last_run))
                .word("driver", |machine| machine.driver.clone())
                .word("CUDA", |machine| machine.cuda.clone())
                .name("GPU", |machine| machine.gpu.clone().filter(|gpu| *gpu != machine.name)),
        );
        let failed: Vec<&Run> = self.runs.iter().filter(|run| run.status == Outcome::Failed).collect();
        page.table(
            Table::of(self.newest(&failed))
                .name("failed run", |run| run.name.clone())
                .word("recorded (UTC)", |run| minute(&run.created))
                .figure("exit status", |run| run.exit_status.map(|status| status.to_string()))
                .word("commit", |run| run.short_commit().map(str::to_owned))
                .name("machine", |run| run.machine.clone()),
        );
    }

    /// A record for each cell.
    fn board_records(&self, board: &Board) -> Vec<Value> {
        let cells = board
            .rows
            .iter()
            .flat_map(|row| row.cells.iter().zip(&board.columns).map(move |cell| (row, cell)));
        let records = cells.filter_map(|(row, (cell, column))| {
            let cell = cell.as_ref()?;
            let layout = &board.layout;
            let keys = layout.by.iter().zip(&row.key).chain(layout.pivot.iter().zip([column]));
            let run = &self.runs[cell.run];
            let figures = json!({
                "value_ns": cell.value_ns, "per_step": cell.per_step, "speedup": cell.speedup,
                "steps": run.steps, "runs": cell.runs, "path": run.path,
            });
            let mut record = Map::new();
            for (key, value) in keys {
                let header = if figures.get(key).is_some() { format!("tag.{key}") } else { key.clone() };
                record.insert(header, json!(value));
            }
            record.extend(figures.as_object()?.clone());
            Some(record.into())
        });
        records.collect()
    }
}

impl Report for History {
    fn present(&self, page: &mut Page) {
        match &self.leaderboard {
            Some(board) if !board.rows.is_empty() => self.present_board(page, board),
            _ => self.present_trends(page),
        }
        self.present_machines(page);
        if self.found == 0 {
            page.note("Keep runs with `dbg gpu collect --save NAME --tag KEY=VALUE -- COMMAND`, or name a folder of sessions.");
        } else if self.leaderboard.is_none() {
            page.note(
                "Next: --kernel NAME for one kernel, --by machine for a leaderboard, -o FILE.html for charts",
            );
        }
    }

    fn records(&self) -> Records<'_> {
        match &self.leaderboard {
            Some(board) => made_records(self.board_records(board).into_iter().map(Ok)),
            None => records(&self.runs),
        }
    }
}
