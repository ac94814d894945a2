//! Names that a generator wrote: the matrix libraries list every tuning choice, and Inductor every operator.

use crate::model::Class;

/// A generated name up to this long reads well enough, and is left as other tools show it.
const READABLE: usize = 44;

/// How cuBLAS, cuDNN, CUTLASS, Tensile and TensorRT-LLM begin their kernels' names.
const LIBRARY_STARTS: [&str; 6] = ["nvjet_", "cutlass", "cudnn_", "Cijk_", "bmm_", "fmhaSm"];
const LIBRARY_PARTS: [&str; 2] = ["_xmma_", "_scudnn_"];
/// Words that say how a library does it, and not what.
const METHODS: [&str; 9] =
    ["implicit", "indexed", "infer", "train", "wmma", "wgmma", "generated", "fort", "native"];
const PRODUCTS: [&str; 4] = ["gemm", "fprop", "dgrad", "wgrad"];
const LAYOUTS: [&str; 4] = ["nn", "nt", "tn", "tt"];

/// Operators that move no data, in Inductor's names.
const VIEWS: [&str; 11] = [
    "unsafe",
    "view",
    "expand",
    "permute",
    "t",
    "transpose",
    "slice",
    "split",
    "squeeze",
    "unsqueeze",
    "alias",
];

/// The operands' type, from one word of a library's name.
fn element(word: &str) -> Option<&'static str> {
    let begins = |starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
    match word {
        // nvjet has a letter each for the operands, the sum and the result. Tensile's are capitals.
        "tst" | "tss" | "B" | "BBS" | "BSS" => Some("bf16"),
        "hsh" | "hss" | "hhh" | "H" | "HB" | "HHS" | "HSS" => Some("f16"),
        "S" | "SB" => Some("f32"),
        "D" | "DB" => Some("f64"),
        _ if begins(&["bf16"]) => Some("bf16"),
        _ if begins(&["f16"]) => Some("f16"),
        _ if begins(&["tf32"]) => Some("tf32"),
        _ if begins(&["f32"]) => Some("f32"),
        _ if begins(&["f64"]) => Some("f64"),
        _ if begins(&["f8", "F8", "e4m3", "e5m2"]) => Some("f8"),
        _ => None,
    }
}

/// `128x128x64`, from that, `tilesize128x128x64` or `MT128x128x64`.
fn tile(word: &str) -> Option<&str> {
    let sides = word.trim_start_matches("tilesize").trim_start_matches("MT").trim_start_matches('t');
    let sides = sides.split('u').next()?;
    (sides.contains('x') && sides.split('x').all(|side| side.parse::<u32>().is_ok())).then_some(sides)
}

fn is_layout(word: &str) -> bool {
    let is_nvjet_layout = word.len() == 3 && word.chars().all(|letter| matches!(letter, 'N' | 'T'));
    is_nvjet_layout || LAYOUTS.contains(&word)
}

/// What it computes, then the type, the tile, the operands' layout and their alignment.
fn of_library(name: &str) -> String {
    let words: Vec<&str> = name.split('_').collect();
    let is_detail = |word: &&str| element(word).is_some() || tile(word).is_some();
    let mut what: Vec<&str> = Vec::new();
    for word in words.iter().copied().take_while(|word| !is_detail(word)) {
        let repeats_product = word == "gemm" && what.iter().any(|known| PRODUCTS.contains(known));
        if !METHODS.contains(&word) && !repeats_product {
            what.push(word);
        }
    }
    // CUTLASS names its product after the type, joined to an instruction: `s16816gemm`.
    let product =
        |words: &[&str]| PRODUCTS.into_iter().find(|end| words.iter().any(|word| word.ends_with(end)));
    let mut operands = &words[..];
    if product(&what).is_none()
        && let Some(end) = product(&words)
    {
        what.push(end);
        operands = &words[words.iter().position(|word| word.ends_with(end)).unwrap_or(0)..];
    }
    let element = match name {
        _ if name.contains("_tf32") => Some("tf32"),
        // cuDNN's attention says `f16` for both 16-bit types.
        _ if name.contains("_sdpa_") => None,
        _ => operands.iter().find_map(|word| element(word)),
    };
    let details = [
        element,
        words.iter().find_map(|word| tile(word)),
        words.iter().copied().find(|word| is_layout(word)),
        words
            .iter()
            .copied()
            .find(|word| word.strip_prefix("align").is_some_and(|n| n.parse::<u8>().is_ok())),
    ];
    details.into_iter().flatten().fold(what.join("_"), |short, detail| format!("{short} {detail}"))
}

/// Each word once, without the views.
fn of_inductor(name: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for word in name.split('_') {
        if !word.is_empty() && !VIEWS.contains(&word) && !kept.contains(&word) {
            kept.push(word);
        }
    }
    kept.join("_")
}

/// Inductor begins a name with the kind of loop. The rest lists operators that it has only a part of, such as a
/// product whose bias it adds, so they count only where that kind of loop can do them.
pub fn inductor_class(name: &str) -> Option<Class> {
    let (kind, operators) = name.strip_prefix("triton_")?.split_once('_')?;
    let has = |parts: &[&str]| parts.iter().any(|part| operators.contains(part));
    Some(match kind {
        "poi" => Class::Elementwise,
        "for" => Class::Foreach,
        "spl" => Class::Sort,
        "red" | "per" if has(&["layer_norm", "batch_norm", "group_norm", "rms_norm"]) => Class::Norm,
        "red" | "per" if has(&["softmax", "nll_loss"]) => Class::Softmax,
        "red" | "per" => Class::Reduce,
        "tem" if has(&["flex_attention", "flex_decoding"]) => Class::Attention,
        "tem" if has(&["convolution"]) && !has(&["mm"]) => Class::Conv,
        "tem" => Class::Matmul,
        _ => return None,
    })
}

/// A name without template arguments, shortened if a generator wrote it.
pub fn shortened(name: &str) -> String {
    let is_library = LIBRARY_STARTS.iter().any(|start| name.starts_with(start))
        || LIBRARY_PARTS.iter().any(|part| name.contains(part));
    // However short, nvjet's names hide their type.
    let is_long = name.len() > READABLE || name.starts_with("nvjet_");
    if is_long && inductor_class(name).is_some() {
        of_inductor(name)
    } else if is_long && is_library {
        of_library(name)
    } else {
        name.to_owned()
    }
}
