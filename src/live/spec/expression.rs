//! Arithmetic on a bench's variables, as in C: `cdiv(N, 4 * BLOCK)`, `1 << 20`, `2.0 / N`.

use crate::live::data::Number::{self, Real, Whole};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;

/// Brackets and variables within each other. It also ends a variable that refers to itself.
const DEEPEST: usize = 24;
/// Operands in one evaluation, which variables that repeat each other could otherwise multiply without end.
const MOST_OPERANDS: usize = 10_000;
/// Loosest first.
const OPERATORS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

/// The variables of one variant, each with its text.
#[derive(Default)]
pub struct Scope(pub BTreeMap<String, String>);

impl Scope {
    pub fn number(&self, text: &str) -> Result<Number> {
        Reader { scope: self, rest: text, operands: 0 }
            .all(0)
            .with_context(|| format!("in `{}`", text.trim()))
    }

    /// A whole number of at least `least` that fits `T`.
    pub fn whole<T: TryFrom<i128>>(&self, text: &str, least: i128) -> Result<T> {
        let whole = self.number(text)?.whole()?;
        ensure!(whole >= least, "`{}` is {whole}, and must be at least {least}", text.trim());
        T::try_from(whole).ok().with_context(|| format!("`{}` is {whole}, which is too large", text.trim()))
    }

    pub fn finite(&self, text: &str) -> Result<f64> {
        let real = self.number(text)?.real();
        ensure!(real.is_finite(), "`{}` is not finite", text.trim());
        Ok(real)
    }

    /// Replaces each `{NAME}` by that variable's text.
    pub fn interpolate(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
    }
}

/// Splits at the commas that are outside round brackets.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

fn apply(operator: &str, left: Number, right: Number) -> Result<Number> {
    let are_whole = matches!((left, right), (Whole(_), Whole(_)));
    if are_whole || matches!(operator, "<<" | ">>" | "%" | "cdiv") {
        let a = left.whole()?;
        let b = right.whole()?;
        let power = || 2_i128.checked_pow(u32::try_from(b).ok()?);
        let result = match operator {
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            "/" => a.checked_div(b),
            "%" => a.checked_rem(b),
            "<<" => power().and_then(|power| a.checked_mul(power)),
            ">>" => power().map(|power| a.div_euclid(power)),
            "cdiv" => {
                a.checked_div(b).map(|quotient| quotient + i128::from(a % b != 0 && (a < 0) == (b < 0)))
            }
            "min" => Some(a.min(b)),
            _ => Some(a.max(b)),
        };
        return result.map(Whole).with_context(|| format!("{a} {operator} {b} overflows or divides by zero"));
    }
    let a = left.real();
    let b = right.real();
    Ok(Real(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "min" => a.min(b),
        _ => a.max(b),
    }))
}

struct Reader<'a> {
    scope: &'a Scope,
    rest: &'a str,
    operands: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn all(&mut self, depth: usize) -> Result<Number> {
        let value = self.binary(0, depth)?;
        ensure!(self.rest.trim().is_empty(), "`{}` was not expected", self.rest.trim());
        Ok(value)
    }

    fn until(&mut self, end: &str, depth: usize) -> Result<Number> {
        let value = self.binary(0, depth + 1)?;
        ensure!(self.take(end), "a `{end}` is missing");
        Ok(value)
    }

    fn binary(&mut self, level: usize, depth: usize) -> Result<Number> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand(depth) };
        let mut value = self.binary(level + 1, depth)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            value = apply(operator, value, self.binary(level + 1, depth)?)?;
        }
        Ok(value)
    }

    /// A name or a number, with the sign of an exponent.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let is_decimal =
            text.starts_with(|c: char| c.is_ascii_digit() || c == '.') && !text.starts_with("0x");
        let is_part = |(at, c): &(usize, char)| {
            let is_sign = is_decimal && "+-".contains(*c) && text[..*at].ends_with(['e', 'E']);
            c.is_ascii_alphanumeric() || "_.".contains(*c) || is_sign
        };
        let end = text.char_indices().find(|letter| !is_part(letter)).map_or(text.len(), |(at, _)| at);
        self.rest = &text[end..];
        &text[..end]
    }

    fn operand(&mut self, depth: usize) -> Result<Number> {
        self.operands += 1;
        ensure!(depth < DEEPEST && self.operands < MOST_OPERANDS, "it nests too deeply, or refers to itself");
        if self.take("-") {
            return apply("-", Whole(0), self.operand(depth + 1)?);
        }
        if self.take("(") {
            return self.until(")", depth);
        }
        let word = self.word();
        if matches!(word, "cdiv" | "min" | "max") && self.take("(") {
            return apply(word, self.until(",", depth)?, self.until(")", depth)?);
        }
        if let Some(text) = self.scope.0.get(word) {
            let rest = std::mem::replace(&mut self.rest, text);
            let value = self.all(depth + 1)?;
            self.rest = rest;
            return Ok(value);
        }
        let whole = match word {
            "" => bail!("a number is missing"),
            "true" | "false" => Ok((word == "true").into()),
            _ => word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| i128::from_str_radix(hex, 16)),
        };
        let real = || word.parse().or_else(|_| word.trim_end_matches('f').parse()).map(Real);
        let number = whole.map(Whole).or_else(|_| real()).ok();
        number.with_context(|| format!("{word} is neither a number nor a variable (--set {word}=...)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope() -> Scope {
        let variables = [("N", "1 << 10"), ("M", "N + 1"), ("LOOP", "LOOP + LOOP")];
        Scope(variables.map(|(name, text)| (name.to_owned(), text.to_owned())).into())
    }

    #[test]
    fn operators_bind_as_in_c_and_variables_as_if_bracketed() {
        let cases = [
            ("1 + 2 * 3 << 1", 14),
            ("2 * M", 2050),
            ("cdiv(M, 256)", 5),
            ("-7 / 2", -3),
            ("min(0x10, N) % 5", 1),
        ];
        for (text, value) in cases {
            assert_eq!(scope().number(text).unwrap(), Whole(value), "{text}");
        }
        assert_eq!(scope().number("2.5e-1 * N - 1.0f").unwrap(), Real(255.0));
    }

    #[test]
    fn mistakes_are_errors() {
        for text in
            ["", "1 +", "(1", "1 2", "K", "1 / 0", "1 << 200", "LOOP", "cdiv(1.5, 2)", "é", &"(".repeat(9999)]
        {
            assert!(scope().number(text).is_err(), "{text}");
        }
    }

    #[test]
    fn lists_split_outside_brackets_only() {
        assert_eq!(split_list("cdiv(N, 4), 2"), ["cdiv(N, 4)", "2"]);
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "([-+*/%(), .e]|<<|>>|cdiv\\(|N|[0-9]{1,39}){0,12}") {
            let first = format!("{:?}", scope().number(&text).ok());
            proptest::prop_assert_eq!(first, format!("{:?}", scope().number(&format!(" {text} ")).ok()));
        }
    }
}
