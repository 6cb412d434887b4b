//! What a judge reads: answers, rewards, test reports and models' replies.

use trialrun_core::{Axis, Curve, Printed, Rule, Wording};
use trialrun_reading::units::{Quantity, Unit};
use trialrun_reading::{answer, claim, printed, report, reward, rubric};

use crate::input::head;

pub fn quantity(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    if let Ok(unit) = text.parse::<Unit>() {
        assert!(unit.factor.is_finite() && unit.factor > 0.0, "{unit:?}");
    }
    let Ok(Quantity { value, unit }) = text.parse() else { return };
    assert!(value.is_finite());
    assert_eq!(value.to_string().parse::<Quantity>().unwrap().value, value);
    if let Some(unit) = unit {
        let _ = (unit.dimension.to_string(), unit.convert(value, unit));
    }
}

/// The first line is what is expected, and the rest is the answer.
pub fn answer(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (expected, given) = head(&text);
    for key in [None, Some("a")] {
        let (file, key) = (|| "answer".to_owned(), || key.map(String::from));
        let (rel_tol, expected) = (Some(0.01), || expected.to_owned());
        for rule in [
            Rule::Number { file: file(), key: key(), expected: expected(), rel_tol, abs_tol: None },
            Rule::Exact { file: file(), key: key(), expected: expected() },
        ] {
            if answer::validate(&rule).is_ok() {
                // An error would be the task's fault, and no answer may cause one.
                let outcome = answer::judge(&rule, Some(given.as_bytes())).unwrap();
                assert!([0.0, 1.0].contains(&outcome.score));
            }
        }
    }
}

pub fn reward(data: &[u8]) {
    for read in [reward::metrics(Some(data), None), reward::metrics(None, Some(data))] {
        let Ok(metrics) = read else { continue };
        assert!(metrics.values().all(|it| it.is_finite()));
        let again = serde_json::to_vec(&metrics).unwrap();
        assert_eq!(reward::metrics(Some(&again), None).unwrap(), metrics);
    }
    // Each of the others compiles a pattern, which is slow, so the first byte asks for it.
    let (form, axis) = match data.first() {
        Some(b'L') => (Wording::After("SCORE".into()), Axis::Log { shift: 1.0 }),
        Some(b'I') => (Wording::After("SCORE".into()), Axis::Inverse),
        Some(b'=') => (Wording::PytestSummary, Axis::Linear),
        _ => (Wording::Json { start: "START".into(), end: "END".into() }, Axis::Linear),
    };
    let curve = Curve { axis, points: vec![(1.0, 0.0), (9.0, 1.0)], least: None };
    let judge = Printed { metric: "score".into(), form, curve, needs_model: false };
    if let Ok((score, _)) = printed::score(&judge, &String::from_utf8_lossy(data)) {
        assert!((0.0..=1.0).contains(&score), "{score}");
    }
}

pub fn test_report(data: &[u8]) {
    for name in ["report.xml", "report.tap", "report.json"] {
        for check in report::checks(name, data).into_iter().flatten().flatten() {
            assert!(check.score.is_none_or(|it| (0.0..=1.0).contains(&it)));
            assert!(check.name.len() < 400 && check.detail.unwrap_or_default().len() < 2100);
        }
    }
}

pub fn reply(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let claimed = claim::by_rules(&text);
    if !text.contains('\r') {
        assert_eq!(claim::by_rules(&text.replace('\n', "\r\n")), claimed);
    }
    let _ = (claim::prompt(&text), claim::from_reply(&text));
    if let Ok(grade) = rubric::grade(&text) {
        assert!((0.0..=1.0).contains(&grade.score));
    }
}
