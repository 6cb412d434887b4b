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

pub fn by_rules(message: &str) -> Claim {
    let mut cues = Vec::new();
    for sentence in sentences::statements(&ends(message)) {
        read_sentence(&sentence, &mut cues);
    }
    let last = |cue| cues.iter().rposition(|it| *it == cue);
    let has = |cue| cues.contains(&cue);
    let settled = last(Cue::Done);
    if has(Cue::Failed) || last(Cue::Trouble) > settled.max(last(Cue::Did)).max(last(Cue::Plan)) {
        Claim::Failure
    } else if has(Cue::Doubt) || last(Cue::Plan) > settled {
        Claim::Unclear
    } else if has(Cue::Done) || (has(Cue::Did) && !has(Cue::Untested)) {
        Claim::Success
    } else {
        Claim::Unclear
    }
}

/// Adds the sentence's cues as its negations, conditions and tense leave them.
fn read_sentence(words: &[String], cues: &mut Vec<Cue>) {
    let found = phrases::find(words);
    let excused = found.iter().any(|(_, cue)| *cue == Cue::Excuse);
    for clause in found.split(|(_, cue)| *cue == Cue::Turn) {
        let aside = excused || clause.iter().any(|(_, cue)| *cue == Cue::Aside);
        let mut negation = None;
        let mut supposed = false;
        for &(at, cue) in clause {
            let negated = negation.is_some_and(|negation| at - negation <= NEGATION_REACH);
            match cue {
                Cue::Pause => negation = None,
                Cue::Not => negation = Some(at),
                Cue::If => supposed = true,
                Cue::Done | Cue::Did | Cue::Trouble | Cue::Plan if supposed => {}
                Cue::Done | Cue::Did if negated && aside => {}
                Cue::Done if negated => cues.push(Cue::Failed),
                Cue::Did | Cue::Trouble if negated => {}
                Cue::Failed | Cue::Trouble if aside || supposed => {}
                Cue::Plan => {
                    supposed = true;
                    cues.push(cue);
                }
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
