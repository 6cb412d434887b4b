//! `lambda-rlm`: plan, extract, review and write. The code decides every call, and the model none.

use std::collections::BTreeMap;

use serde_json::Value;
use trialrun_core::{Agent, Ended, Fault, Output, Usage};
use trialrun_plumbing::map_in_parallel;
use trialrun_sandbox::Sandbox;

use super::extract::{groups, split};
use super::policy::{self, Policy};
use super::report::{self, Block, Report, Section, Written};
use super::sources::Sources;
use crate::advisor::Counsel;
use crate::model::{self, Halt, Helper, clip};
use crate::{Acted, Assignment, files};

const EXTRACT: &str = "Extract from the source below every fact that this section needs. Keep \
    figures, names and units exact, and add nothing. If it holds none, reply NONE.";
const MERGE: &str = "Merge the notes below into shorter ones for this section. Keep every distinct \
    fact and the name of its source, and add nothing.";
const REVIEW: &str = "Are the notes below enough to write this section? If so, reply OK. If not, \
    list only the facts that are missing.";
const WRITE: &str = "Write this section from the material below alone. Where sources conflict, the \
    earlier one holds. Write [TBD] for a fact that is missing.";
const FILL: &str = "Give a value for each {{slot}} of this text, from the material below, or else \
    [TBD]. Reply with one JSON object, with the slots' names as its keys.";

pub struct Pipeline {
    policy: Policy,
    report: Report,
    sources: Sources,
    system: String,
    reader: Helper,
    writer: Helper,
    counsel: Option<Counsel>,
    before: Usage,
    answer_file: Option<String>,
}

/// One run of the pipeline.
struct Pass<'a> {
    pipeline: &'a Pipeline,
    assignment: &'a Assignment<'a>,
    /// The pipeline's, with the task.
    system: String,
}

/// By section id.
type Notes<'a> = BTreeMap<&'a str, Vec<String>>;

