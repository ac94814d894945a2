//! A short name says what the innermost functor or the lambda's function does, and on which type.

use super::generated::shortened;
use super::signature::{Signature, Token, without_namespaces};

/// A name keeps its template arguments up to this length, which fits the tables of an 80-column terminal.
/// Beyond it the element type stands for them.
const WIDTH: usize = 32;

/// PyTorch functions that only drive a loop, and the word that stands for them.
const DRIVERS: [(&str, &str); 12] = [
    ("unrolled_elementwise_kernel_for_multi_outputs", "elementwise"),
    ("elementwise_kernel", "elementwise"),
    ("vectorized_elementwise_kernel", "elementwise"),
    ("vectorized_templated_elementwise_kernel", "elementwise"),
    ("unrolled_elementwise_kernel", "elementwise"),
    ("elementwise_kernel_with_index", "elementwise"),
    ("elementwise_kernel_manual_unroll", "elementwise"),
    ("_scatter_gather_elementwise_kernel", "indexed"),
    ("index_elementwise_kernel", "indexed"),
    ("distribution_elementwise_grid_stride_kernel", "random"),
    ("reduce_kernel", "reduce"),
    ("multi_tensor_apply_kernel", "foreach"),
];

/// Entry points of CUTLASS and Composable Kernel, whose first named template argument is the kernel.
const WRAPPERS: [&str; 4] = ["Kernel", "Kernel2", "device_kernel", "kentry"];

/// Words of an identifier that say nothing about what it does.
const FILLER: [&str; 13] = [
    "launch", "cuda", "kernel", "impl", "functor", "ops", "op", "out", "on", "self", "other", "direct",
    "internal",
];

/// Parts of identifiers that carry a functor or its data without being the operation.
const PLUMBING: [&str; 14] = [
    "gpu_kernel",
    "gpu_index_kernel",
    "func_wrapper",
    "array",
    "Array",
    "Metadata",
    "OffsetCalculator",
    "Load",
    "Store",
    "ReduceOp",
    "unsigned",
    "char",
    "operator",
    "integral_constant",
];

fn element_type(word: &str) -> Option<&'static str> {
    Some(match word {
        "BFloat16" | "__nv_bfloat16" | "bfloat16_t" | "__hip_bfloat16" => "bf16",
        "Half" | "__half" | "half_t" => "f16",
        "float" => "f32",
        "double" => "f64",
        "Float8_e4m3fn" | "__nv_fp8_e4m3" | "Float8_e5m2" => "f8",
        "long" => "i64",
        "int" => "i32",
        "bool" => "bool",
        _ => return None,
    })
}

/// `GeluBackwardCUDAKernelImpl` becomes `gelu_backward`.
fn operation(identifier: &str) -> String {
    let letters: Vec<char> = identifier.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let after_lower = at > 0 && letters[at - 1].is_lowercase();
        let before_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (after_lower || before_lower) {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    let words: Vec<&str> =
        snake.split('_').filter(|word| !word.is_empty() && !FILLER.contains(word)).collect();
    match words.join("_").as_str() {
        "multiplies" => "mul".to_owned(),
        "divides" => "div".to_owned(),
        "plus" => "add".to_owned(),
        "minus" => "sub".to_owned(),
        "" => identifier.to_owned(),
        other => other.to_owned(),
    }
}

fn is_plumbing(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        || element_type(word).is_some()
        || PLUMBING.iter().any(|part| word.contains(part))
}

/// The first function in `arguments` that a lambda belongs to, and that lambda's number.
fn lambda_owner<'a>(arguments: &[Token<'a>]) -> Option<(&'a str, u32)> {
    let mut open = Vec::new();
    let mut last = None;
    for token in arguments {
        match token {
            Token::Word("operator") => {}
            Token::Word(word) => last = Some(*word),
            Token::Mark('<') => open.push(last),
            Token::Mark('>') => last = open.pop().flatten(),
            Token::Lambda(number) => {
                if let Some(owner) = last.filter(|owner| !is_plumbing(owner)) {
                    return Some((owner, *number));
                }
            }
            _ => {}
        }
    }
    None
}

fn words<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    tokens.iter().filter_map(|token| if let Token::Word(word) = token { Some(*word) } else { None }).collect()
}

