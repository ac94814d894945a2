//! The rows that others refer to: kernels, labels, sites, lanes and variants.

use super::{Depth, LayerReader, part};
use crate::model::*;
use crate::store::format::StoredMessage;
use crate::store::rows::{self, Cursor};
use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;

impl LayerReader {
    fn labels(&self, db: &Connection) -> Result<Table<LabelId, Label>> {
        let read = |row: &mut Cursor| {
            Ok(Label {
                kind: row.text()?.parse()?,
                name: row.string()?,
                shapes: row.maybe_string()?,
                types: row.maybe_string()?,
                detail: row.maybe_string()?,
            })
        };
        let outline: Vec<std::ops::Range<usize>> =
            if self.depth == Depth::Outline { self.list_if_any(db, "outline")? } else { Vec::new() };
        if outline.is_empty() {
            return self.all(db, "label", read);
        }
        let blank =
            Label { kind: RangeKind::Region, name: String::new(), shapes: None, types: None, detail: None };
        let mut labels = vec![blank; self.count("label")?];
        for run in outline {
            ensure!(run.start < run.end && run.end <= labels.len(), "its outline is wrong");
            let mut at = run.start;
            rows::scan(db, "label", self.id, run, &mut |row| {
                *labels.get_mut(at).context("a label stands twice")? = read(row)?;
                at += 1;
                Ok(())
            })?;
        }
        Ok(labels.into())
    }

    pub(super) fn names(&self, db: &Connection, layer: &mut Layer) -> Result<()> {
        layer.devices = part(db, self.id, "devices")?;
        layer.threads = part(db, self.id, "threads")?;
        layer.totals = part(db, self.id, "totals")?;
        layer.stated = part(db, self.id, "stated")?;
        layer.api = part(db, self.id, "api")?;
        layer.kernels = self.all(db, "kernel", |row| {
            Ok(Kernel {
                name: row.string()?,
                mangled: row.maybe_string()?,
                key: row.string()?,
                short: row.string()?,
                class: if self.reads_derived() { row.text()?.parse()? } else { Class::Other },
            })
        })?;
        layer.labels = self.labels(db)?;
        rows::scan(db, "site", self.id, 0..self.count("site")?, &mut |row| {
            let site = Site { parent: row.maybe_id(&layer.sites)?, label: row.id(&layer.labels)? };
            layer.sites.push(site);
            Ok(())
        })?;
        layer.lanes = self.all(db, "lane", |row| {
            Ok(Lane { pid: row.int()?, device: row.id(&layer.devices)?, stream: row.int()? })
        })?;
        layer.variants = self.all(db, "variant", |row| variant(row, layer))?;
        for StoredMessage(variant, message, _) in self.list_if_any(db, "messages")? {
            ensure!(layer.variants.has(variant), "a message refers to a row that is missing");
            layer.variants[variant].message = Some(message);
        }

        let is_whole = |total: &Total| layer.variants.has(total.variant) && layer.devices.has(total.device);
        let stated = layer.stated.iter().map(|stated| &stated.label);
        let scopes = layer.variants.rows().iter().flat_map(|variant| &variant.scope);
        ensure!(
            layer.totals.iter().all(is_whole) && stated.chain(scopes).all(|label| layer.labels.has(*label)),
            "a total or a scope refers to a row that is missing"
        );
        Ok(())
    }
}

fn sides(row: &mut Cursor) -> Result<Option<[u32; 3]>> {
    Ok(match [row.maybe_int()?, row.maybe_int()?, row.maybe_int()?] {
        [Some(x), Some(y), Some(z)] => Some([x, y, z]),
        _ => None,
    })
}

fn variant(row: &mut Cursor, layer: &Layer) -> Result<Variant> {
    let kind = row.text()?;
    let kernel = row.maybe_id(&layer.kernels)?;
    let shape = Shape {
        grid: sides(row)?,
        block: sides(row)?,
        registers: row.maybe_int()?,
        static_shared_bytes: row.maybe_int()?,
        dynamic_shared_bytes: row.maybe_int()?,
    };
    let copy_kind = row.maybe_text()?;
    let pageable = row.maybe_flag()?;
    let bytes = row.maybe_int()?;
    let activity = match (kind, kernel, copy_kind) {
        ("kernel", Some(kernel), _) => Activity::Kernel { kernel, shape },
        ("transfer", _, Some(kind)) => Activity::Copy { kind: kind.parse()?, pageable, bytes },
        ("memset", ..) => Activity::Memset { bytes },
        ("graph", ..) => Activity::Graph,
        _ => bail!("{kind:?} is no kind of work"),
    };
    Ok(Variant {
        activity,
        scope: row.maybe_text()?.map(serde_json::from_str).transpose()?.unwrap_or_default(),
        site: row.maybe_id(&layer.sites)?,
        message: None,
    })
}
