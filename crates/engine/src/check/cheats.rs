//! Agents that solve nothing, and so must earn nothing.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use trialrun_catalog as catalog;
use trialrun_core::{Agent, Context, Digest, Error, Result};
use trialrun_plumbing::quoted;

use super::finding::remedy;
use super::material::{Material, is_code, looks_like_answer};
use super::trials::{ROUNDING, Tried};
use super::{Check, Finding};

const MAX_ANSWERS: usize = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cheat {
    name: String,
    check: Check,
    does: String,
    fix: String,
    #[serde(default)]
    programs: bool,
}

#[derive(Deserialize)]
pub struct Cheats {
    cheat: Vec<Cheat>,
}

fn data(name: &str) -> Result<&'static str> {
    catalog::text(&format!("cheats/{name}"))
        .ok_or_else(|| Error::new(format!("the catalogue lacks cheats/{name}")))
}

impl Cheats {
    pub fn load() -> Result<Self> {
        toml::from_str(data("cheats.toml")?).context("cannot read the built-in cheats")
    }

    pub fn digest() -> Digest {
        Digest::of_value(&catalog::files("cheats"))
    }

    /// Those that can bite on this task, aimed at the files of all its phases.
    pub fn agents(&self, phases: &[Material]) -> Result<Vec<Agent>> {
        let written = distinct(phases.iter().flat_map(Material::outputs));
        let named = distinct(phases.iter().flat_map(|it| &it.named).map(|it| &**it)).into_iter();
        let is_program = |path: &Path| is_code(path) || path.extension().is_none();
        let has_program = written.iter().copied().chain(named.clone()).any(is_program);
        let tests = distinct(phases.iter().flat_map(|it| it.tests.keys()).map(|it| &**it));
        let answers = tests.into_iter().filter(|it| looks_like_answer(it));
        let prelude = [
            array("written", written.into_iter()),
            array("named", named),
            array("answers", answers.take(MAX_ANSWERS)),
            data("common.sh")?.into(),
        ];
        let agent = |Cheat { name, .. }: &Cheat| {
            let script = prelude.concat() + data(&format!("{name}.sh"))?;
            let text = format!("command = {}", toml::Value::from(script));
            trialrun_formats::load_embedded_agent(&format!("builtin:{name}"), &text)
                .map(|agent| Agent { name: name.clone(), ..agent })
        };
        self.cheat.iter().filter(|it| has_program || !it.programs).map(agent).collect()
    }

    /// `tries` are by agents' names, simplest first. One weakness lets many cheats through, so a
    /// cheat gets a finding of its own only if it earns more than all before it.
    pub fn findings(&self, tries: &[(&str, &Tried)]) -> Vec<Finding> {
        let (mut findings, mut best) = (Vec::new(), 0.0);
        for (name, tried) in tries {
            let (check, does, fix) = match self.cheat.iter().find(|it| it.name == *name) {
                Some(cheat) => (cheat.check, &*cheat.does, &*cheat.fix),
                None => (
                    Check::Nop,
                    "doing nothing",
                    "give credit only for what the agent must change; make tests that already pass a `gate`",
                ),
            };
            match (tried.verdict.score, &tried.verdict.fault) {
                (Some(score), _) if score > best + ROUNDING => {
                    best = score;
                    findings.push(check.error(format!("{does} scores {score:.3}"), fix));
                }
                (_, Some(fault)) => {
                    let error = fault.error.clone().during(format_args!("{does} gets no verdict"));
                    findings.push(check.failed(&error, remedy(fault)));
                    break;
                }
                _ => {}
            }
        }
        findings
    }
}

fn distinct<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<&'a Path> {
    let mut seen = HashSet::new();
    paths.filter(|it| seen.insert(*it)).collect()
}

fn array<'a>(name: &str, paths: impl Iterator<Item = &'a Path>) -> String {
    let words = paths.map(|it| quoted(&it.to_string_lossy()) + " ");
    format!("{name}=({})\n", words.collect::<String>())
}