impl Pipeline {
    pub fn new(
        agent: &Agent,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Self, Fault> {
        let mut policy =
            Policy::load(&["lambda-rlm.toml", "rlm.toml"], agent, sandbox, assignment)?;
        let report = Report::load(&mut policy, sandbox, assignment)?;
        let mut report = report.ok_or_else(|| policy::missing(report::USUAL_FILE, assignment))?;
        let domain = report.meta.domain.as_ref().map(|it| format!("The report's domain: {it}"));
        let advisor = agent.setup.advisor.as_ref();
        Ok(Self {
            sources: Sources::load(&policy, &mut report, sandbox, assignment)?,
            system: model::system_prompt(agent, &[domain, report.meta.voice.clone()]),
            reader: Helper::new(agent.setup.auxiliary_models.first(), assignment)?,
            writer: Helper::new(None, assignment)?,
            counsel: advisor.map(|it| Counsel::new(it, assignment)).transpose()?,
            before: model::main(assignment)?.0.usage(),
            answer_file: None,
            policy,
            report,
        })
    }

    /// The sections that are done are written, however it ends.
    pub fn say(
        &mut self,
        text: &str,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Acted, Fault> {
        let (mut acted, mut written) = (Acted::new(Ended::Finished), Written::new());
        acted.output.push(self.policy.take_ignored().as_bytes());
        self.answer_file =
            files::answer_file(text, sandbox, assignment).or(self.answer_file.take());
        let task = clip(text, self.policy.planner.context_window_chars / 8);
        let system = format!("{}\n\nThe task:\n{task}", self.system);
        let outcome =
            Pass { pipeline: self, assignment, system }.run(&mut written, &mut acted.output);
        if !written.is_empty() {
            let path = self.answer_file.as_deref().unwrap_or(files::REPLY_FILE);
            let report = self.report.render(&written, path);
            acted.output.push(files::write(path, &report, sandbox, assignment).as_bytes());
            acted.last_message = Some(report);
        }
        match outcome {
            Ok(()) => Ok(acted),
            Err(halt) => halt.end(acted),
        }
    }
}

impl<'a> Pass<'a> {
    fn run(&self, written: &mut Written, log: &mut Output) -> Result<(), Halt> {
        let Pipeline { report, sources, policy, .. } = self.pipeline;
        let mut say = |line: String| log.push(format!("[{line}]\n").as_bytes());
        let mut waves = report.waves()?;
        waves.iter_mut().for_each(|wave| wave.retain(|it| !it.is_external()));
        let mut wanted = Vec::from_iter(waves.concat().into_iter().map(|it| (it, String::new())));
        for (section, _) in &wanted {
            let pieces = self.pieces(section, "").len();
            say(format!("plan: `{}` has {pieces} pieces of source", section.id));
            for label in section.sources().iter().filter(|it| sources.named(it).is_empty()) {
                say(format!("`{}` names `{label}`, which is no source", section.id));
            }
        }
        let (mut notes, mut advice) = (Notes::new(), BTreeMap::new());
        self.extract(&wanted, &mut notes)?;
        wanted.retain(|it| !sources.of(it.0).is_empty());
        let reviews = policy.review.enabled && policy.review.trigger != "never";
        for _ in (0..policy.review.max_retries_per_source).take_while(|_| reviews) {
            wanted = self.review(&wanted, &notes)?;
            if wanted.is_empty() {
                break;
            }
            wanted.iter().for_each(|it| say(format!("review: `{}` is read again", it.0.id)));
            self.extract(&wanted, &mut notes)?;
            advice.extend(wanted.iter().filter_map(|it| Some((&*it.0.id, self.consult(it)?))));
        }
        for wave in waves {
            let contents =
                map_in_parallel(&wave, policy.execution.max_parallel_workers, |section| {
                    let advice = advice.get(&*section.id).map_or("", String::as_str);
                    self.write(section, &self.material(section, &notes, written, advice))
                });
            let mut halt = None;
            for (section, content) in wave.iter().zip(contents) {
                match content {
                    Ok(content) => {
                        let flaws = report.flaws(section, &content).join(" ");
                        say(format!("wrote `{}` {flaws}", section.id).trim_end().into());
                        written.insert(section.id.clone(), content);
                    }
                    Err(stop) => halt = halt.or(Some(stop)),
                }
            }
            halt.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// What is left of the window for material, with a margin for the wording around it.
    fn room(&self, section: &Section) -> usize {
        let window = self.pipeline.policy.planner.context_window_chars;
        let left = (window / 4 * 3).saturating_sub(self.system.len() + section.brief().len());
        left.max(window / 8)
    }

    fn ask(
        &self,
        helper: &Helper,
        step: &str,
        section: &Section,
        prompt: &str,
    ) -> Result<String, Halt> {
        let Pipeline { policy, before, .. } = self.pipeline;
        policy.guardrails.check(before, &model::main(self.assignment)?.0.usage())?;
        let (role, prompt) =
            (format!("{step} {}", section.id), format!("{}\n\n{prompt}", section.brief()));
        Ok(helper.ask(&role, &self.system, &prompt, self.assignment)?)
    }

    fn read_all(&self, step: &str, jobs: &[(&Section, String)]) -> Result<Vec<String>, Halt> {
        let Pipeline { policy, reader, .. } = self.pipeline;
        let ask = |(section, prompt): &(&Section, String)| self.ask(reader, step, section, prompt);
        map_in_parallel(jobs, policy.execution.max_parallel_workers, ask).into_iter().collect()
    }

    /// Each with its source's label.
    fn pieces(&self, section: &Section, gaps: &str) -> Vec<(&'a str, &'a str)> {
        let room = self.room(section) - gaps.len().min(self.room(section) / 2);
        let of_source = |(label, text)| split(text, room).into_iter().map(move |it| (label, it));
        self.pipeline.sources.of(section).into_iter().flat_map(of_source).collect()
    }

    /// Reads the sections' sources, each for the gaps beside it, and merges until the notes fit.
    fn extract(&self, wanted: &[(&'a Section, String)], notes: &mut Notes<'a>) -> Result<(), Halt> {
        let Pipeline { policy, reader, .. } = self.pipeline;
        let pieces = wanted.iter().flat_map(|(section, gaps)| {
            self.pieces(section, gaps).into_iter().map(move |piece| (*section, gaps, piece))
        });
        let pieces: Vec<_> = pieces.collect();
        let found = map_in_parallel(&pieces, policy.execution.max_parallel_workers, |job| {
            let (section, gaps, (label, text)) = job;
            let parts =
                section.sources().into_iter().filter(|it| it.starts_with(&format!("{label}:")));
            let parts: String = parts.map(|it| format!(" See `{it}`.")).collect();
            let prompt = format!("{EXTRACT}{parts}{gaps}\n\nSource `{label}`:\n{text}");
            self.ask(reader, "extract", section, &prompt)
        });
        for ((section, _, (label, _)), found) in pieces.iter().zip(found) {
            let found = found?;
            if !["", "NONE"].contains(&found.trim().trim_end_matches('.')) {
                let note = clip(&format!("From `{label}`: {found}"), self.room(section) / 2);
                notes.entry(&section.id).or_default().push(note);
            }
        }
        loop {
            let mut jobs = Vec::new();
            for (section, _) in wanted {
                let (own, room) = (notes.entry(&section.id).or_default(), self.room(section));
                if own.len() > 1 && own.concat().len() > room / 2 {
                    let groups =
                        groups(&std::mem::take(own), room, policy.planner.max_branching_factor);
                    jobs.extend(groups.iter().map(|it| (*section, format!("{MERGE}\n\n{it}"))));
                }
            }
            if jobs.is_empty() {
                return Ok(());
            }
            for ((section, _), merged) in jobs.iter().zip(self.read_all("merge", &jobs)?) {
                notes.entry(&section.id).or_default().push(clip(&merged, self.room(section) / 2));
            }
        }
    }

    /// Gives the sections that lack something, each with what that is.
    fn review(
        &self,
        wanted: &[(&'a Section, String)],
        notes: &Notes,
    ) -> Result<Vec<(&'a Section, String)>, Halt> {
        let prompt = |id: &str| format!("{REVIEW}\n\n{}", notes[id].join("\n\n"));
        let jobs = Vec::from_iter(wanted.iter().map(|it| (it.0, prompt(&it.0.id))));
        let replies = jobs.iter().zip(self.read_all("review", &jobs)?);
        let is_ok = |reply: &str| reply.trim_start_matches(['*', ' ', '\n']).starts_with("OK");
        let gaps =
            |it, reply: &str| format!(" Look only for these:\n{}", clip(reply, self.room(it) / 4));
        let lacking = replies.filter(|it| !is_ok(&it.1) && !it.1.trim().is_empty());
        Ok(lacking.map(|((section, _), reply)| (*section, gaps(section, &reply))).collect())
    }

    fn consult(&self, (section, gaps): &(&Section, String)) -> Option<String> {
        let gaps = gaps.split_once('\n')?.1;
        let question = format!(
            "{}\n\nA first reading of the sources did not give these:\n{gaps}\n\nHow should the \
             section be written?",
            section.brief()
        );
        self.pipeline.counsel.as_ref()?.ask(&question, self.assignment.time_left()).ok()
    }

    fn material(
        &self,
        section: &Section,
        notes: &Notes,
        written: &Written,
        advice: &str,
    ) -> String {
        let room = self.room(section);
        let mut parts = notes.get(&*section.id).cloned().unwrap_or_default();
        let share = (room - room / 8).saturating_sub(parts.concat().len())
            / section.depends_on.len().max(1);
        parts.extend(section.depends_on.iter().filter_map(|id| {
            Some(format!(
                "The section `{id}`:\n{}",
                clip(&report::markdown(written.get(id)?), share)
            ))
        }));
        parts.extend((!advice.is_empty()).then(|| format!("Advice: {}", clip(advice, room / 8))));
        parts.join("\n\n")
    }

    /// A draft that breaks the template's rules is tried once more.
    fn write(&self, section: &Section, material: &str) -> Result<Value, Halt> {
        let Pipeline { report, writer, .. } = self.pipeline;
        if !section.blocks.is_empty() {
            let blocks = section.blocks.iter().map(|it| self.compose(section, it, material));
            return Ok(blocks.collect::<Result<Vec<_>, _>>()?.join("\n\n").into());
        }
        let has_fields = !section.fields().is_empty();
        let form = match has_fields {
            true => "Reply with one JSON object, with the fields' names as its keys.",
            false => "Reply with its Markdown text alone, without its heading.",
        };
        let draft = |more: &str| -> Result<Value, Halt> {
            let rules: String = report.rules.iter().map(|it| format!(" {}", it.message)).collect();
            let prompt = format!("{WRITE} {form}{rules}{more}\n\n{material}");
            let reply = self.ask(writer, "write", section, &prompt)?;
            Ok(object_in(&reply).filter(|_| has_fields).unwrap_or(reply.into()))
        };
        let first = draft("")?;
        match &report.flaws(section, &first)[..] {
            [] => Ok(first),
            flaws => Ok(draft(&format!("\nA first draft was refused: {}", flaws.join(" ")))?),
        }
    }

    fn compose(&self, section: &Section, block: &Block, material: &str) -> Result<String, Halt> {
        let Pipeline { sources, writer, .. } = self.pipeline;
        let fragment = |path| sources.fragment(path).unwrap_or_default().to_owned();
        match block {
            Block::Verbatim { r#ref } => Ok(fragment(r#ref)),
            Block::Generated { prompt, .. } => {
                let prompt = format!("{WRITE} Give only this part of it: {prompt}\n\n{material}");
                self.ask(writer, "write", section, &prompt)
            }
            Block::Fill { r#ref, .. } => {
                let text = fragment(r#ref);
                let reply =
                    self.ask(writer, "fill", section, &format!("{FILL}\n{text}\n\n{material}"))?;
                let values = object_in(&reply).unwrap_or_default();
                let slots = regex::regex!(r"\{\{\s*(\w+)\s*\}\}");
                let value = |it: &regex::Captures| {
                    values.get(&it[1]).map_or("[TBD]".into(), report::markdown)
                };
                Ok(slots.replace_all(&text, value).into())
            }
        }
    }
}

/// Models put prose or a fence around it.
fn object_in(reply: &str) -> Option<Value> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}
