//! How two agents differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::pool::Source;

#[derive(Debug, Serialize)]
pub struct Difference {
    /// Such as `model`, `program.command` or `settings.base_url`.
    pub what: String,
    pub a: Value,
    pub b: Value,
}

/// These say how a run was managed, and nothing of how its agent worked.
const OF_THE_RUN: [&str; 4] = ["agent_origins", "budget_usd", "until_decided", "replay_of"];

pub fn between(a: Source, b: Source) -> Vec<Difference> {
    let [mut a, mut b] = [a, b].map(describe);
    // Two kinds of program have no fields in common that would be worth listing.
    if a["program"]["kind"] != b["program"]["kind"] {
        for side in [&mut a, &mut b] {
            side["program"] = side["program"]["kind"].take();
        }
    }
    let mut found = Vec::new();
    walk("", &a, &b, &mut found);
    found
}

fn describe(source: Source) -> Value {
    let agent = source.agent();
    let program = match json!(agent.program) {
        Value::Object(tagged) if tagged.len() == 1 => {
            let (kind, fields) = tagged.into_iter().next().expect("it has one entry");
            let mut fields = if fields.is_object() { fields } else { json!({ "value": fields }) };
            fields["kind"] = kind.into();
            fields
        }
        kind => json!({ "kind": kind }),
    };
    let mut settings = json!(source.run().settings);
    OF_THE_RUN.iter().for_each(|key| settings[key] = Value::Null);
    settings["mounts"] = json!(source.mounts());
    let mut all = json!(agent);
    all["name"] = Value::Null;
    all["model"] = json!(agent.model.as_ref().map(ToString::to_string));
    (all["program"], all["settings"]) = (program, settings);
    all
}

fn walk(path: &str, a: &Value, b: &Value, found: &mut Vec<Difference>) {
    if let (Some(of_a), Some(of_b)) = (a.as_object(), b.as_object()) {
        for key in of_a.keys().chain(of_b.keys()).collect::<BTreeSet<_>>() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            walk(&path, &a[key], &b[key], found);
        }
    } else if a != b {
        found.push(Difference { what: path.into(), a: a.clone(), b: b.clone() });
    }
}
