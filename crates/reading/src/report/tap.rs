//! TAP, among whatever else was printed. Not `tap_parser`, which reads only version 14.

use std::iter::Peekable;
use std::str::Lines;

use trialrun_core::Result;

use super::{Checks, FAILED, PASSED, SKIPPED};

/// Lines that are indented further than this many subtests are ignored.
const MAX_DEPTH: usize = 32;

/// The top-level tests, or those of one subtest.
#[derive(Default)]
struct Level<'a> {
    name: &'a str,
    planned: Option<usize>,
    ran: usize,
}

pub(super) fn read(text: &str) -> Option<Result<Checks>> {
    let mut checks = Checks::default();
    let mut levels = vec![Level::default()];
    let mut announced = "";
    let mut is_tap = false;
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let (indent, line) = (indent(line), line.trim());
        if let Some(reason) = strip_word(line, "bail out!") {
            checks.push(&[], "Bail out!", FAILED, reason);
            return Some(Ok(checks));
        }
        if let Some(name) = line.strip_prefix("# Subtest:") {
            // A subtest whose first line announces another one has just begun.
            if indent / 4 == levels.len() && levels.len() < MAX_DEPTH {
                levels.push(Level { name: announced, ..Level::default() });
            }
            announced = name;
        }
        is_tap |= line.starts_with("TAP version ");
        let (depth, point, plan) = (indent / 4, point(line), plan(line));
        if indent % 4 != 0 || depth >= MAX_DEPTH || (point.is_none() && plan.is_none()) {
            continue;
        }
        is_tap = true;
        close(&mut levels, depth + 1, &mut checks);
        levels.resize_with(depth + 1, || Level {
            name: std::mem::take(&mut announced),
            ..Level::default()
        });
        announced = "";
        let Some((ok, rest)) = point else {
            levels[depth].planned = plan;
            continue;
        };
        levels[depth].ran += 1;
        let (name, directive) = describe(rest);
        let diagnostics = diagnostics(&mut lines, indent);
        let (score, detail) = match (ok, directive) {
            (true, Some(todo)) if strip_word(todo, "todo").is_some() => (PASSED, todo),
            (_, Some(directive)) => (SKIPPED, directive),
            (true, None) => (PASSED, ""),
            (false, None) => (FAILED, diagnostics.as_str()),
        };
        checks.push(&names(&levels), &name, score, detail);
    }
    if levels[0].planned.is_none() {
        checks.push(&[], "(plan)", FAILED, "the report has no plan, so it may have been cut short");
    }
    close(&mut levels, 0, &mut checks);
    is_tap.then_some(Ok(checks))
}

/// Ends all but the outer `keep` levels, and fails those that did not run what they planned.
fn close(levels: &mut Vec<Level>, keep: usize, checks: &mut Checks) {
    while levels.len() > keep {
        if let Some(&Level { planned: Some(planned), ran, .. }) = levels.last()
            && planned != ran
        {
            let detail = format!("{planned} tests were planned, but {ran} ran");
            checks.push(&names(levels), "(plan)", FAILED, &detail);
        }
        levels.pop();
    }
}

fn names<'a>(levels: &[Level<'a>]) -> Vec<&'a str> {
    levels.iter().map(|level| level.name).collect()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word).then_some(rest)
}

fn plan(line: &str) -> Option<usize> {
    line.strip_prefix("1..")?.split('#').next()?.trim().parse().ok()
}

/// Whether the test is ok, and what follows its number.
fn point(line: &str) -> Option<(bool, &str)> {
    let negated = line.strip_prefix("not ");
    let rest = negated.unwrap_or(line).strip_prefix("ok")?;
    if !rest.is_empty() && !rest.starts_with(' ') {
        return None;
    }
    let rest = rest.trim_start();
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let rest = if first.bytes().all(|byte| byte.is_ascii_digit()) { after } else { rest };
    Some((negated.is_none(), rest.strip_prefix("- ").unwrap_or(rest)))
}

/// The unescaped description, and the SKIP or TODO directive.
fn describe(text: &str) -> (String, Option<&str>) {
    let mut name = String::new();
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        if c == '#' && (at == 0 || name.ends_with(' ')) {
            let directive = text[at + 1..].trim_start();
            if strip_word(directive, "skip").or(strip_word(directive, "todo")).is_some() {
                return (name, Some(directive));
            }
        }
        let escaped = chars.next_if(|(_, next)| c == '\\' && matches!(next, '#' | '\\'));
        name.push(escaped.map_or(c, |(_, next)| next));
    }
    (name, None)
}

/// The YAML block and the comments that follow a test.
fn diagnostics(lines: &mut Peekable<Lines>, test_indent: usize) -> String {
    let mut text = String::new();
    let in_block = |line: &&str| indent(line) >= test_indent + 2 || line.trim().is_empty();
    if lines.next_if(|line| in_block(line) && line.trim() == "---").is_some() {
        while let Some(line) = lines.next_if(in_block) {
            match line.get(test_indent + 2..).unwrap_or_default() {
                "..." => break,
                line => text.extend([line, "\n"]),
            }
        }
    }
    let is_comment =
        |line: &&str| line.trim_start().starts_with('#') && !line.contains("# Subtest");
    while let Some(line) = lines.next_if(is_comment) {
        text.extend([line.trim_start()[1..].trim(), "\n"]);
    }
    text
}
