//! An agent's configuration files, filled in for one trial.

use serde_json::{Map, Value};
use trialrun_core::{Context, Error, Result};

pub type Values = Map<String, Value>;

/// A string that is wholly `{{NAME}}` becomes that value, of whatever type; a list within a list is
/// spliced in. A string or list that names a null value is left out, as is a table that this empties.
pub fn fill(template: &Value, values: &Values) -> Result<Value> {
    Ok(match template {
        Value::String(text) => fill_text(text, values)?,
        Value::Array(items) => {
            let mut filled = Vec::new();
            for item in items {
                match fill(item, values)? {
                    Value::Null => return Ok(Value::Null),
                    Value::Array(inner) if item.is_string() => filled.extend(inner),
                    other => filled.push(other),
                }
            }
            filled.into()
        }
        Value::Object(fields) if !fields.is_empty() => {
            let mut filled = Map::new();
            for (key, field) in fields {
                match (fill_text(key, values)?, fill(field, values)?) {
                    (Value::String(key), field) if !field.is_null() => filled.insert(key, field),
                    _ => None,
                };
            }
            if filled.is_empty() { Value::Null } else { filled.into() }
        }
        other => other.clone(),
    })
}

fn fill_text(text: &str, values: &Values) -> Result<Value> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) =
        rest.split_once("{{").and_then(|(before, tail)| Some((before, tail.split_once("}}")?)))
    {
        let value = values.get(name).ok_or_else(|| {
            let known: Vec<_> = values.keys().map(String::as_str).collect();
            Error::new(format!("the agent's config names an unknown value `{name}`"))
                .hint(format!("use one of: {}", known.join(", ")))
        })?;
        filled += before;
        match value {
            Value::String(text) => filled += text,
            Value::Null => return Ok(Value::Null),
            _ if text.len() == name.len() + 4 => return Ok(value.clone()),
            _ => filled += &value.to_string(),
        }
        rest = after;
    }
    Ok((filled + rest).into())
}

/// Tables merge key by key; anything else is replaced.
pub fn merge(into: &mut Value, changes: &Value) {
    match (into, changes) {
        (Value::Object(fields), Value::Object(changes)) => changes
            .iter()
            .for_each(|(key, change)| merge(fields.entry(key).or_insert(Value::Null), change)),
        (into, _) => *into = changes.clone(),
    }
}

/// Text as it is, TOML for a name that ends so, and else JSON.
pub fn encode(name: &str, content: &Value) -> Result<String> {
    match content {
        Value::String(text) => Ok(text.clone()),
        _ if name.ends_with(".toml") => toml::to_string(content).context(name),
        _ => Ok(content.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_keep_their_type_and_absent_ones_vanish() {
        let values = json!({"a": "x{{b}}", "list": [1], "none": null});
        let values = values.as_object().unwrap();
        let template = json!({
            "{{a}}": {}, "text": "<{{a}}>", "whole": ["{{list}}", 2], "gone": {"b": ["-{{none}}"]}
        });
        let expected = json!({"x{{b}}": {}, "text": "<x{{b}}>", "whole": [1, 2]});
        assert_eq!(fill(&template, values).unwrap(), expected);
        assert!(fill(&json!("{{typo}}"), values).unwrap_err().message.contains("`typo`"));
    }
}
