//! `report`: the answers of the queries on one page, with a timeline and a flame graph. A part that the session has no
//! data for says how to get it.

mod code;
mod curve;
mod flame;
mod forecasts;
mod gauges;
mod kernels;
mod legend;
mod sample;
mod spans;
mod stacks;
mod steps;
mod timeline;
mod tracks;

use super::blocks::{answer, shortened};
use crate::diff::Diff;
use crate::query::timeline::{gaps, ranks};
use crate::query::{self, Data, Inquiry, Need};
use crate::render::ShownDiff;
use crate::store::Depth;
use crate::threads::beside;
use anyhow::Result;
use serde_json::{Value, json};

/// The rows of the tables that come from the commands.
const ROWS: usize = 8;
const MOST_CAUSES: usize = 20;
const MOST_FINDINGS: usize = 20;
const MOST_GPUS: usize = 1_024;
const MOST_COLLECTIVES: usize = 12;
const MOST_ROOFLINE_KERNELS: usize = 26;

const SCRIPTS: &[&str] = &[
    include_str!("../page/spans.js"),
    include_str!("../page/steps.js"),
    include_str!("../page/scopes.js"),
    include_str!("../page/source.js"),
    include_str!("../page/modules.js"),
    include_str!("../page/forecasts.js"),
    include_str!("../page/timeline-scene.js"),
    include_str!("../page/timeline-paint.js"),
    include_str!("../page/timeline-details.js"),
    include_str!("../page/timeline-input.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/kernels.js"),
    include_str!("../page/summary.js"),
    include_str!("../page/findings.js"),
    include_str!("../page/ranks.js"),
    include_str!("../page/gaps.js"),
    include_str!("../page/roofline.js"),
    include_str!("../page/memory.js"),
    include_str!("../page/comparison.js"),
    include_str!("../page/report.js"),
];

/// Asks with a limit of its own. The warnings go to `inquiry`.
fn limited<R>(inquiry: &Inquiry, rows: usize, ask: impl FnOnce(&Inquiry) -> Result<R>) -> Result<R> {
    let own = inquiry.with_limit(rows);
    let answer = ask(&own);
    own.take_warnings().into_iter().for_each(|warning| inquiry.warn(warning));
    answer
}

/// The page. The warnings on it are left in `inquiry` too.
pub fn report(inquiry: &Inquiry, diff: Option<&Diff>) -> Result<String> {
    let summary = query::summary::summary(inquiry)?;
    let title = summary.target.clone().unwrap_or_else(|| summary.session.clone());
    let sentence = summary.answer();
    let can = |need| inquiry.sources(need).is_ok();
    let has_findings = can(Need::Timeline) || can(Need::Counters) || summary.is_about_memory();
    let mut suggestions =
        has_findings.then(|| limited(inquiry, MOST_FINDINGS, query::suggest::suggest)).transpose()?;
    let findings = suggestions.as_mut().map_or(&mut [][..], |own| &mut own.findings.rows);
    let some_ranks = sample::ranks_to_draw(inquiry, findings)?;
    let draws_all = some_ranks.is_none();
    let drawn = &inquiry.of_ranks(some_ranks);
    for finding in findings.iter_mut().filter(|finding| !drawn.selects_rank(finding.rank)) {
        finding.start_ns = None;
        finding.end_ns = None;
    }
    let events = can(Need::Timeline).then(|| drawn.data(Need::Timeline, Depth::Events)).transpose()?;
    let own_events = events.as_ref().filter(|data| Some(data.layer.info.source) == inquiry.answered_by());
    let steps = events.as_ref().and_then(|data| steps::Steps::of(data, summary.slowest_rank));
    let scopes = events.as_ref().map(|events| scopes(drawn, events)).transpose()?.unwrap_or_default();
    let is_whole = draws_all && !summary.is_partial && !summary.devices.is_empty();
    let replayed = own_events.filter(|events| is_whole && events.layer.info.coverage.with_call > 0);
    let wishes = replayed.map(|events| {
        let judged = if events.layer.info.coverage.frames > 0 { scopes.first() } else { None };
        forecasts::wishes(events, &summary, judged)
    });
    // The replays take as long as the timeline.
    let (forecasts, data) = beside(
        || replayed.zip(wishes).map(|(events, wishes)| forecasts::forecasts(events, wishes)),
        || {
            let timeline = events.as_ref().map(|data| timeline::timeline(drawn, data, steps.as_ref()));
            anyhow::Ok(json!({
                "version": env!("CARGO_PKG_VERSION"),
                "title": title,
                "filters": filters(inquiry),
                "summary": answer(&summary)?,
                "pace": {"step_ns": summary.step_ns(), "is_partial": summary.is_partial},
                "kernels": can(Need::Totals).then(|| kernels::kernel_table(inquiry, own_events)).transpose()?,
                "flame": can(Need::Totals).then(|| flame::flame(inquiry)).transpose()?,
                "timeline": timeline.transpose()?,
                "steps": shortened(&steps)?,
            }))
        },
    );
    let mut data = data?;
    if let Some(forecasts) = forecasts {
        data["forecasts"] = shortened(&forecasts?)?;
    }
    if !scopes.is_empty() {
        data["code"] = shortened(&scopes)?;
    }
    if events.is_some() && summary.devices.len() > 1 {
        data["ranks"] = rank_part(inquiry, if draws_all { events.as_ref() } else { None })?;
    }
    if can(Need::Memory) {
        data["memory_curves"] = json!(memory_curves(inquiry, drawn, events.as_ref())?);
        data["memory"] = answer(&limited(drawn, ROWS, query::memory::memory)?)?;
    }
    if let Some(suggestions) = &suggestions {
        data["findings"] = answer(suggestions)?;
    }
    if let Some(mut events) = events {
        // The longest gaps of a whole run are those of its start-up.
        events.mask.steady = events.mask.judged(&events.layer).steady;
        data["gaps_are_steady"] = events.mask.steady.into();
        data["gaps"] = answer(&limited(drawn, ROWS, |inquiry| Ok(gaps::from_events(inquiry, events)))?)?;
    }
    if can(Need::Counters) {
        let roofline = |inquiry: &Inquiry| query::counters::roofline::roofline(inquiry, None);
        data["roofline"] = answer(&limited(inquiry, MOST_ROOFLINE_KERNELS, roofline)?)?;
    }
    if let Some(diff) = diff {
        data["diff"] = comparison(diff)?;
        diff.warnings.iter().for_each(|warning| inquiry.warn(warning.clone()));
    }
    let missing =
        [Need::Timeline, Need::Counters, Need::Memory, Need::Stacks].into_iter().filter(|need| !can(*need));
    data["missing"] = missing.map(|need| format!("No {}. {}", need.what(), need.remedy())).collect();
    drawn.take_warnings().into_iter().for_each(|warning| inquiry.warn(warning));
    let warnings = inquiry.take_warnings();
    data["warnings"] = json!(warnings);
    warnings.into_iter().for_each(|warning| inquiry.warn(warning));
    super::document(&title, &sentence, &data, SCRIPTS)
}

