//! What one service runs, and within which limits.

use trialrun_core::{Environment, Health, Limits, Service};

use super::keys;
use super::node::Node;

/// Lays the service's own settings over `environment`.
pub fn read(node: &Node, environment: &mut Environment) {
    environment.service = Service {
        entrypoint: argv(&node.get("entrypoint")),
        command: argv(&node.get("command")),
        user: node.get("user").text().filter(|it| !it.is_empty()),
        health: health(&node.get("healthcheck")),
        open_input: ["tty", "stdin_open"].iter().any(|key| node.get(key).flag() == Some(true)),
        ..Service::default()
    };
    let workdir = absolute(&node.get("working_dir"));
    environment.workdir = environment.workdir.take().or(workdir);
    environment.limits = limits(node, environment.limits);
}

pub fn absolute(node: &Node) -> Option<String> {
    node.parsed(|it| it.starts_with('/').then(|| it.into()), "an absolute path", "/app")
}

fn argv(node: &Node) -> Option<Vec<String>> {
    if node.is_list() {
        return Some(node.items().iter().filter_map(Node::text).collect());
    }
    let text = node.text()?;
    let split = split(&text);
    let (words, rest) = node.expect(split, "a command with its quotes closed", "sh -c 'a && b'")?;
    if let Some(sign) = rest.chars().next() {
        let message = format!("no shell runs this, so all from the `{sign}` on is dropped");
        node.warn(message, "write it like sh -c 'a && b'");
    }
    Some(words)
}

/// Splits as Compose does: a backslash escapes within double quotes too, `#` is ordinary, and a
/// shell's operator ends the command. What is left from there comes second.
fn split(text: &str) -> Option<(Vec<String>, &str)> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let (mut chars, mut rest) = (text.char_indices(), "");
    while let Some((at, next)) = chars.next() {
        match (next, quote) {
            _ if Some(next) == quote => quote = None,
            ('\\', None | Some('"')) => word.get_or_insert_default().push(chars.next()?.1),
            ('\'' | '"', None) => (quote, _) = (Some(next), word.get_or_insert_default()),
            (' ' | '\t' | '\r' | '\n', None) => words.extend(word.take()),
            (';' | '&' | '|' | '<' | '>', None) => {
                word.take_if(|it| next == '>' && it.starts_with(|it: char| it.is_ascii_digit()));
                rest = &text[at..];
                break;
            }
            _ => word.get_or_insert_default().push(next),
        }
    }
    words.extend(word);
    quote.is_none().then_some((words, rest))
}

fn health(node: &Node) -> Option<Health> {
    let times = ["interval", "timeout", "start_period", "start_interval"];
    keys::allow(node, &[&["test", "retries", "disable"], &times[..]].concat());
    // To Docker, zero means the default.
    let [interval, timeout, start_period, _] = times.map(|key| {
        node.get(key).parsed(seconds, "a duration with a unit", "1m30s").filter(|it| *it > 0.0)
    });
    let retries = node.get("retries").parsed(|it| it.parse().ok(), "a whole number", "3");
    let test = node.get("test");
    let argv = match node.get("disable").flag() {
        Some(true) => Vec::new(),
        _ if node.asks_for_something() && !test.exists() => {
            node.warn("without `test`, the image's check keeps its own timing", "add the `test`");
            return None;
        }
        _ => health_command(&test)?,
    };
    Some(Health {
        argv,
        interval_sec: interval.unwrap_or(30.0),
        timeout_sec: timeout.unwrap_or(30.0),
        start_period_sec: start_period.unwrap_or(0.0),
        retries: retries.filter(|it| *it > 0).unwrap_or(3),
    })
}

fn health_command(test: &Node) -> Option<Vec<String>> {
    let in_shell = |words: &[String]| [&["/bin/sh".into(), "-c".into()], words].concat();
    if !test.is_list() {
        return Some(in_shell(&[test.text()?]));
    }
    let words: Vec<_> = test.items().iter().map(Node::text).collect::<Option<_>>()?;
    let argv = match words.split_first().map(|(kind, rest)| (kind.as_str(), rest)) {
        Some(("NONE", _)) => Some(Vec::new()),
        Some(("CMD", rest @ [_, ..])) => Some(rest.into()),
        Some(("CMD-SHELL", rest @ [_, ..])) => Some(in_shell(rest)),
        _ => None,
    };
    test.expect(argv, "CMD or CMD-SHELL and a command, or NONE", "[CMD, curl, -f, localhost]")
}

/// Go's durations, up to 1e9 seconds.
fn seconds(text: &str) -> Option<f64> {
    let is_number = |it: char| it.is_ascii_digit() || it == '.';
    let (mut total, mut rest) = (0.0, if text == "0" { "0s" } else { text });
    loop {
        let (number, after) = rest.split_at(rest.find(|it| !is_number(it))?);
        let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let number: f64 = number.parse().ok()?;
        total += match unit {
            "ns" => number / 1e9,
            "us" | "µs" => number / 1e6,
            "ms" => number / 1e3,
            "s" => number,
            "m" => number * 60.0,
            "h" => number * 3600.0,
            "d" => number * 86400.0,
            _ => return None,
        };
        if after.is_empty() {
            return (total <= 1e9).then_some(total);
        }
        rest = after;
    }
}

/// To Docker, zero means no limit, and so does -1 for processes.
fn limits(service: &Node, declared: Limits) -> Limits {
    let deployed = service.get("deploy").get("resources").get("limits");
    let either = |key, deployed_key| {
        Some(deployed.get(deployed_key)).filter(Node::exists).unwrap_or_else(|| service.get(key))
    };
    let cpus = |text: &str| text.parse().ok().filter(|it| (0.0..=1e9).contains(it));
    let cpus = either("cpus", "cpus").parsed(cpus, "a number of CPUs", "0.5");
    let memory = either("mem_limit", "memory").parsed(megabytes, "a size of 6m or more", "512m");
    let processes = |text: &str| if text == "-1" { Some(0) } else { text.parse().ok() };
    let processes = either("pids_limit", "pids").parsed(processes, "a whole number", "100");
    Limits {
        cpus: cpus.or(declared.cpus).filter(|it| *it > 0.0),
        memory_mb: memory.or(declared.memory_mb).filter(|it| *it > 0),
        processes: processes.or(declared.processes).filter(|it| *it > 0),
        ..declared
    }
}

fn megabytes(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == unit)?;
    let megabytes = number.trim().parse::<f64>().ok()? * 1024_f64.powi(power as i32 - 2);
    (megabytes == 0.0 || (6.0..=1e9).contains(&megabytes)).then_some(megabytes.ceil() as u64)
}