/// What a PyTorch loop driver runs.
fn driven(arguments: &[Token]) -> Option<String> {
    if let Some((owner, _)) = lambda_owner(arguments) {
        return Some(operation(owner));
    }
    let words = words(arguments);
    let has = |parts: &[&str]| words.iter().any(|word| parts.iter().any(|part| word.contains(part)));
    let functor =
        words.iter().find(|word| word.starts_with("Fused") && !is_plumbing(word) || word.ends_with("Ops"));
    let mut name = operation(functor.or_else(|| words.iter().rfind(|word| !is_plumbing(word)))?);
    if has(&["PointwiseOp"]) {
        name.insert_str(0, "addc");
    } else if has(&["AUnaryFunctor", "BUnaryFunctor", "FunctorOnSelf", "FunctorOnOther", "BinaryOpScalar"]) {
        name.push_str("(scalar)");
    }
    Some(name)
}

fn spell_arguments(arguments: &[Token]) -> String {
    let mut text = String::new();
    for token in arguments {
        match token {
            Token::Word(word) => {
                if text.ends_with(|c: char| c.is_alphanumeric()) {
                    text.push(' ');
                }
                text.push_str(element_type(word).filter(|short| short.ends_with("16")).unwrap_or(word));
            }
            Token::Mark(',') => text.push_str(", "),
            Token::Mark(mark) => text.push(*mark),
            Token::Scope => text.push_str("::"),
            Token::Lambda(number) => text.push_str(&format!("#{number}")),
        }
    }
    text
}

/// Sixteen-bit types win, since `float` beside them is what they are accumulated in, `bool` is mostly a mask,
/// and `int` mostly an index.
fn element_of(arguments: &[&str], lambda_parameters: &[&str]) -> Option<&'static str> {
    let types = arguments.iter().chain(lambda_parameters).filter_map(|word| element_type(word));
    let is_int_functor = || arguments.windows(2).any(|pair| pair[0].contains("Functor") && pair[1] == "int");
    let element =
        types.filter(|name| *name != "i32").min_by_key(|name| (!name.ends_with("16"), *name == "bool"));
    element.or_else(|| is_int_functor().then_some("i32"))
}

pub fn short_name(signature: &Signature, full_name: &str) -> String {
    let (function, arguments) = signature.function();
    let is_cpp = without_namespaces(&signature.name).first() == Some(&Token::Word(function));
    if arguments.is_empty() {
        // A name that is no C++ function (`Cijk_Ailk.1`, `fusion 3`) is already as short as it gets.
        let is_function = is_cpp && signature.name.last() == Some(&Token::Word(function));
        let name = if is_function || full_name.contains("::") { function } else { full_name };
        return shortened(name);
    }
    let arguments = without_namespaces(arguments);
    let element = element_of(&words(&arguments), &signature.lambda_words);
    let typed = |name: String| element.map_or_else(|| name.clone(), |element| format!("{name} {element}"));

    let driver = DRIVERS.iter().find(|(name, _)| *name == function);
    if let Some(((_, word), what)) = driver.and_then(|driver| Some((driver, driven(&arguments)?))) {
        return typed(format!("{word} {what}"));
    }
    // `enable_sm90_or_later<...>`, `gfx950_t` and their like only keep a kernel from other architectures.
    let names_architecture = |word: &str| word.starts_with("enable_") || word.starts_with("gfx");
    let inner = words(&arguments).into_iter().find(|word| !is_plumbing(word) && !names_architecture(word));
    if let Some(inner) = inner
        && WRAPPERS.contains(&function)
    {
        return typed(shortened(inner));
    }
    if let Some((owner, number)) = lambda_owner(&arguments) {
        // rocPRIM starts all its algorithms through this one.
        if function == "trampoline_kernel" {
            return typed(operation(owner));
        }
        return format!("{function}<{owner}#{number}>");
    }
    // `cutlass::gemvx::kernel<...>` says more with its namespace, or where a tool dropped that, with its parameter type.
    let namespace = signature.words().take_while(|word| *word != function).last();
    let function = match (namespace, inner) {
        (Some(namespace), _) if function.eq_ignore_ascii_case("kernel") => format!("{namespace}::{function}"),
        (None, Some(inner)) if function.eq_ignore_ascii_case("kernel") => format!("{inner} {function}"),
        // PyTorch has one kernel for both, and tells them apart by its last argument.
        _ if words(&arguments).iter().any(|word| word.starts_with("LogSoftMax")) => {
            function.replace("_SoftMax", "_LogSoftMax")
        }
        _ => function.to_owned(),
    };
    let whole = format!("{function}<{}>", spell_arguments(&arguments));
    if whole.len() <= WIDTH { whole } else { typed(function) }
}

/// Whether a short name is one like `elementwise add`, whose first word says little about the kernel.
pub fn begins_with_class(short: &str) -> bool {
    short.split_once(' ').is_some_and(|(first, _)| DRIVERS.iter().any(|(_, word)| *word == first))
}
