//! A `report_template.toml`: sections with fields and dependencies, and the report that they make.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trialrun_core::{Cause, Error, Fault, Result};
use trialrun_plumbing::one_or_many;
use trialrun_sandbox::Sandbox;

use super::policy::{self, Policy};
use crate::Assignment;

pub const USUAL_FILE: &str = "report_template.toml";

/// By section id: text, or an object of fields.
pub type Written = BTreeMap<String, Value>;

/// A template's rubric is not read.
#[derive(Clone, Deserialize)]
pub struct Report {
    pub sections: Vec<Section>,
    #[serde(default)]
    pub meta: Meta,
    #[serde(default)]
    pub boilerplate: Boilerplate,
    #[serde(skip)]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Meta {
    pub voice: Option<String>,
    pub domain: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Boilerplate {
    pub path: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Section {
    pub id: String,
    pub title: String,
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(default)]
    pub generation_mode: String,
    #[serde(default)]
    pub blocks: Vec<Block>,
    // Each of these is a list or a table.
    #[serde(default)]
    fields: Value,
    #[serde(default)]
    writing_guidance: Value,
    #[serde(default)]
    pub input_mapping: Value,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Verbatim {
        r#ref: String,
    },
    Fill {
        r#ref: String,
        #[serde(default)]
        sources: Vec<String>,
    },
    Generated {
        prompt: String,
        #[serde(default)]
        sources: Vec<String>,
    },
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    kind: String,
    pattern: String,
    pub message: String,
}

#[derive(Deserialize)]
struct Rules {
    #[serde(default)]
    rules: Vec<Rule>,
}

impl Report {
    pub fn load(
        policy: &mut Policy,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Option<Self>, Fault> {
        let (named, rules) =
            (policy.template.definition.as_deref(), &policy.template.validation_rules);
        let Some(mut report) = policy::read_named::<Self>(named, USUAL_FILE, sandbox, assignment)?
        else {
            return Ok(None);
        };
        let rules =
            policy::read_named(rules.as_deref(), "validation_rules.toml", sandbox, assignment)?;
        report.rules = rules.map(|it: Rules| it.rules).unwrap_or_default();
        // Such as one with a look-around, which Python has and this engine lacks.
        let unread = report.rules.iter().filter(|it| Regex::new(&it.pattern).is_err());
        policy.ignored.extend(unread.map(|it| format!("pattern = {:?}", it.pattern)));
        let place = |error: Error| Cause::Image.fault(error.at(named.unwrap_or(USUAL_FILE), None));
        report.waves().map_err(place)?;
        Ok(Some(report))
    }

    /// Groups of sections, each of which depends only on earlier groups.
    pub fn waves(&self) -> Result<Vec<Vec<&Section>>> {
        for section in &self.sections {
            if self.sections.iter().filter(|it| it.id == section.id).count() > 1 {
                return Err(Error::new(format!("two sections have the id `{}`", section.id)));
            }
            if let Some(id) = section.depends_on.iter().find(|it| self.section(it).is_none()) {
                let message = format!("`{}` depends on `{id}`, which is no section", section.id);
                return Err(Error::new(message));
            }
        }
        let (mut waves, mut waiting) = (Vec::new(), Vec::from_iter(&self.sections));
        while !waiting.is_empty() {
            let is_ready = |it: &&Section| !waiting.iter().any(|by| it.depends_on.contains(&by.id));
            let (ready, rest): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(is_ready);
            if ready.is_empty() {
                let ids = Vec::from_iter(rest.iter().map(|it| &*it.id)).join(", ");
                return Err(Error::new(format!("these sections wait on a cycle: {ids}")));
            }
            waves.push(ready);
            waiting = rest;
        }
        Ok(waves)
    }

    pub fn section(&self, id: &str) -> Option<&Section> {
        self.sections.iter().find(|it| it.id == id)
    }

    /// What is wrong with a section's content, by its fields and the template's patterns.
    pub fn flaws(&self, section: &Section, content: &Value) -> Vec<String> {
        let mut flaws = section.field_flaws(content);
        let text = markdown(content);
        for rule in &self.rules {
            let is_found = Regex::new(&rule.pattern).map(|it| it.is_match(&text));
            if let ("required_pattern", Ok(false)) | ("forbidden_pattern", Ok(true)) =
                (&*rule.kind, is_found)
            {
                flaws.push(format!("{} ({} `{}`)", rule.message, rule.kind, rule.pattern));
            }
        }
        flaws
    }

    /// An object by section id for a `.json` file, and else Markdown.
    pub fn render(&self, written: &Written, path: &str) -> String {
        if path.ends_with(".json") {
            return format!("{:#}\n", json!(written));
        }
        let part =
            |it: &Section| Some(format!("## {}\n\n{}\n", it.title, markdown(written.get(&it.id)?)));
        self.sections.iter().filter_map(part).collect::<Vec<_>>().join("\n")
    }
}

impl Section {
    /// Someone else supplies it.
    pub fn is_external(&self) -> bool {
        self.generation_mode == "external"
    }

