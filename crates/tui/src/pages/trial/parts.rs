//! The parts of a trial that are plain text.

use ratatui::text::{Line, Span};
use trialrun_analysis::review::Case;
use trialrun_analysis::{ChangeRow, MAX_TRACED_STEPS};
use trialrun_core::Result;
use trialrun_engine::Engine;
use trialrun_engine::files::FileDiff;
use trialrun_words::review::{check, record, standing, state};
use trialrun_words::trial::{change_detail, facts};
use trialrun_words::{count, one_line, traces, word};

use crate::widgets::text::{BAD, DIM, GOOD, PLAIN, STRONG, WARN, cells, hang, span, wrap};

/// Nothing, if the text is empty.
fn section(title: &str, text: &str, width: u16) -> Vec<Line<'static>> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    [
        vec![span(title, STRONG).into()],
        hang(span("  ", PLAIN), text, PLAIN, width),
        vec![Line::default()],
    ]
    .concat()
}

pub fn overview(case: &Case, width: u16) -> Vec<Line<'static>> {
    let story = &case.story;
    let mut facts = match case.trial.is_blind() {
        true => vec![
            ["status".into(), standing(case)],
            ["claim".into(), case.claim.as_ref().map(word).unwrap_or_default()],
        ],
        false => facts(&story.row(), story.history.tries.last()),
    };
    facts.push(["review".into(), state(case.state).into()]);
    facts.extend(
        story
            .scorecard
            .next_step
            .filter(|_| !case.takes_ruling && !case.trial.is_blind())
            .map(|it| ["next".into(), it.into()]),
    );
    let facts = facts.iter().filter(|it| !it[1].is_empty());
    let facts =
        facts.flat_map(|[name, value]| hang(span(&format!("{name:10}"), DIM), value, PLAIN, width));
    let evidence = case.evidence.iter().map(|it| format!("{} {}", it.path, it.why));
    let why = Vec::from_iter(evidence.chain(case.notes.iter().cloned()));
    let lines = |facts: Option<Vec<[String; 2]>>| {
        let facts = facts.into_iter().flatten();
        String::from_iter(facts.map(|[name, value]| format!("{name}: {}\n", one_line(&value))))
    };
    let is_long = case.step_count() > MAX_TRACED_STEPS && !case.trial.is_blind();
    let conduct = if is_long { None } else { case.conduct() };
    let trace = match is_long {
        true => format!("It is long, so it is left to `trialrun show {}`.", case.trial),
        false => lines(conduct.and_then(|it| it.trace.as_ref()).map(traces::facts)),
    };
    [
        section("Why", &why.join("\n"), width),
        section("The end of the judge's output", &judge_said(case), width),
        facts.chain([Line::default()]).collect(),
        section("Trace", &trace, width),
        section("Model-labelled", &lines(conduct.map(traces::model_labelled)), width),
        section("Reviews", &record(case).join("\n"), width),
        section("Last message", case.last_message.as_deref().unwrap_or_default(), width),
        section("Instruction", &case.instruction, width),
    ]
    .concat()
}

/// Where a trial that did not pass most often has its cause.
fn judge_said(case: &Case) -> String {
    let output = case.judge_output.as_deref().filter(|_| case.score != Some(1.0));
    let lines = Vec::from_iter(output.unwrap_or_default().trim_end().lines());
    lines[lines.len().saturating_sub(5)..].join("\n")
}

/// Those that did not pass come first.
pub fn checks(case: &Case, width: u16) -> Vec<Line<'static>> {
    let mut checks = Vec::from_iter(&case.checks);
    checks.sort_by(|a, b| a.score.unwrap_or(2.0).total_cmp(&b.score.unwrap_or(2.0)));
    let mut lines = Vec::new();
    for it in checks {
        let style = match it.score {
            None => DIM,
            Some(1.0) => GOOD,
            Some(_) => BAD,
        };
        lines.extend(hang(span(&format!("{:9}", check(it)), style), &it.name, PLAIN, width));
        lines.extend(
            it.detail.iter().flat_map(|it| hang(span(&" ".repeat(9), PLAIN), it, DIM, width)),
        );
    }
    if lines.is_empty() {
        lines = wrap("The judge named no checks.", PLAIN, width);
    }
    let output = section("Judge's output", case.judge_output.as_deref().unwrap_or_default(), width);
    [lines, vec![Line::default()], output].concat()
}

pub fn output(case: &Case, width: u16) -> Vec<Line<'static>> {
    let text = case.agent_output.as_deref().filter(|it| !it.trim().is_empty());
    wrap(text.unwrap_or("The agent printed nothing."), PLAIN, width)
}

pub fn change(it: &ChangeRow) -> Vec<Span<'static>> {
    cells([it.path.clone(), it.kind.into(), change_detail(it)])
}

pub struct Diff {
    path: String,
    text: Option<FileDiff>,
    caveat: Option<String>,
}

impl Diff {
    pub fn read(engine: &Engine, case: &Case, change: usize) -> Result<Self> {
        let (text, no_original) = engine.case_diff(case, change)?;
        let caveat = no_original.map(|it| format!("It is shown whole, as {it}."));
        Ok(Self { path: case.changes[change].path.clone(), text, caveat })
    }

    pub fn lines(&self, width: u16) -> Vec<Line<'static>> {
        let Some(diff) = &self.text else {
            return section(&self.path, "It is no text file, or is too large to show.", width);
        };
        let mut lines =
            vec![span(&format!("{}  +{} -{}", self.path, diff.added, diff.removed), STRONG).into()];
        lines.extend(self.caveat.iter().flat_map(|it| wrap(it, WARN, width)));
        for hunk in &diff.hunks {
            lines.push(Line::default());
            for line in hunk {
                let (sign, style) = match (line.before, line.after) {
                    (None, _) => ('+', GOOD),
                    (_, None) => ('-', BAD),
                    _ => (' ', PLAIN),
                };
                let lead = format!("{:>4} {sign} ", line.after.or(line.before).unwrap_or_default());
                lines.extend(hang(span(&lead, style.patch(DIM)), &line.text, style, width));
            }
        }
        let more = (diff.left_out > 0)
            .then(|| span(&format!("and {}", count(diff.left_out, "more line")), DIM));
        lines.into_iter().chain(more.map(Line::from)).collect()
    }
}
