//! A service's variables, from `environment` and from files.

use std::path::Path;

use trialrun_core::{Env, Error, Result};

use super::node::Node;
use super::variables::{Variables, literal};
use super::{Compose, keys};

const MAX_FILES: usize = 16;

impl Compose<'_> {
    pub fn env(&self, service: &Node) -> Env {
        let files = service.get("env_file").items();
        if let Some(node) = files.get(MAX_FILES) {
            node.error(format!("there are more than {MAX_FILES} files"), "join some of them");
            return Env::new();
        }
        let mut env: Env = files.iter().filter_map(|it| self.env_file(it)).flatten().collect();
        let variables = &service.file.variables;
        for (name, value, node) in assignments(&service.get("environment")) {
            let value = value.map_or_else(|| format!("${{{name}}}"), String::from);
            env.extend(node.ok(variables.fill_or_ask(&value, &Env::new())).map(|it| (name, it)));
        }
        env
    }

    fn env_file(&self, entry: &Node) -> Option<Env> {
        let (path, required) = match entry.is_map() {
            true => {
                keys::allow(entry, &["path", "required"]);
                (keys::required(entry, "path")?, entry.get("required").flag().unwrap_or(true))
            }
            false => (entry.clone(), true),
        };
        let path = format!("{}/{}", self.home(), self.path(&path, &path.text()?)?);
        let Some(text) = entry.ok(self.reader.folder.text(&path))? else {
            if required {
                entry.error(format!("{path} is missing"), "add the file, or remove this entry");
            }
            return None;
        };
        entry.ok(parse(&text, &self.reader.folder.shown(path), &entry.file.variables))
    }
}

/// A mapping, or a list of `NAME=value`. The values are as written, and a name may have none.
pub fn assignments<'a>(node: &Node<'a>) -> Vec<(String, Option<&'a str>, Node<'a>)> {
    let listed = |item: Node<'a>| {
        let text = item.written()?;
        let (name, value) = text.split_once('=').map_or((text, None), |it| (it.0, Some(it.1)));
        Some((item.ok(item.file.variables.fill(name))?, value, item))
    };
    let mut all: Vec<_> = match node.is_list() {
        true => node.items().into_iter().filter_map(listed).collect(),
        false => {
            (node.entries().into_iter()).map(|it| (it.0.into(), it.1.written(), it.1)).collect()
        }
    };
    all.retain(|(name, _, node)| node.ok(check_name(name)).is_some());
    all
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|it: char| it.is_whitespace() || "=\0".contains(it)) {
        return Err(Error::new(format!("`{name}` cannot name a variable")).hint("write NAME=value"));
    }
    Ok(())
}

/// Compose's dialect. The usual libraries would fill in `$NAME` from this machine.
pub fn parse(text: &str, path: &Path, variables: &Variables) -> Result<Env> {
    let (mut env, mut rest) = (Env::new(), text.trim_start());
    while !rest.is_empty() {
        let after = parse_entry(rest, &mut env, variables).map_err(|error| {
            let above = &text[..text.len() - rest.len()];
            error.at(path.display(), Some(1 + above.matches('\n').count()))
        })?;
        rest = after.trim_start();
    }
    Ok(env)
}

/// Gives what follows the entry or comment that `text` begins with.
fn parse_entry<'a>(text: &'a str, env: &mut Env, variables: &Variables) -> Result<&'a str> {
    let (line, below) = text.split_once('\n').unwrap_or((text, ""));
    if line.starts_with('#') {
        return Ok(below);
    }
    let sign = line.find(['=', ':']);
    let name = &line[..sign.unwrap_or(line.len())];
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    check_name(name)?;
    let Some(sign) = sign else {
        env.insert(name.into(), variables.fill_or_ask(&format!("${{{name}}}"), &Env::new())?);
        return Ok(below);
    };
    let start = text[sign + 1..].trim_start_matches([' ', '\t']);
    let (value, rest) = match start.chars().next() {
        Some(quote @ ('\'' | '"')) => {
            let (value, rest) = unquote(&start[1..], quote)?;
            (if quote == '"' { variables.fill_or_ask(&value, env)? } else { literal(value)? }, rest)
        }
        _ => {
            let value = line[sign + 1..].trim_start();
            let value = value.split_once(" #").map_or(value, |it| it.0);
            (variables.fill_or_ask(value.trim_end(), env)?, below)
        }
    };
    env.insert(name.into(), value);
    Ok(rest)
}

/// What comes before the closing quote, and what follows it.
fn unquote(text: &str, quote: char) -> Result<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    while let Some(next) = chars.next() {
        match next {
            '\\' => match (chars.next(), quote) {
                (Some(escaped), _) if escaped == quote => value.push(quote),
                (Some('n'), '"') => value.push('\n'),
                (Some('r'), '"') => value.push('\r'),
                (Some('t'), '"') => value.push('\t'),
                (Some('\\'), '"') => value.push('\\'),
                (Some('$'), '"') => value.push_str("$$"),
                (other, _) => value.extend([next].into_iter().chain(other)),
            },
            _ if next == quote => return Ok((value, chars.as_str())),
            _ => value.push(next),
        }
    }
    Err(Error::new(format!("a closing {quote} is missing")).hint("add it at the end of the value"))
}
