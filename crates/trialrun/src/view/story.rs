//! One trial's story.

use serde::Serialize;
use trialrun_analysis::trace::Conduct;
use trialrun_analysis::{AttemptRow, ChangeRow, Episode, Story, TrialRow};
use trialrun_core::{Check, Error, Status, Timestamp, Trial, Verdict};
use trialrun_words::traces;
use trialrun_words::trial::{change_detail, facts, verdict_author, verdict_note};

use super::results::section;
use super::{one_line, problem, score, table, word};

const MAX_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 400;

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(flatten)]
    row: TrialRow<'a>,
    /// Until it ends, the rest is of its earlier tries.
    #[serde(skip_serializing_if = "Option::is_none")]
    running_since: Option<Timestamp>,
    scorecard: &'a trialrun_analysis::Scorecard,
    trace: Option<&'a Conduct>,
    instruction: &'a str,
    changes: Option<&'a [ChangeRow]>,
    changes_error: Option<&'a Error>,
    agent_output: Option<&'a str>,
    judge_output: Option<&'a str>,
    phase_attempts: &'a [AttemptRow],
    history: &'a [Trial],
    verdicts: &'a [Verdict],
}

pub fn document<'a>(
    story: &'a Story,
    trace: Option<&'a Conduct>,
    running_since: Option<Timestamp>,
) -> Document<'a> {
    Document {
        row: story.row(),
        running_since,
        scorecard: &story.scorecard,
        trace,
        instruction: &story.instruction,
        changes: story.changes.as_deref().ok(),
        changes_error: story.changes.as_ref().err(),
        agent_output: story.agent_output.as_deref(),
        judge_output: story.judge_output.as_deref(),
        phase_attempts: &story.attempts,
        history: &story.history.tries,
        verdicts: &story.history.verdicts,
    }
}

pub fn text(
    story: &Story,
    trace: Option<&Conduct>,
    running_since: Option<Timestamp>,
    full: bool,
) -> String {
    let (row, trial, verdict) =
        (story.row(), story.history.tries.last(), story.history.verdicts.last());
    let part = |title: &str, body: &str| {
        section(title, &if full { body.to_owned() } else { shortened(body) })
    };
    let mut text = one_line(&format!(
        "Trial {}: {} on {}, attempt {}",
        row.id, row.agent, row.task, row.attempt
    )) + "\n\n";
    let attached = verdict.iter().flat_map(|it| &it.attachments);
    let attached =
        attached.map(|it| ["attached".into(), format!("{}; --artifacts DIR unpacks it", it.name)]);
    let mut facts = facts(&row, trial);
    facts.extend(trial.and_then(|it| Some(["worker".into(), one_line(it.worker.as_ref()?)])));
    if let Some(since) = running_since {
        facts[0][1] = format!("running since {} UTC", since.strftime("%Y-%m-%d %H:%M:%S"));
    }
    text += &table(["", ""], facts.into_iter().chain(attached));
    text += &section("Why", &why(&row));
    text += &super::scorecard::text(&story.scorecard);
    text += &section("Phases", &attempts(&story.attempts));
    let episode =
        |it: &Episode| format!("{}\n`trialrun world log {}` lists them", it.summary(), row.id);
    text += &section("World", &story.episode.as_ref().map(episode).unwrap_or_default());
    text.extend(trace.map(conduct));
    if story.attempts.is_empty() {
        text += &part("Instruction", &story.instruction);
    }
    for AttemptRow { phase, instruction, .. } in &story.attempts {
        let title = one_line(&format!("Instruction of {phase}"));
        text += &part(&title, instruction.as_deref().unwrap_or_default());
    }
    let output = story.agent_output.as_deref().unwrap_or_default();
    text += &part("Agent's output", output);
    let message = trial.and_then(|it| it.last_message.as_deref());
    let message = message.filter(|it| !output.trim_end().ends_with(it.trim_end()));
    text += &part("Agent's last message", message.unwrap_or_default());
    if let Some(diff) = trial.and_then(|it| it.diff.as_ref()) {
        let lacking =
            diff.incomplete.as_ref().map(|why| format!("Not all is kept: {}\n", one_line(why)));
        let changes = match &story.changes {
            Ok(listed) if listed.is_empty() => "nothing".into(),
            Ok(listed) => changes(listed),
            Err(error) => problem("The changes cannot be listed", error),
        };
        text += &part("What changed", &(lacking.unwrap_or_default() + &changes));
    }
    let hosts = trial.iter().flat_map(|it| &it.hosts);
    let hosts = hosts.map(|it| {
        [
            format!("{}:{}", it.host, it.port),
            it.refused.as_ref().map(|why| format!("refused: {why}")).unwrap_or_default(),
        ]
    });
    text += &part("Hosts contacted", &table(["", ""], hosts));
    if story.attempts.is_empty() {
        text += &part("Judge's output", story.judge_output.as_deref().unwrap_or_default());
    }
    for it in
        story.attempts.iter().skip(if full { 0 } else { story.attempts.len().saturating_sub(1) })
    {
        let title = one_line(&format!("Judge's output on {}, attempt {}", it.phase, it.attempt));
        let output = it.judge_output.as_deref().unwrap_or_default().trim_end();
        text += &part(&title, format!("{output}\n{}", checks(&it.checks)).trim());
    }
    text += &part("Checks", &checks(verdict.map_or(&[], |it| &it.checks)));
    if story.history.verdicts.len() > 1 {
        text += &part("Verdicts, oldest first", &verdicts(&story.history.verdicts));
    }
    text
}

