//! The same kernel in two layers, whose tools may spell its name differently.

use crate::model::*;
use crate::names::{Matches, match_kernels};

fn names(layer: &Layer) -> Vec<&str> {
    layer.kernels.rows().iter().map(|kernel| kernel.name.as_str()).collect()
}

pub fn match_layers(own: &Layer, other: &Layer) -> Matches {
    match_kernels(&names(own), &names(other))
}

/// For each kernel of `own`, that of `other`.
pub fn partners(own: &Layer, other: &Layer) -> Table<KernelId, Option<KernelId>> {
    match_layers(own, other).partner.into_iter().map(|at| at.map(KernelId::from_index)).collect()
}