    /// By name, each with its `dtype` and whatever else the template says of it.
    pub fn fields(&self) -> Map<String, Value> {
        let listed = self.fields.as_array().into_iter().flatten();
        let listed = listed.filter_map(|it| Some((it["name"].as_str()?.to_owned(), it.clone())));
        let keyed = self.fields.as_object().into_iter().flatten().map(|(name, it)| {
            (name.clone(), if it.is_string() { json!({"dtype": it}) } else { it.clone() })
        });
        listed.chain(keyed).collect()
    }

    /// Labels such as `brief` or `brief:Scope`, the highest authority first.
    pub fn sources(&self) -> Vec<String> {
        let mapping = &self.input_mapping;
        let mut labels = strings(mapping.get("sources").unwrap_or(mapping));
        labels.sort_by_key(|it| mapping["priority"][it].as_i64().unwrap_or(i64::MAX));
        for block in &self.blocks {
            if let Block::Fill { sources, .. } | Block::Generated { sources, .. } = block {
                labels.extend(sources.iter().cloned());
            }
        }
        labels
    }

    /// What a model is told of it.
    pub fn brief(&self) -> String {
        let mut lines = vec![format!("Section `{}`: {}", self.id, self.title)];
        let guidance = &self.writing_guidance;
        lines.extend(
            [guidance, &guidance["summary"], &guidance["rules"]].into_iter().flat_map(strings),
        );
        if ["verbatim", "boilerplate"].contains(&&*self.generation_mode) {
            lines.push("Keep the sources' own wording.".into());
        }
        lines.extend(self.blocks.iter().filter_map(|block| match block {
            Block::Generated { prompt, .. } => Some(prompt.clone()),
            _ => None,
        }));
        lines.extend(self.fields().iter().map(|(name, spec)| format!("Field `{name}`: {spec}")));
        lines.join("\n- ")
    }

    pub fn field_flaws(&self, content: &Value) -> Vec<String> {
        let flaw = |(name, spec): (&String, &Value)| {
            let (value, kind) = (&content[name], spec["dtype"].as_str().unwrap_or("str"));
            let fits = match kind {
                _ if !content.is_object() => false,
                _ if value.is_null() => spec["required"] != true,
                "str" => value.is_string(),
                "int" => value.is_i64(),
                "float" => value.is_number(),
                "bool" => value.is_boolean(),
                "list" => value.is_array(),
                "dict" => value.is_object(),
                _ => true,
            };
            (!fits).then(|| format!("The field `{name}` must be there, as a {kind}."))
        };
        self.fields().iter().filter_map(flaw).collect()
    }
}

fn strings(value: &Value) -> Vec<String> {
    one_or_many(value).iter().filter_map(Value::as_str).map(String::from).collect()
}

pub fn markdown(content: &Value) -> String {
    let joined = |parts: Vec<String>, gap| parts.join(gap);
    match content {
        Value::String(text) => text.trim().into(),
        Value::Array(items) => {
            joined(items.iter().map(|it| format!("- {}", markdown(it))).collect(), "\n")
        }
        Value::Object(fields) if fields.len() == 1 && fields.values().all(Value::is_string) => {
            fields.values().map(markdown).collect()
        }
        Value::Object(fields) => {
            let part = |(name, it): (&String, &Value)| {
                format!("**{name}:**{}{}", if it.is_array() { "\n" } else { " " }, markdown(it))
            };
            joined(fields.iter().map(part).collect(), "\n\n")
        }
        other => other.to_string(),
    }
}
