//! What `fuzz/` asks of this crate's private parsers.

use serde_json::{Value, json};

use super::extract::split;
use super::report::{Report, Written};
use crate::template::{Values, encode, fill};

/// As a source to split, a configuration to fill in, and a report's template.
pub fn text(text: &str) {
    let pieces = split(text, 16);
    assert!(pieces.iter().all(|it| it.len() <= 16));
    assert_eq!(pieces.concat().trim_end(), text.trim_end());

    let config: Value = toml::from_str(text).unwrap_or_else(|_| text.into());
    let values = [("a", json!("{{b}}")), ("b", json!([1, "x"])), ("c", Value::Null)];
    let values = Values::from_iter(values.map(|(name, value)| (name.into(), value)));
    let _ = fill(&config, &values).and_then(|it| encode("config.toml", &it));

    let Ok(report) = toml::from_str::<Report>(text) else { return };
    let Ok(waves) = report.waves() else { return };
    assert_eq!(waves.concat().len(), report.sections.len());
    for section in &report.sections {
        let _ = (section.brief(), section.sources(), report.flaws(section, &config));
    }
    let written = report.sections.iter().map(|it| (it.id.clone(), config.clone()));
    report.render(&Written::from_iter(written), "report.md");
}
