//! What an evaluation by verifiers leaves: its `traces.jsonl`, or the samples that `prime` prints.

mod conversation;
mod record;

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Deserializer, Value};
use trialrun_core::{Blobs, Cause, Digest, Error, Range, Result, Scoring, Status, Trial, Verdict};
use trialrun_plumbing::list;

use crate::harbor_job::JobAgent;
use crate::read_text_up_to;

const MAX_MIB: u64 = 2048;
const TRACES: &str = "traces.jsonl";
const HINT: &str = "give the traces.jsonl of `vf-eval`, or what `prime eval samples` prints";

pub struct Samples {
    pub origin: String,
    pub list: Vec<Sample>,
    pub warnings: Vec<Error>,
    /// For those that name none.
    model: Option<String>,
    /// Pages may overlap.
    seen: HashSet<Digest>,
}

pub struct Sample {
    pub task: SampleTask,
    pub agent: JobAgent,
    pub trial: Trial,
    /// The endpoint's last error, if it answered no call and there is a reward all the same.
    pub refusal: Option<String>,
    /// With the reward as it was given, in place of a score.
    verdict: Verdict,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SampleTask {
    pub name: String,
    /// Its own and its judge's, if it is from an exported environment.
    pub digests: Option<(Digest, Digest)>,
    /// Tells the tasks of any other environment apart.
    pub key: String,
    pub cluster: Option<String>,
}

impl Samples {
    pub fn new(origin: String, model: Option<&str>) -> Self {
        let model = model.map(String::from);
        Self { origin, list: Vec::new(), warnings: Vec::new(), model, seen: HashSet::new() }
    }

    /// Whether this is a file of JSON, or the folder of an evaluation.
    pub fn are_at(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_json = ["json", "jsonl", "ndjson"].iter().any(|it| extension == *it);
        if path.is_dir() { path.join(TRACES).is_file() } else { is_json }
    }

    pub fn read(path: &Path, model: Option<&str>, blobs: &dyn Blobs) -> Result<Self> {
        let path = if path.is_dir() { path.join(TRACES) } else { path.into() };
        let text = read_text_up_to(&path, MAX_MIB)?;
        let mut samples = Self::new(path.display().to_string(), model);
        let mut values = Deserializer::from_str(&text).into_iter::<Value>();
        loop {
            let before = values.byte_offset();
            let Some(value) = values.next() else { return Ok(samples) };
            let value = value.map_err(|error| {
                let problem = Error::new(format!("this is not JSON: {error}"));
                problem.at(path.display(), Some(error.line())).hint(HINT)
            })?;
            samples.add(&value, blobs).map_err(|error| {
                let start = text.len() - text[before..].trim_start().len();
                error.at(path.display(), Some(1 + text[..start].matches('\n').count()))
            })?;
        }
    }

    /// A sample, an episode, a list of either, or a page with such a list.
    pub fn add(&mut self, value: &Value, blobs: &dyn Blobs) -> Result<()> {
        if let Some(list) = value.as_array().or(value["samples"].as_array()) {
            return list.iter().try_for_each(|it| self.add(it, blobs));
        }
        if self.seen.insert(Digest::of_value(value)) {
            let sample = record::read(value, self.model.as_deref(), blobs);
            self.list.push(sample.map_err(|it| it.hint(HINT))?);
        }
        Ok(())
    }
}

impl Sample {
    pub fn verdict(&self, range: Option<Range>) -> Verdict {
        let verdict = self.verdict.clone();
        if verdict.status != Status::Scored {
            return verdict;
        }
        match Scoring::default().score(&verdict.metrics, range) {
            Ok(score) => Verdict { score: Some(score.value), ..verdict },
            Err(error) => {
                let hint = "delete this run, and import it with --score-range LOW..HIGH";
                let fault = Some(Cause::Judge.fault(error.hint(hint)));
                Verdict { status: Status::Fault, fault, ..verdict }
            }
        }
    }
}
