//! A suite for each agent and a case for each trial. Only a full score passes.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, Event};
use trialrun_analysis::{Results, TrialRow};
use trialrun_core::Status;

use super::plain;
use crate::view::{score, word};

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let rows: Vec<_> = results.rows().collect();
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = tally(&results.run.id, &rows.iter().collect::<Vec<_>>());
    element(&mut xml, "testsuites", &all).write_inner_content(|xml| {
        for agent in &results.run.agents {
            let own: Vec<_> = rows.iter().filter(|it| it.agent == agent.name).collect();
            element(xml, "testsuite", &tally(&agent.name, &own)).write_inner_content(|xml| {
                own.iter().try_for_each(|row| case(xml, row, results))
            })?;
        }
        Ok(())
    })?;
    writeln!(out)
}

type Attributes = Vec<(&'static str, String)>;

fn element<'a, W: Write>(
    xml: &'a mut Writer<W>,
    name: &'static str,
    attributes: &[(&str, String)],
) -> quick_xml::ElementWriter<'a, W> {
    attributes.iter().fold(xml.create_element(name), |it, (key, value)| {
        it.with_attribute((*key, &*plain(value)))
    })
}

/// The element that says why a trial did not pass, and its message.
fn shortfall(row: &TrialRow) -> Option<(&'static str, String)> {
    match (row.status, row.fault) {
        (Status::Scored, _) if row.review_only => {
            Some(("skipped", format!("review-only; the review gave {}", score(row.score))))
        }
        (Status::Scored, _) if row.score == Some(1.0) => None,
        (Status::Scored, _) => Some(("failure", format!("scored {}", score(row.score)))),
        (Status::Suspect, _) => Some(("failure", "suspect, so scored 0".into())),
        (Status::Pending, _) => Some(("skipped", "pending".into())),
        (Status::Fault, Some(it)) => {
            Some(("error", format!("{} fault: {}", word(&it.cause), it.error.message)))
        }
        (Status::Fault, None) => Some(("error", "fault".into())),
    }
}

fn tally(name: &str, rows: &[&TrialRow]) -> Attributes {
    let count = |kind| rows.iter().filter_map(|it| shortfall(it)).filter(|it| it.0 == kind).count();
    let seconds = rows.iter().filter_map(|it| it.agent_seconds).fold(0.0, |sum, it| sum + it);
    vec![
        ("name", name.into()),
        ("tests", rows.len().to_string()),
        ("failures", count("failure").to_string()),
        ("errors", count("error").to_string()),
        ("skipped", count("skipped").to_string()),
        ("time", format!("{seconds:.3}")),
    ]
}

fn case<W: Write>(xml: &mut Writer<W>, row: &TrialRow, results: &Results) -> io::Result<()> {
    let name = match results.run.attempts() {
        1 => row.task.into(),
        _ => format!("{} #{}", row.task, row.attempt),
    };
    let mut attributes: Attributes = vec![("name", name), ("classname", row.agent.into())];
    attributes.extend(row.agent_seconds.map(|it| ("time", format!("{it:.3}"))));
    let mut properties = vec![("trial", row.id.clone()), ("status", word(&row.status))];
    properties.extend(row.score.map(|it| ("score", it.to_string())));
    let written = element(xml, "testcase", &attributes).write_inner_content(|xml| {
        xml.create_element("properties").write_inner_content(|xml| {
            properties.into_iter().try_for_each(|(name, value)| {
                element(xml, "property", &[("name", name.into()), ("value", value)])
                    .write_empty()
                    .map(drop)
            })
        })?;
        let Some((kind, message)) = shortfall(row) else { return Ok(()) };
        element(xml, kind, &[("message", message)]).write_empty().map(drop)
    });
    written.map(drop)
}
