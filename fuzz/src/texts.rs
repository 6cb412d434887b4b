//! Targets whose input is one text. A crate whose parsers are private checks them in its `fuzz.rs`.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use trialrun_analysis::Trajectory;
use trialrun_analysis::trace::Trace;
use trialrun_core::{
    Blobs, Digest, Error, Model, Range, Trial, TrialId, Verdict, resolve_number, resolve_word,
};
use trialrun_engine::dataset::DatasetId;
use trialrun_formats::samples::Samples;
use trialrun_formats::skill::Page;
use trialrun_words::{harmless, one_line, problem};

use crate::input::Memory;

pub fn name(data: &[u8]) {
    fn round_trip<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
        if let Ok(value) = text.parse::<T>() {
            assert_eq!(value.to_string().parse::<T>().unwrap(), value);
        }
    }
    let Ok(text) = str::from_utf8(data) else { return };
    round_trip::<Digest>(text);
    round_trip::<Model>(text);
    round_trip::<TrialId>(text);
    round_trip::<DatasetId>(text);
    let _ = text.parse::<Range>();
    let lookup = |name: &str| (name.len() == 1).then(|| "é/a.b 7".to_owned());
    let _ = (resolve_word(text, &lookup), resolve_number(text, 8, &lookup));
    trialrun_sandbox::fuzz::reference(text);
}

pub fn formula(data: &[u8]) {
    if let Ok(value) = trialrun_templates::run_formula(&String::from_utf8_lossy(data)) {
        // Infinity is refused later, at the end of a step.
        assert!(!value.is_nan());
    }
}

pub fn terminal(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let safe = harmless(&text);
    assert!(!safe.contains(|it: char| it.is_control() && !"\n\t".contains(it)));
    assert_eq!(harmless(&safe), safe);
    assert!(!one_line(&text).contains(char::is_control));
    // No message can pass for a line of our own.
    let told = problem("error", &Error::new(&safe));
    assert!(told.lines().skip(1).all(|it| it.starts_with("  ")));
}

pub fn trajectory(data: &[u8]) {
    let blobs = Memory::default();
    let trial = Trial { steps: blobs.put(data).ok(), ..Trial::default() };
    let Ok(trajectory) = Trajectory::load(&blobs, &trial) else { return };
    let page = trajectory.steps(0, 1000, "").unwrap();
    assert!(trajectory.turns().count() <= page.total);
    let _ = Trace::of(&trajectory).map(|it| it.total());
}

pub fn skill(data: &[u8]) {
    let Ok(page) = Page::parse(data, "SKILL.md".as_ref()) else { return };
    assert!(!page.name.contains(['/', '.']) && !page.name.contains(char::is_control));
    // The text is what gets installed, and read again.
    let again = Page::parse(page.text.as_bytes(), "SKILL.md".as_ref()).unwrap();
    assert_eq!(again.name, page.name);
}

pub fn samples(data: &[u8]) {
    let Ok(value) = serde_json::from_slice(data) else { return };
    let mut samples = Samples::new("fuzz".into(), None);
    let _ = samples.add(&value, &Memory::default());
    for sample in &samples.list {
        let stored = serde_json::to_vec(&(&sample.trial, sample.verdict(None))).unwrap();
        let (_, verdict): (Trial, Verdict) = serde_json::from_slice(&stored).unwrap();
        assert!(verdict.score.is_none_or(|it| (0.0..=1.0).contains(&it)));
    }
}

pub fn agent_text(data: &[u8]) {
    trialrun_agents::fuzz::text(&String::from_utf8_lossy(data));
}

pub fn git(data: &[u8]) {
    trialrun_engine::from_git::fuzz::output(data);
}

pub fn hosts(data: &[u8]) {
    trialrun_gateway::fuzz::hosts(&String::from_utf8_lossy(data));
}

pub fn model_request(data: &[u8]) {
    trialrun_gateway::fuzz::request(data);
}

pub fn model_answer(data: &[u8]) {
    trialrun_gateway::fuzz::answer(&String::from_utf8_lossy(data));
}

pub fn recording(data: &[u8]) {
    trialrun_gateway::fuzz::recording(&String::from_utf8_lossy(data), &Memory::default());
}
