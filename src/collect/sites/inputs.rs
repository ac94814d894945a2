//! Writes an operator's inputs as PyTorch's profiler does in `Input Dims`, `Input type` and `Concrete Inputs`.

use crate::collect::format::{input, take_number};

/// By PyTorch's numbers, to which new types are only added.
const TYPES: [&str; 30] = [
    "unsigned char",
    "signed char",
    "short int",
    "int",
    "long int",
    "c10::Half",
    "float",
    "double",
    "c10::complex<c10::Half>",
    "c10::complex<float>",
    "c10::complex<double>",
    "bool",
    "c10::qint8",
    "c10::quint8",
    "c10::qint32",
    "c10::BFloat16",
    "c10::quint4x2",
    "c10::quint2x4",
    "c10::bits1x8",
    "c10::bits2x4",
    "c10::bits4x2",
    "c10::bits8",
    "c10::bits16",
    "c10::Float8_e5m2",
    "c10::Float8_e4m3fn",
    "c10::Float8_e5m2fnuz",
    "c10::Float8_e4m3fnuz",
    "short unsigned int",
    "unsigned int",
    "long unsigned int",
];

/// Three JSON lists. `values` is empty where no input has one.
#[derive(Default)]
pub struct Inputs {
    pub shapes: String,
    pub types: String,
    pub values: String,
}

#[derive(Default)]
struct Input {
    sizes: Vec<String>,
    kind: &'static str,
    value: String,
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn tensor(bytes: &mut &[u8]) -> Option<Input> {
    let kind = TYPES.get(take_number(bytes)? as usize).copied();
    let mut sizes = Vec::new();
    for _ in 0..take_number(bytes)? {
        sizes.push(take_number(bytes)?.cast_signed().to_string());
    }
    // A tensor that is left out is one without a type, of size 0.
    if kind.is_none() && sizes == ["0"] {
        sizes.clear();
    }
    Some(Input { sizes, kind: kind.unwrap_or_default(), ..Input::default() })
}

fn members(bytes: &mut &[u8]) -> Option<Vec<Input>> {
    (0..take_number(bytes)?).map(|_| take(bytes, true)).collect()
}

/// Takes one input off the front.
fn take(bytes: &mut &[u8], is_listed: bool) -> Option<Input> {
    let plain = |kind, value| Input { kind, value, ..Input::default() };
    Some(match take_number(bytes)? {
        input::SCALAR => plain("Scalar", String::new()),
        input::INTEGER => plain("Scalar", take_number(bytes)?.cast_signed().to_string()),
        input::FLAG => plain("Scalar", if take_number(bytes)? == 0 { "False" } else { "True" }.to_owned()),
        input::SCALAR_LIST => plain("ScalarList", String::new()),
        input::VALUE_LIST if !is_listed => {
            plain("ScalarList", list(members(bytes)?.into_iter().map(|member| member.value)))
        }
        input::TENSOR => tensor(bytes)?,
        input::TENSOR_LIST if !is_listed => {
            let sizes = members(bytes)?.into_iter().map(|member| list(member.sizes)).collect();
            Input { sizes, kind: "TensorList", ..Input::default() }
        }
        _ => Input::default(),
    })
}

pub fn describe(mut bytes: &[u8]) -> Inputs {
    let inputs: Vec<Input> = std::iter::from_fn(|| take(&mut bytes, false)).collect();
    let types = list(inputs.iter().map(|input| format!("\"{}\"", input.kind)));
    let values = if inputs.iter().any(|input| !input.value.is_empty()) {
        list(inputs.iter().map(|input| format!("\"{}\"", input.value)))
    } else {
        String::new()
    };
    Inputs { shapes: list(inputs.into_iter().map(|input| list(input.sizes))), types, values }
}
