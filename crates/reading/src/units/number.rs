//! Numbers as people write them.

use trialrun_core::{Error, Result};

use crate::text::quote;

pub const MINUS: [char; 6] = ['-', '−', '–', '‑', '‐', '－'];
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{2009}', '\u{202f}'];
const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];

/// The finite number at the start of `text`, and what follows it.
pub fn read(text: &str) -> Result<(f64, &str)> {
    let (sign, unsigned) = sign(text);
    let (digits, rest) = unsigned.split_at(digits_end(unsigned));
    let (digits, (exponent, rest)) = match power(rest) {
        Some(power) if digits == "10" => ("1".into(), power),
        _ => (plain(digits)?, exponent(rest).unwrap_or((0, rest))),
    };
    match format!("{digits}e{exponent}").parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((f64::from(sign) * value, rest)),
        _ => Err(Error::new(format!("{} does not start with a finite number", quote(text)))
            .hint("write a number and then its unit, such as 12.5 kN")),
    }
}

fn sign(text: &str) -> (i32, &str) {
    match text.strip_prefix(MINUS) {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn count_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Where the digits end, with the points, commas and grouping spaces among them.
fn digits_end(text: &str) -> usize {
    let mut end = count_digits(text);
    while let Some(c) = text[end..].chars().next() {
        let after = &text[end + c.len_utf8()..];
        let digits = count_digits(after);
        let belongs = match c {
            '.' => digits > 0 || exponent(after).is_some(),
            ',' => digits > 0,
            _ => digits == 3 && (SPACES.contains(&c) || c == '_' || c == '\''),
        };
        if !belongs {
            break;
        }
        end += c.len_utf8() + digits;
    }
    end
}

/// Drops the grouping, and makes the decimal mark a point.
fn plain(digits: &str) -> Result<String> {
    let refuse = |why: &str| {
        Err(Error::new(format!("{} {why}", quote(digits)))
            .hint("use a decimal point and no grouping, such as 1234.5"))
    };
    let last_mark = digits.rmatches(['.', ',']).next();
    let decimal = last_mark.filter(|mark| digits.matches(mark).count() == 1);
    let (whole, fraction) =
        decimal.and_then(|mark| digits.split_once(mark)).unwrap_or((digits, ""));
    let leads_a_group = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    if decimal == Some(",") && fraction.len() == 3 && leads_a_group(whole) {
        return refuse("is ambiguous: the comma may mark thousands or decimals");
    }
    let mut groups = whole.split(|c: char| !c.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    if first != whole && !(leads_a_group(first) && groups.all(|group| group.len() == 3)) {
        return refuse("is not one number");
    }
    let [whole, fraction] =
        [whole, fraction].map(|it| it.replace(|c: char| !c.is_ascii_digit(), ""));
    Ok(format!("{whole}.{fraction}"))
}

/// `e3`, or `× 10^3`.
fn exponent(text: &str) -> Option<(i32, &str)> {
    if let Some(rest) = text.strip_prefix(['e', 'E']) {
        return integer(rest);
    }
    let rest = text.trim_start_matches(SPACES);
    let rest = rest.strip_prefix(['×', 'x', 'X', '*', '·', '⋅']).or(rest.strip_prefix("\\times"))?;
    power(rest.trim_start_matches(SPACES).strip_prefix("10")?)
}

/// `^-3`, `**3`, `^(3)`, `^{3}` or `⁻³`.
pub fn power(text: &str) -> Option<(i32, &str)> {
    if let Some(rest) = text.strip_prefix('^').or(text.strip_prefix("**")) {
        let Some(inner) = rest.strip_prefix(['(', '{']) else { return integer(rest) };
        let (power, rest) = integer(inner)?;
        return Some((power, rest.strip_prefix([')', '}'])?));
    }
    let (sign, text) = text.strip_prefix('⁻').map_or((1, text), |rest| (-1, rest));
    let digits = text.chars().map_while(|c| SUPERSCRIPTS.iter().position(|it| *it == c));
    let power: i32 = digits.map(|digit| digit.to_string()).collect::<String>().parse().ok()?;
    Some((sign * power, text.trim_start_matches(SUPERSCRIPTS)))
}

pub fn integer(text: &str) -> Option<(i32, &str)> {
    let (sign, text) = sign(text);
    let (digits, rest) = text.split_at(count_digits(text));
    Some((sign * digits.parse::<i32>().ok()?, rest))
}
