//! A suite for each agent and a case for each trial. Only a full score passes.

use std::collections::HashMap;
use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, Event};
use trialrun_analysis::TrialRow;
use trialrun_core::{Run, Status};

use super::{Chosen, plain};
use crate::view::{score, word};

pub fn write(chosen: &Chosen, out: &mut dyn Write) -> io::Result<()> {
    let (run, mut all) = (chosen.run, Tally::default());
    let mut tallies = HashMap::<_, _>::from_iter(run.agents.iter().map(|it| (&*it.name, all)));
    chosen.each_row(|row| {
        tallies.get_mut(row.agent).into_iter().for_each(|it| it.add(row));
        all.add(row);
        Ok(())
    })?;
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    element(&mut xml, "testsuites", &all.named(&run.id)).write_inner_content(|xml| {
        for (place, agent) in run.agents.iter().enumerate() {
            let tally = tallies[&*agent.name].named(&agent.name);
            let own = chosen.slots().filter(|it| it.agent == place);
            element(xml, "testsuite", &tally)
                .write_inner_content(|xml| chosen.each_row_in(own, |row| case(xml, row, run)))?;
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

#[derive(Clone, Copy, Default)]
struct Tally {
    tests: usize,
    failures: usize,
    errors: usize,
    skipped: usize,
    seconds: f64,
}

impl Tally {
    fn add(&mut self, row: &TrialRow) {
        let kind = shortfall(row).map(|it| it.0);
        self.tests += 1;
        self.failures += usize::from(kind == Some("failure"));
        self.errors += usize::from(kind == Some("error"));
        self.skipped += usize::from(kind == Some("skipped"));
        self.seconds += row.agent_seconds.unwrap_or(0.0);
    }

    fn named(self, name: &str) -> Attributes {
        vec![
            ("name", name.into()),
            ("tests", self.tests.to_string()),
            ("failures", self.failures.to_string()),
            ("errors", self.errors.to_string()),
            ("skipped", self.skipped.to_string()),
            ("time", format!("{:.3}", self.seconds)),
        ]
    }
}

fn case<W: Write>(xml: &mut Writer<W>, row: &TrialRow, run: &Run) -> io::Result<()> {
    let name = match run.attempts() {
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