pub fn conduct(conduct: &Conduct) -> String {
    let by_rules = conduct.trace.iter().flat_map(traces::facts);
    section("Trace", &table(["", ""], by_rules))
        + &section("Model-labelled", &table(["", ""], traces::model_labelled(conduct)))
}

pub fn checks(checks: &[Check]) -> String {
    let rows = checks.iter().map(|it| {
        [trialrun_words::review::check(it), it.name.clone(), it.detail.clone().unwrap_or_default()]
    });
    table(["", "", ""], rows)
}

fn attempts(attempts: &[AttemptRow]) -> String {
    if attempts.is_empty() {
        return String::new();
    }
    let rows = attempts.iter().map(|it| {
        let result = match it.status {
            Status::Scored if it.passed => "passed".into(),
            Status::Scored => "not passed".into(),
            status => word(&status),
        };
        [it.phase.clone(), it.attempt.to_string(), result, score(it.score)]
    });
    table(["phase", "attempt", "result", "score"], rows)
}

pub fn why(row: &TrialRow) -> String {
    let fault = row.fault.map(|it| problem(&format!("{} fault", word(&it.cause)), &it.error));
    let evidence = row.evidence.iter().map(|it| one_line(&format!("{} {}", it.path, it.why)));
    fault
        .into_iter()
        .chain(evidence)
        .chain(row.notes.iter().map(|it| one_line(it)))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn changes(changes: &[ChangeRow]) -> String {
    table(
        ["", "", ""],
        changes.iter().map(|it| [it.kind.into(), it.path.clone(), change_detail(it)]),
    )
}

fn verdicts(verdicts: &[Verdict]) -> String {
    table(
        ["", "", "", "", ""],
        verdicts.iter().map(|it| {
            [
                it.at.strftime("%Y-%m-%d %H:%M:%S").to_string(),
                word(&it.status),
                score(it.score),
                verdict_author(it),
                verdict_note(it).to_owned(),
            ]
        }),
    )
}

/// The start and the end.
pub fn shortened(text: &str) -> String {
    let cut = |line: &str| match line.chars().nth(MAX_LINE_CHARS) {
        Some(_) => format!("{line:.MAX_LINE_CHARS$} [cut; --full shows all]"),
        None => line.to_owned(),
    };
    let mut lines: Vec<_> = text.lines().map(cut).collect();
    if let Some(hidden) = lines.len().checked_sub(MAX_LINES).filter(|it| *it > 1) {
        lines.splice(
            MAX_LINES / 2..MAX_LINES / 2 + hidden,
            [format!("[{hidden} more lines; --full shows them]")],
        );
    }
    lines.join("\n")
}
