//! The labels that a site adds to a context.

use crate::model::*;

/// A site's labels, outermost first. Backward work keeps the lines and modules of its forward code. It loses the
/// forward operators, since an operator's time is that of its own call.
pub fn labels_of(site: SiteId, sites: &Table<SiteId, Site>, labels: &Table<LabelId, Label>) -> Vec<LabelId> {
    let outward = std::iter::successors(Some(sites[site]), |site| Some(sites[site.parent?]));
    let mut path: Vec<LabelId> = outward.map(|site| site.label).collect();
    path.reverse();
    drop_passed_breaks(&mut path, labels);
    let Some(turn) = path.iter().rposition(|label| labels[*label].kind == RangeKind::Backward) else {
        return path;
    };
    let backward = path.split_off(turn);
    path.retain(|label| !matches!(labels[*label].kind, RangeKind::Operator | RangeKind::Backward));
    let mut modules =
        backward.iter().map(|label| &labels[*label]).filter(|own| own.kind == RangeKind::Module);
    if let Some(recomputed) = modules.next() {
        path.truncate(shared_length(&path, recomputed, labels));
    }
    path.extend(backward);
    path
}

/// After a graph break, torch.compile calls the rest of the function from the line that broke. That rest is not the line's work.
fn drop_passed_breaks(path: &mut Vec<LabelId>, labels: &Table<LabelId, Label>) {
    let place = |label: &LabelId| Line::parse(&labels[*label].name).map(|line| (line.file, line.number));
    let passed_break = |label: &LabelId| {
        let (_, function) = labels[*label].name.split_once("): torch_dynamo_resume_in_")?;
        let broke_at = function.rsplit_once("_at_")?.1.parse().ok()?;
        let (file, number) = place(label)?;
        (number != broke_at).then_some((file, broke_at))
    };
    let passed = Vec::from_iter(path.iter().filter_map(passed_break));
    if !passed.is_empty() {
        path.retain(|label| place(label).is_none_or(|place| !passed.contains(&place)));
    }
}

/// A checkpoint's modules run again when any one node inside it needs its input. That node's own modules have
/// nothing to do with them, so the forward part ends before the first of those.
fn shared_length(forward: &[LabelId], recomputed: &Label, labels: &Table<LabelId, Label>) -> usize {
    let modules = forward.iter().enumerate().filter(|(_, label)| labels[**label].kind == RangeKind::Module);
    // The outermost module goes by its class, and the paths begin beneath it.
    let mut inner = modules.skip(1);
    inner.find(|(_, label)| !labels[**label].is_above(recomputed)).map_or(forward.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(frames: &[&str]) -> Vec<String> {
        let frame = |name: &&str| Label {
            kind: RangeKind::Frame,
            name: name.to_string(),
            shapes: None,
            types: None,
            detail: None,
        };
        let labels: Table<LabelId, Label> = frames.iter().map(frame).collect();
        let mut path = labels.iter().map(|(id, _)| id).collect();
        drop_passed_breaks(&mut path, &labels);
        path.iter().map(|id| Line::link(&labels[*id].name)).collect()
    }

    #[test]
    fn what_follows_a_graph_break_is_not_beneath_its_line() {
        let at_break = ["a.py(31): main", "a.py(19): f", "a.py(19): torch_dynamo_resume_in_f_at_19"];
        assert_eq!(kept(&at_break), ["a.py:31", "a.py:19", "a.py:19"]);
        let after = [&at_break[..], &["a.py(22): torch_dynamo_resume_in_f_at_19", "b.py(19): g"]].concat();
        assert_eq!(kept(&after), ["a.py:31", "a.py:22", "b.py:19"]);
    }
}
