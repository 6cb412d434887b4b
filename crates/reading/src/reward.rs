//! The reward files that a task's grader writes.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use trialrun_core::{Error, Metrics, Result};

use crate::text::{decode, quote, within_limit};

pub const MAX_BYTES: usize = 1 << 20;

/// Reads `reward.json` if it exists, even when it is broken, else `reward.txt`.
pub fn metrics(json: Option<&[u8]>, txt: Option<&[u8]>) -> Result<Metrics> {
    match (json, txt) {
        (Some(bytes), _) => read("reward.json", bytes, from_json).map_err(|error| {
            error.hint(r#"write one flat object of finite numbers, such as {"reward": 1}"#)
        }),
        (None, Some(bytes)) => read("reward.txt", bytes, from_text)
            .map_err(|error| error.hint("write one finite number, such as 1 or 0.5")),
        (None, None) => Err(Error::new("the judge wrote neither reward.json nor reward.txt")
            .hint("make tests/test.sh write /logs/verifier/reward.txt, also when a test fails")),
    }
}

fn read(name: &str, bytes: &[u8], parse: fn(&str) -> Result<Metrics, String>) -> Result<Metrics> {
    within_limit(name, bytes.len(), MAX_BYTES)?;
    match decode(bytes).trim() {
        "" => Err("is empty".into()),
        text => parse(text),
    }
    .map_err(|why| Error::new(format!("{name} {why}")))
}

fn from_text(text: &str) -> Result<Metrics, String> {
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok([("reward".into(), value)].into()),
        Ok(_) => Err(format!("holds {}, which is not finite", quote(text))),
        Err(_) => Err(format!("holds {}, which is not one number", quote(text))),
    }
}

fn from_json(text: &str) -> Result<Metrics, String> {
    if !text.starts_with('{') {
        return Err(format!("holds {}, which is not a JSON object", quote(text)));
    }
    let Entries(entries) = serde_json::from_str(text).map_err(|error| {
        // Python writes these words by default, though JSON has no such values.
        match ["NaN", "Infinity"].into_iter().find(|word| text.contains(word)) {
            Some(word) => format!("is not valid JSON ({error}): {word} is not a finite number"),
            None => format!("is not valid JSON ({error}): {}", quote(text)),
        }
    })?;
    if entries.is_empty() {
        return Err("holds no metric".into());
    }
    let mut metrics = Metrics::new();
    for (name, value) in entries {
        // Harbor takes true and false as 1 and 0.
        let Some(number) = value.as_f64().or(value.as_bool().map(f64::from)) else {
            let value = quote(&value.to_string());
            return Err(format!("gives {} as {value}, which is not a number", quote(&name)));
        };
        if metrics.contains_key(&name) {
            return Err(format!("gives {} twice", quote(&name)));
        }
        metrics.insert(name, number);
    }
    Ok(metrics)
}

/// An object's entries with their repeats, which a map would hide.
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
