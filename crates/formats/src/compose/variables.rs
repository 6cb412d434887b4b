//! Compose's `${NAME}`, filled in without a look at this machine's variables.

use std::cell::Cell;

use trialrun_core::{Env, Environment, Error, Result, asked_variable};

/// What `${MAIN_IMAGE_NAME}` stands for.
pub const MAIN_IMAGE: &str = "harbor-main-image";

/// Harbor's name for each folder of logs, and where it is.
pub const LOGS: [(&str, &str); 3] = [
    ("VERIFIER_LOGS", "/logs/verifier"),
    ("AGENT_LOGS", "/logs/agent"),
    ("ARTIFACTS", "/logs/artifacts"),
];

const MAX_NESTING: usize = 32;

/// For all that is filled in, so that variables made of variables cannot explode.
const MAX_FILLED_BYTES: usize = 8 << 20;

pub struct Variables {
    /// A value from `[environment.env]` may ask for a host variable.
    pub known: Env,
    filled_bytes: Cell<usize>,
}

impl Variables {
    /// The task's own, and over them Harbor's.
    pub fn of(main: &Environment, prebuilt: Option<&str>) -> Self {
        // Tasks from Terminal-Bench 1 pass this on, and it is empty under Harbor.
        let mut known = Env::from([("TEST_DIR".into(), String::new())]);
        known.extend(main.env.clone());
        let harbors = [
            ("CONTEXT_DIR", Some(".".into())),
            ("COMPOSE_PROJECT_NAME", Some("task".into())),
            ("MAIN_IMAGE_NAME", Some(MAIN_IMAGE.into())),
            ("PREBUILT_IMAGE_NAME", prebuilt.map(String::from)),
            ("CPUS", main.limits.cpus.map(|it| it.to_string())),
            ("MEMORY", main.limits.memory_mb.map(|it| format!("{it}M"))),
        ];
        known.extend(harbors.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        for (name, path) in LOGS {
            known.extend(["HOST", "ENV"].map(|side| (format!("{side}_{name}_PATH"), path.into())));
        }
        Self { known, filled_bytes: Cell::new(0) }
    }

    pub fn fill(&self, text: &str) -> Result<String> {
        self.fill_nested(text, &Env::new(), 0)
    }

    /// For a container's variable, which alone may ask for one of the host's. `earlier` holds
    /// those above it in its file.
    pub fn fill_or_ask(&self, text: &str, earlier: &Env) -> Result<String> {
        if let Some(Ok((Reference { name, operator, operand }, ""))) =
            text.strip_prefix('$').and_then(Reference::at)
        {
            match (self.value(name, earlier), operator) {
                (Some(value), "" | "-" | ":-" | "?" | ":?") if asked_variable(value).is_some() => {
                    return self.counted(value).map(String::from);
                }
                (None, "" | "?" | ":?") => return Ok(format!("${{{name}}}")),
                (None, "-" | ":-") => {
                    return Ok(format!("${{{name}:-{}}}", self.fill_nested(operand, earlier, 1)?));
                }
                _ => {}
            }
        }
        literal(self.fill_nested(text, earlier, 0)?)
    }

    fn value<'a>(&'a self, name: &str, earlier: &'a Env) -> Option<&'a str> {
        self.known.get(name).or(earlier.get(name)).map(String::as_str)
    }

    fn counted<'a>(&self, value: &'a str) -> Result<&'a str> {
        self.filled_bytes.update(|bytes| bytes + value.len());
        if self.filled_bytes.get() > MAX_FILLED_BYTES {
            return Err(Error::new("the variables fill in more than 8 MiB in all")
                .hint("move the bulk of it to a data file"));
        }
        Ok(value)
    }

    fn fill_nested(&self, mut text: &str, earlier: &Env, nesting: usize) -> Result<String> {
        if nesting > MAX_NESTING {
            let message = format!("variables nest more than {MAX_NESTING} deep");
            return Err(Error::new(message).hint("write the value out"));
        }
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once('$') {
            filled += before;
            let Some((reference, rest)) = Reference::at(after).transpose()? else {
                filled.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            filled += &self.resolve(&reference, earlier, nesting)?;
            text = rest;
        }
        Ok(filled + text)
    }

    fn resolve(&self, reference: &Reference, earlier: &Env, nesting: usize) -> Result<String> {
        let Reference { name, operator, operand } = *reference;
        let value = self.value(name, earlier).and_then(|value| match asked_variable(value) {
            Some((_, default)) => default,
            None => Some(value),
        });
        let value = value.filter(|it| !(it.is_empty() && operator.starts_with(':')));
        match (operator.trim_start_matches(':'), value) {
            ("-", None) | ("+", Some(_)) => self.fill_nested(operand, earlier, nesting + 1),
            ("+", None) => Ok(String::new()),
            (_, Some(value)) => self.counted(value).map(String::from),
            (_, None) => Err(Error::new(format!("`{name}` has no value")).hint(format!(
                "write $${name} to leave it to the container's shell, or ${{{name}:-default}}; \
                 a host variable can only be a whole value under `environment`"
            ))),
        }
    }
}

/// Text that only looks like a request for a host variable must not become one.
pub fn literal(value: String) -> Result<String> {
    match asked_variable(&value) {
        None => Ok(value),
        Some(_) => Err(Error::new(format!("a variable cannot hold just the text {value}"))
            .hint("set it with ENV in a Dockerfile")),
    }
}

#[derive(Clone, Copy)]
struct Reference<'a> {
    name: &'a str,
    operator: &'a str,
    operand: &'a str,
}

impl<'a> Reference<'a> {
    /// The one that `text` begins with, if any, and what follows it. `text` comes after a `$`.
    fn at(text: &'a str) -> Option<Result<(Self, &'a str)>> {
        if let Some(inside) = text.strip_prefix('{') {
            return Some(Self::braced(inside).ok_or_else(|| {
                Error::new("this ${...} is not a form that Compose knows")
                    .hint("write ${NAME} or ${NAME:-default}, or $$ for a dollar sign")
            }));
        }
        let (name, rest) = split_name(text)?;
        Some(Ok((Self { name, operator: "", operand: "" }, rest)))
    }

    fn braced(text: &'a str) -> Option<(Self, &'a str)> {
        let (name, rest) = split_name(text)?;
        if let Some(rest) = rest.strip_prefix('}') {
            return Some((Self { name, operator: "", operand: "" }, rest));
        }
        let operator =
            [":-", ":+", ":?", "-", "+", "?"].into_iter().find(|it| rest.starts_with(it))?;
        let (rest, mut open) = (&rest[operator.len()..], 1);
        let end = rest.find(|it| {
            open += i32::from(it == '{') - i32::from(it == '}');
            open == 0
        })?;
        Some((Self { name, operator, operand: &rest[..end] }, &rest[end + 1..]))
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len());
    text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_').then(|| text.split_at(end))
}
