//! XLA's `.xplane.pb`, which JAX and TensorFlow write. It is one protobuf message of up to gigabytes, and only
//! one event of it is decoded at a time.

mod messages;
mod plane;
mod wire;

use super::chrome::xla::HINT;
use crate::ingest::Builder;
use crate::model::{Diagnostic, Layer, LayerInfo, Source, Warning};
use anyhow::Result;
use messages::space;
use std::io::{Cursor, Read, Seek};
use wire::{Field, Wire};

/// How much of a message from XLA a warning repeats.
const MESSAGE_BYTES: usize = 500;

/// The format has no magic number. But it starts with a plane, and that with its id, if any, and a name of XLA's.
pub fn is_xplane(head: &[u8]) -> bool {
    let first_name = || {
        let mut wire = Wire::new(Cursor::new(head)).ok()?;
        let plane = wire.field_at(0).ok().filter(|field| field.tag == space::PLANE)?;
        let mut field = wire.field_at(plane.content.start).ok()?;
        if field.content.is_empty() {
            field = wire.field_at(field.content.end).ok()?;
        }
        let is_name = field.tag == messages::plane::NAME && field.content.end <= plane.content.end;
        head.get(field.content.start as usize..field.content.end as usize)
            .filter(|name| is_name && name.is_ascii())
    };
    let is_known = |name: &[u8]| {
        ["/host:", "/device:", "Task Environment"].iter().any(|start| name.starts_with(start.as_bytes()))
    };
    first_name().is_some_and(is_known)
}

/// The field at `position`, unless the file ends inside it.
fn whole_field(wire: &mut Wire<impl Read + Seek>, position: u64) -> Result<Option<Field>> {
    match wire.field_at(position) {
        Ok(field) => Ok((field.content.end <= wire.length).then_some(field)),
        Err(error) if super::is_cut(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// XLA drops events once it has two million, and says so in the file.
fn note(tag: u64, text: &[u8], info: &mut LayerInfo) {
    let text = String::from_utf8_lossy(&text[..text.len().min(MESSAGE_BYTES)]);
    let code = match tag {
        _ if text.contains("dropped") => Diagnostic::DroppedRecords,
        space::ERROR => Diagnostic::ToolError,
        _ => return,
    };
    if info.warnings.iter().all(|earlier| earlier.code != code) {
        info.warnings.push(Warning::new(code, format!("XLA's profiler reports: {text}")));
    }
}

pub fn read(source: impl Read + Seek) -> Result<Layer> {
    let mut wire = Wire::new(source)?;
    let mut builder = Builder::default();
    let mut info = LayerInfo::new(Source::Jax);
    let mut position = 0;
    while position < wire.length {
        let Some(field) = whole_field(&mut wire, position)? else {
            let message =
                "The file is truncated: the GPU or the host that it ends in is missing, and all after it.";
            info.warnings.push(Warning::new(Diagnostic::Truncated, message));
            break;
        };
        match field.tag {
            space::PLANE => plane::read(&mut wire, &field, &mut builder, &mut info)?,
            space::ERROR | space::WARNING => note(field.tag, wire.bytes(&field)?, &mut info),
            _ => {}
        }
        position = field.content.end;
    }
    builder.finish(info, "this XLA profile", HINT)
}
