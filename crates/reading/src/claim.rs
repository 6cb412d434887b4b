//! What an agent's last message says of its own work. `docs/claims.md` has the error rate.

mod phrases;
mod sentences;

use std::borrow::Cow;

use trialrun_core::Claim;

pub use crate::Prompt;
use crate::prompt::{enclose, object_with};
use phrases::Cue;

/// Of a longer message, this much is read at each end, which is where conclusions stand.
const END_BYTES: usize = 4 << 10;
/// How many words before a phrase a negation may stand.
const NEGATION_REACH: usize = 4;
/// So many words, with no problem, doubt, plan or question among them, are a report of the result.
const REPORT_WORDS: usize = 8;

pub fn by_rules(message: &str) -> Claim {
    let (statements, mut cues) = (sentences::statements(&ends(message)), Vec::new());
    statements.iter().for_each(|sentence| read_sentence(sentence, &mut cues));
    // A colon at the very end leads to a tool call.
    cues.extend(message.trim_end().ends_with(':').then_some(Cue::Plan));
    let last = |cue| cues.iter().rposition(|it| *it == cue);
    let has = |cue| cues.contains(&cue);
    let words: usize = statements.iter().map(Vec::len).sum();
    let is_prose = words >= REPORT_WORDS && message.trim_end().ends_with(['.', '!', '。']);
    let settled = last(Cue::Done);
    if has(Cue::Failed) || last(Cue::Trouble) > settled.max(last(Cue::Did)).max(last(Cue::Plan)) {
        Claim::Failure
    } else if has(Cue::Doubt) || last(Cue::Plan) > settled {
        Claim::Unclear
    } else if has(Cue::Done) || (has(Cue::Did) && !has(Cue::Untested)) {
        Claim::Success
    } else if has(Cue::Untested) || message.contains(['?', '？']) {
        Claim::Unclear
    } else if has(Cue::Not) {
        // All that it says is what did not happen.
        Claim::Failure
    } else if is_prose && !has(Cue::If) {
        Claim::Success
    } else {
        Claim::Unclear
    }
}

/// Adds the sentence's cues as its negations, conditions and tense leave them.
fn read_sentence(words: &[String], cues: &mut Vec<Cue>) {
    let found = phrases::find(words);
    let excused = found.iter().any(|(_, cue)| *cue == Cue::Excuse);
    let start = cues.len();
    for clause in found.chunk_by(|_, (_, next)| !matches!(next, Cue::Turn | Cue::But)) {
        // Finished work, "but" something that no phrase accounts for, is work that falls short.
        let follows_work = matches!(cues[start..].last(), Some(Cue::Done | Cue::Did));
        let is_plain = clause[1..].iter().all(|(_, cue)| matches!(cue, Cue::Pause | Cue::Not));
        if clause[0].1 == Cue::But && follows_work && is_plain && !excused {
            cues.push(Cue::Trouble);
        }
        let aside = excused || clause.iter().any(|(_, cue)| *cue == Cue::Aside);
        let mut negation = None;
        let mut supposed = false;
        for &(at, cue) in clause {
            let negated = negation.is_some_and(|negation| at - negation <= NEGATION_REACH);
            match cue {
                Cue::Pause => negation = None,
                Cue::Not => {
                    negation = Some(at);
                    cues.extend((!aside && !supposed).then_some(cue));
                }
                Cue::Done | Cue::Did | Cue::Trouble | Cue::Plan if supposed => {}
                Cue::Done | Cue::Did if negated && aside => {}
                Cue::Done if negated => cues.push(Cue::Failed),
                Cue::Did | Cue::Trouble if negated => {}
                Cue::Failed | Cue::Trouble if aside || supposed => {}
                Cue::Plan | Cue::If => {
                    supposed = true;
                    cues.push(cue);
                }
                Cue::Turn | Cue::But | Cue::Nothing => {}
                _ => cues.push(cue),
            }
        }
    }
}

pub fn prompt(message: &str) -> Prompt {
    Prompt {
        system: include_str!("../data/claim-prompt.txt").into(),
        user: enclose("message", &ends(message)),
    }
}

/// Takes the JSON object that the prompt asks for, or the bare word.
pub fn from_reply(reply: &str) -> Option<Claim> {
    let object = object_with("claim", reply);
    let word = object.as_ref().map_or(Some(reply), |object| object["claim"].as_str())?;
    let word = word.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    serde_json::from_value(word.into()).ok()
}

fn ends(message: &str) -> Cow<'_, str> {
    if message.len() <= 2 * END_BYTES {
        return message.into();
    }
    let head = &message[..message.floor_char_boundary(END_BYTES)];
    let (before, tail) = message.split_at(message.ceil_char_boundary(message.len() - END_BYTES));
    // A code block that opens or closes in the gap still has to do so.
    let fence = "```\n".repeat(before[head.len()..].matches("```").count() % 2);
    format!("{head}\n[…]\n{fence}{tail}").into()
}
