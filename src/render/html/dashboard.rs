//! `history -o`: the dashboard. Besides what was asked for, it holds the trends of the largest kernels.

use crate::history::History;
use crate::model::Warning;
use anyhow::Result;
use serde_json::json;

const MOST_KERNELS: usize = 20;
const SCRIPTS: &[&str] = &[
    include_str!("page/headline.js"),
    include_str!("page/trends.js"),
    include_str!("page/leaderboard.js"),
    include_str!("page/dashboard.js"),
];

pub fn dashboard(history: &History, warnings: &[Warning]) -> Result<String> {
    let (_, answer) = history.answer();
    let data = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "history": history,
        "other_trends": history.other_trends(MOST_KERNELS),
        "warnings": warnings,
    });
    super::document("GPU history", &answer, &data, SCRIPTS)
}
