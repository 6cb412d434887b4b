//! `[[trialrun.checks]]`: a judge that needs no script.

use std::collections::HashSet;

use trialrun_core::{Criterion, Method, Model, Rule};

use crate::document::Value;

const DEFAULT_SAMPLES: u32 = 3;

type ReadRule = fn(&Value) -> Option<Rule>;

/// The key that marks each kind of check, the other keys that it takes, and its reader.
const KINDS: [(&str, &[&str], ReadRule); 5] = [
    ("run", &[], command),
    ("number", &["file", "key", "rel_tol", "abs_tol"], number),
    ("equals", &["file", "key"], exact),
    ("matches", &["file", "key"], pattern),
    ("rubric", &["files", "model", "samples"], rubric),
];

pub fn method(checks: &Value) -> Method {
    if !checks.asks_for_something() {
        return Method::Script;
    }
    let tables = checks.tables();
    let mut names = HashSet::from(["reward".to_owned()]);
    let mut criteria = Vec::new();
    for (table, number) in tables.iter().zip(1..) {
        let name = table.get("name").string().map_or_else(|| format!("check-{number}"), Into::into);
        if !names.insert(name.clone()) {
            let hint = "give each check its own name, other than `reward`";
            table.error(format!("the name `{name}` is taken"), hint);
        }
        let weight = table.get("weight").not_negative().unwrap_or(1.0);
        // A stand-in for a rule in error keeps the name known to `primary` and `metrics`.
        let rule = rule(table).unwrap_or(Rule::Command { run: String::new() });
        criteria.push(Criterion { name, weight, rule });
    }
    let total: f64 = criteria.iter().map(|criterion| criterion.weight).sum();
    if !criteria.is_empty() && !total.is_normal() {
        let message = format!("the weights of the checks add up to {total}");
        checks.error(message, "give at least one check a weight such as 1");
    }
    Method::Criteria(criteria)
}

fn rule(table: &Value) -> Option<Rule> {
    let kinds: Vec<_> = KINDS.iter().filter(|(key, ..)| table.get(key).exists()).collect();
    let mut known = vec!["name", "weight"];
    for (key, others, _) in KINDS.iter().filter(|it| kinds.is_empty() || table.get(it.0).exists()) {
        known.push(key);
        known.extend(*others);
    }
    table.allow_only(&known);
    let [(_, _, read)] = kinds[..] else {
        table.error(
            "a check needs exactly one of `run`, `number`, `equals`, `matches` and `rubric`",
            "start a new [[trialrun.checks]] for each thing to check",
        );
        return None;
    };
    read(table)
}

fn command(table: &Value) -> Option<Rule> {
    Some(Rule::Command { run: table.get("run").string()?.into() })
}

fn file_and_key(table: &Value) -> Option<(String, Option<String>)> {
    let (file, key) = (table.get("file"), table.get("key").string());
    if !file.exists() {
        table.error("this check has no `file`", "name what it reads, like file = \"answer.txt\"");
    }
    Some((file.string()?.into(), key.map(String::from)))
}

/// Text is left for the judge, which knows the units; a bare number must pass `as_number`.
fn quantity<'a>(value: &Value<'a>, as_number: fn(&Value<'a>) -> Option<f64>) -> Option<String> {
    match value.is_string() {
        true => value.string().map(String::from),
        false => as_number(value).and_then(|_| value.scalar()),
    }
}

fn number(table: &Value) -> Option<Rule> {
    let expected = quantity(&table.get("number"), Value::finite);
    let abs_tol = quantity(&table.get("abs_tol"), Value::not_negative);
    let rel_tol =
        (table.get("rel_tol"))
            .number("a fraction from 0 to below 1", "0.01, for 1%", |it| (0.0..1.0).contains(&it));
    let (file, key) = file_and_key(table)?;
    Some(Rule::Number { file, key, expected: expected?, rel_tol, abs_tol })
}

fn exact(table: &Value) -> Option<Rule> {
    let expected = table.get("equals").scalar();
    let (file, key) = file_and_key(table)?;
    Some(Rule::Exact { file, key, expected: expected? })
}

fn pattern(table: &Value) -> Option<Rule> {
    let matches = table.get("matches");
    let regex = matches.string()?;
    if let Err(error) = regex::Regex::new(regex) {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        matches.error(
            format!("`matches` is not a valid regular expression: {cause}"),
            "put a backslash before each of ()[]{}.*+?|^$ that is meant literally",
        );
    }
    let (file, key) = file_and_key(table)?;
    Some(Rule::Pattern { file, key, regex: regex.into() })
}

fn rubric(table: &Value) -> Option<Rule> {
    let (files, model) = (table.get("files"), table.get("model"));
    if !files.asks_for_something() {
        let hint = "list what the model is to read, like files = [\"report.md\"]";
        table.error("this rubric has no `files`", hint);
    }
    let model = model.string().and_then(|name| {
        let valid = name.parse::<Model>().ok().map(|_| name.to_owned());
        model.expect(valid, "of the form PROVIDER/MODEL", "\"openai/MODEL\"")
    });
    Some(Rule::Rubric {
        files: files.strings().into_iter().map(|(file, _)| file.into()).collect(),
        model,
        samples: table.get("samples").count().unwrap_or(DEFAULT_SAMPLES),
        rubric: table.get("rubric").string()?.into(),
    })
}