/// Empty without stacks. They are mostly in `events`, which are then not read again.
fn scopes(inquiry: &Inquiry, events: &Data) -> Result<Vec<code::Scope>> {
    let Ok(source) = inquiry.best_source(Need::Stacks) else { return Ok(Vec::new()) };
    limited(inquiry, code::MOST_ROWS, |inquiry| {
        if source == events.layer.info.source {
            return code::scopes(inquiry, events);
        }
        code::scopes(inquiry, &inquiry.data(Need::Stacks, Depth::Events)?)
    })
}

fn memory_curves(inquiry: &Inquiry, drawn: &Inquiry, events: Option<&Data>) -> Result<curve::Curves> {
    let source = inquiry.best_source(Need::Memory)?;
    Ok(match events {
        Some(events) if events.layer.info.source == source => curve::curves(events),
        _ => curve::curves(&drawn.data(Need::Memory, Depth::Events)?),
    })
}

/// Who is late takes all ranks. Without the `events` of all, the session's digests say it.
fn rank_part(inquiry: &Inquiry, events: Option<&Data>) -> Result<Value> {
    let ask = |inquiry: &Inquiry| match events {
        Some(events) => Ok(Some(ranks::from_events(inquiry, events))),
        None => ranks::from_digests(inquiry),
    };
    let Some(mut found) = limited(inquiry, MOST_GPUS, ask)? else { return Ok(Value::Null) };
    found.collectives.keep(MOST_COLLECTIVES);
    found.unmatched.keep(MOST_COLLECTIVES);
    Ok(json!({"answer": answer(&found)?, "is_from_digests": events.is_none()}))
}

/// Of the lists in its JSON, which have a row for every kernel, the page needs only the first few rows.
fn comparison(diff: &Diff) -> Result<Value> {
    let mut shown = answer(&ShownDiff { diff, limit: Some(MOST_CAUSES) })?;
    let fields = shown["json"].as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
    fields.filter_map(Value::as_array_mut).for_each(|rows| rows.truncate(MOST_CAUSES));
    Ok(shown)
}

/// The flags that narrowed the report, so that a reader who did not make it knows of them.
fn filters(inquiry: &Inquiry) -> String {
    let query::Selection { filter, rank, run, source, steps } = &inquiry.selection;
    let flags: [(&str, Vec<String>); 10] = [
        ("focus", filter.focus.clone()),
        ("ignore", filter.ignore.clone()),
        ("region", Vec::from_iter(filter.region.clone())),
        ("kind", Vec::from_iter(filter.kind.clone())),
        ("device", Vec::from_iter(filter.device.map(|number| number.to_string()))),
        ("rank", Vec::from_iter(rank.map(|number| number.to_string()))),
        ("run", Vec::from_iter(run.map(|number| number.to_string()))),
        ("source", Vec::from_iter(source.map(|source| source.to_string()))),
        ("step", Vec::from_iter(steps.region.clone())),
        ("skip", Vec::from_iter(steps.skip.map(|number| number.to_string()))),
    ];
    let given =
        flags.iter().flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag} {value}")));
    Vec::from_iter(given.chain(filter.steady.then(|| "--steady".to_owned()))).join(" ")
}
