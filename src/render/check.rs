//! `check`.

use super::{Page, Records, Report, Table, Tone, records};
use crate::collect::Checkup;

impl Report for Checkup {
    fn present(&self, page: &mut Page) {
        if self.can_record {
            page.toned(Tone::Good, "This machine can record.");
        } else {
            page.toned(Tone::Bad, "This machine cannot record yet. It can import and analyse traces.");
        }
        page.table(
            Table::of(&self.components)
                .word("", |part| part.name.to_owned())
                .name("state", |part| match &part.issue {
                    Some(issue) => issue.code.to_string(),
                    None => part.version.clone().unwrap_or("found".to_owned()),
                })
                .word("needed for", |part| part.needed_for.to_owned())
                .name("path", |part| part.path.as_ref().map(|path| path.display().to_string())),
        );
        let mut issues: Vec<_> = self.components.iter().filter_map(|part| part.issue.as_ref()).collect();
        let mut seen = std::collections::HashSet::new();
        issues.retain(|issue| seen.insert(issue.code));
        for issue in issues {
            page.text(format!("{}: {}. {}", issue.code, issue.message, issue.fix));
            if !issue.searched.is_empty() {
                let places = Vec::from_iter(issue.searched.iter().map(|place| place.display().to_string()));
                page.note(format!("Looked in: {}", places.join(", ")));
            }
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.components)
    }
}
