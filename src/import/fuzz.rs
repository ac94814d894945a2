//! Entry points for the fuzz targets and the property tests. Each takes any bytes as far as a layer
//! that is ready to be stored, and must neither panic nor hang.

use super::input::Input;
use super::{Imported, chrome, hatchet, ncu, read_input, text};
use crate::model::Layer;
use crate::progress::Progress;
use crate::{attribute, names};
use anyhow::Result;

fn input(bytes: &[u8]) -> Result<Input> {
    Input::unpack(Box::new(std::io::Cursor::new(bytes.to_owned())), None, &Progress::hidden())
}

/// Whether the bytes gave a layer.
fn prepare(layer: Result<Layer>) -> bool {
    layer.is_ok_and(|mut layer| {
        names::make_distinct(layer.kernels.rows_mut());
        attribute::attribute(&mut layer).is_ok()
    })
}

pub fn chrome(bytes: &[u8]) -> bool {
    prepare(input(bytes).and_then(chrome::read))
}

pub fn hatchet(bytes: &[u8]) -> bool {
    prepare(hatchet::read(bytes))
}

pub fn ncu_report(bytes: &[u8]) -> bool {
    prepare(ncu::report::read(bytes))
}

/// The CSV of Nsight Compute and of `nsys stats`.
pub fn tables(bytes: &[u8]) -> bool {
    prepare(text::read(bytes))
}

/// Any format, found by its content: the way to archives, encodings and the SQLite readers.
pub fn any(bytes: &[u8]) -> bool {
    // That format is read by another program.
    if bytes.starts_with(super::nsys_report::MAGIC) {
        return false;
    }
    match input(bytes).and_then(|input| read_input(input, &Progress::hidden())) {
        Ok(Imported::Trace(trace)) => trace.layers.into_iter().all(|layer| prepare(Ok(layer))),
        _ => false,
    }
}

/// A kernel's name on each line. Returns whether each matches itself.
pub fn kernel_names(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut kernels: Vec<_> = text.lines().map(names::describe).collect();
    names::make_distinct(&mut kernels);
    let all: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let (ours, theirs) = all.split_at(all.len() / 2);
    names::match_kernels(ours, theirs);
    all.iter().all(|name| names::match_kernels(&[name], &[name]).partner == [Some(0)])
}
