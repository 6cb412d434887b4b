//! Finds the quantities in an answer and holds each to the tolerance.

use trialrun_core::{Error, Result};

use crate::text::{quote, within_limit};
use crate::units::number::{self, MINUS};
use crate::units::{Quantity, Unit};

const MAX_BYTES: usize = 4096;
/// Converting units may cost this share of a value.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

pub(super) struct Target<'a> {
    written: &'a str,
    value: f64,
    unit: Unit,
    /// In `unit`: the larger of the two tolerances.
    tolerance: f64,
}

impl<'a> Target<'a> {
    pub fn new(expected: &'a str, rel_tol: Option<f64>, abs_tol: Option<&str>) -> Result<Self> {
        let Quantity { value, unit } =
            expected.parse().map_err(|error: Error| error.during("cannot read `expected`"))?;
        let relative = rel_tol.unwrap_or(0.0);
        if !(0.0..1.0).contains(&relative) {
            return Err(Error::new(format!("`rel_tol` is {relative}"))
                .hint("give a fraction from 0 to below 1, such as 0.02 for 2%"));
        }
        let absolute = abs_tol.map_or(Ok(0.0), |text| absolute(text, unit)).map_err(|error| {
            error
                .during("cannot use `abs_tol`")
                .hint("give 0 or more in a unit like that of `expected`; for a share use `rel_tol`")
        })?;
        let unit = unit.unwrap_or(Unit::ONE);
        Ok(Self { written: expected, value, unit, tolerance: absolute.max(relative * value.abs()) })
    }

    /// Every number in the answer has to be right, so listing guesses earns nothing.
    pub fn check(&self, answer: &str) -> Result<String> {
        within_limit("the answer", answer.len(), MAX_BYTES)?;
        let found = quantities(answer)?;
        if found.is_empty() {
            return Err(Error::new(format!("{} holds no finite number", quote(answer))));
        }
        let mut detail = String::new();
        for &(value, unit) in &found {
            detail = self.compare(value, unit).map_err(|error| match found.len() {
                1 => error.during(quote(answer)),
                count => error.during(format!("there are {count} numbers, and all must be right")),
            })?;
        }
        Ok(format!("{}: {detail}", quote(answer)))
    }

    fn compare(&self, value: f64, unit: &str) -> Result<String> {
        let unit = match unit {
            "" => self.unit,
            text => Unit::parse_as(text, self.unit.dimension)?,
        };
        let miss = (unit.convert(value, self.unit)? - self.value).abs();
        let scale = self.value.abs() + self.tolerance + self.unit.zero + unit.zero;
        let (expected, allowed) = (quote(self.written), rounded(self.tolerance));
        let detail = format!("off by {} from {expected}, with {allowed} allowed", rounded(miss));
        let close = miss.is_finite() && miss - self.tolerance <= ROUNDING * scale.min(f64::MAX);
        if close { Ok(detail) } else { Err(Error::new(detail)) }
    }
}

fn absolute(text: &str, expected: Option<Unit>) -> Result<f64> {
    let Quantity { value, unit } = text.parse()?;
    if unit.is_some() && expected.is_none() {
        return Err(Error::new(format!("{} has a unit, but `expected` has none", quote(text))));
    }
    let expected = expected.unwrap_or(Unit::ONE);
    let value = unit.unwrap_or(expected).difference().convert(value, expected.difference())?;
    if value < 0.0 || !value.is_finite() {
        return Err(Error::new(format!("{} is negative or too large", quote(text))));
    }
    Ok(value)
}

/// To four significant digits.
fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    format!("{value:?}").trim_end_matches(".0").to_owned()
}

/// Each number with the text of its unit. Digits within a name, as in `M1`, are no number.
fn quantities(answer: &str) -> Result<Vec<(f64, &str)>> {
    let mut found = Vec::new();
    let mut rest = answer;
    while let Some(first) = rest.chars().next() {
        let unsigned = rest.strip_prefix(MINUS).unwrap_or(rest);
        let digits = unsigned.strip_prefix(['.', ',']).unwrap_or(unsigned);
        let before = &answer[..answer.len() - rest.len()];
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || ('Α'..='ω').contains(&c);
        if !digits.starts_with(|c: char| c.is_ascii_digit()) {
            let after_name = rest.trim_start_matches(in_name);
            rest = if in_name(first) { after_name } else { &rest[first.len_utf8()..] };
            continue;
        }
        let lead = before.trim_end_matches([' ', '$', '€', '£', '(', '*']);
        if lead.ends_with(MINUS) || lead.ends_with(['±', '∓']) || before.ends_with(['/', '—'])
        {
            return Err(Error::new(format!(
                "the sign of the number in {} is unclear",
                quote(answer)
            )));
        }
        let (value, after) = number::read(rest)?;
        let unit;
        (unit, rest) = split_unit(after);
        found.push((value, if unit.is_empty() { detached_unit(rest) } else { unit }));
    }
    Ok(found)
}

/// A number is not bare when only punctuation parts it from a unit, as in `12.5, N`.
fn detached_unit(text: &str) -> &str {
    let is_gap = |c: char| c.is_whitespace() || ",;\"`$*)]}".contains(c);
    let (unit, rest) = split_unit(text.trim_start_matches(is_gap));
    let is_unit = !unit.starts_with(char::is_numeric) && !rest.starts_with('=');
    if is_unit && Unit::parse_as(unit, Unit::ONE.dimension).is_ok() { unit } else { "" }
}

/// The unit runs to the end of the clause, so that `kN per metre` is never taken for `kN`.
fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches([' ', '\t']);
    if let Some(inner) = text.strip_prefix('[').or(text.strip_prefix('('))
        && let Some((unit, rest)) = inner.split_once([']', ')'])
        && !rest.starts_with(['/', '*', '·', '^'])
    {
        return if unit.starts_with(char::is_numeric) { ("", text) } else { (unit, rest) };
    }
    let mut depth = 0;
    let end = text.char_indices().find(|&(at, c)| {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        match c {
            '(' if before.ends_with(' ') && !before.trim_end().ends_with(['/', '*', '·']) => true,
            '(' | '{' | ')' | '}' => {
                depth += if matches!(c, '(' | '{') { 1 } else { -1 };
                depth < 0
            }
            '.' => !after.starts_with(char::is_alphanumeric),
            _ => "\n,;=≈\"`$]。".contains(c),
        }
    });
    let (unit, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
    (unit.trim_matches(|c: char| c == '*' || c.is_whitespace()), rest)
}
