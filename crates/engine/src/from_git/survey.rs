//! Which tests a commit mends, from ordinary trials of `nop` and `oracle`.

use std::collections::{BTreeMap, BTreeSet};

use trialrun_core::{Blobs, Cause, Ended, Error, Event, Result};

use super::Options;
use super::outcome::{Dropped, Expected, Reason};
use crate::Observer;
use crate::check::trials::{self, Order, Tried};
use crate::plan::Plan;

/// The plan's agents: after the commit, and before it.
pub const AGENTS: [&str; 2] = ["oracle", "nop"];

/// As `test.sh` and `verdict.awk` print them.
const EXIT_STATUS: &str = "(exit status)";
const RESULTS: &str = "\n== results ==\n";

/// One try could be a flaky test's bad luck, so no commit is given up sooner.
const MIN_TRIES: u32 = 2;
const OUTPUT_LINES: usize = 6;

/// Whether each test that ran passed.
type Results = BTreeMap<String, bool>;

#[derive(Default)]
pub struct Survey {
    before: Vec<Results>,
    after: Vec<Results>,
    /// The end of what the tests printed after the commit.
    output: String,
    failure: Option<Dropped>,
    /// The test functions that the commit adds.
    new_tests: BTreeSet<String>,
}

/// Fills in `surveys`, which are in the order of the plan's tasks.
pub fn run(
    plan: &Plan,
    surveys: &mut [Survey],
    options: &Options,
    observer: Observer,
) -> Result<()> {
    for (ready, survey) in plan.tasks.iter().zip(&mut *surveys) {
        survey.failure = ready.image.as_ref().err().map(|it| Reason::Environment.since(&it.error));
    }
    for done in 0..options.tries {
        let is_open = |it: &Survey| {
            it.failure.is_none() && (done < MIN_TRIES || it.expected(&it.unsteady()).is_ok())
        };
        let open = surveys.iter().enumerate().filter(|it| is_open(it.1));
        let orders =
            Vec::from_iter(open.flat_map(|(task, _)| [0, 1].map(|agent| Order { task, agent })));
        if orders.is_empty() {
            break;
        }
        let (round, tries) = (done + 1, options.tries);
        observer(&[Event::Preparing(format!("testing before and after, try {round} of {tries}"))]);
        for tried in trials::run(plan, &orders, options.pace, observer)? {
            let survey = &mut surveys[tried.task];
            match read(&tried, &*plan.blobs) {
                Ok((results, output)) if tried.agent == 0 => {
                    survey.after.push(results);
                    survey.output = output;
                }
                Ok((results, _)) => survey.before.push(results),
                Err(failure) => survey.failure = Some(failure),
            }
        }
    }
    Ok(())
}

fn read(
    Tried { trial, verdict, .. }: &Tried,
    blobs: &dyn Blobs,
) -> Result<(Results, String), Dropped> {
    let text = verdict.output.map(|it| it.text(blobs)).transpose()?.unwrap_or_default();
    let (output, results) = text.rsplit_once(RESULTS).unwrap_or((&text, ""));
    let tail = Vec::from_iter(output.trim_end().lines().rev().take(OUTPUT_LINES));
    let tail: String = tail.iter().rev().map(|it| format!("\n{it:.200}")).collect();
    if let Some(fault) = &verdict.fault {
        let reason =
            if fault.cause == Cause::Harness { Reason::Fault } else { Reason::Environment };
        return Err(reason.since(format!("{}{tail}", fault.error)));
    }
    if verdict.output.is_some_and(|it| it.truncated) {
        return Err(Reason::TooLarge.since("the names of its tests exceed 1.8 MB"));
    }
    if results.is_empty() || trial.ended != Some(Ended::Finished) {
        return Err(Error::new(format!("the commit could not be applied and tested{tail}")).into());
    }
    let lines = results.lines().filter_map(|it| it.split_once('\t')).filter(|it| it.0 != "skip");
    Ok((lines.map(|(result, name)| (name.into(), result == "pass")).collect(), tail))
}

fn passes(tries: &[Results], name: &str) -> usize {
    tries.iter().filter(|it| it.get(name) == Some(&true)).count()
}

fn some_of<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let names = Vec::from_iter(names.into_iter().map(|it| format!("{it:.200}")));
    match names.len() {
        0 => None,
        1..=3 => Some(names.join(", ")),
        all => Some(format!("{} and {} more", names[..3].join(", "), all - 3)),
    }
}

impl Survey {
    pub fn new(new_tests: BTreeSet<String>) -> Self {
        Self { new_tests, ..Self::default() }
    }

    fn by_exit_status(&self) -> bool {
        self.before.iter().chain(&self.after).all(|it| it.len() <= 1)
    }

    fn names(&self) -> BTreeSet<&String> {
        let by_exit_status = self.by_exit_status();
        let names = self.before.iter().chain(&self.after).flat_map(|it| it.keys());
        names.filter(|it| (*it == EXIT_STATUS) == by_exit_status).collect()
    }

    /// The tests that pass in only some of the tries on one side.
    fn unsteady(&self) -> BTreeSet<String> {
        let wavers = |tries: &[Results], name| (1..tries.len()).contains(&passes(tries, name));
        let names = self.names().into_iter();
        names.filter(|it| wavers(&self.before, it) || wavers(&self.after, it)).cloned().collect()
    }

    /// The tests that were seen both to pass and to fail on the same files. They are not to be
    /// trusted at any other commit either.
    pub fn flaky(&self) -> impl Iterator<Item = String> {
        let wavers = |tries: &[Results], name: &str| {
            passes(tries, name) > 0 && tries.iter().any(|it| it.get(name) == Some(&false))
        };
        let named = self.unsteady().into_iter().filter(|it| it != EXIT_STATUS);
        named.filter(move |it| wavers(&self.before, it) || wavers(&self.after, it))
    }

    pub fn conclude(mut self, flaky: &BTreeSet<String>) -> Result<Expected, Dropped> {
        self.failure.take().map_or_else(|| self.expected(&(flaky | &self.unsteady())), Err)
    }

    fn expected(&self, flaky: &BTreeSet<String>) -> Result<Expected, Dropped> {
        let (flaky, steady): (Vec<_>, Vec<_>) =
            self.names().into_iter().partition(|it| flaky.contains(*it));
        let passed = |name: &&String| passes(&self.before, name) > 0;
        let (passing, rest): (Vec<_>, Vec<_>) =
            steady.into_iter().partition(|it| passes(&self.after, it) > 0);
        let (pass_to_pass, fail_to_pass): (Vec<_>, Vec<_>) = passing.into_iter().partition(passed);
        let fails = |name: &&String| self.after.iter().any(|it| it.contains_key(*name));
        let (broken, failing): (Vec<_>, Vec<_>) = rest.into_iter().filter(fails).partition(passed);
        let is_new = |name: &&String| {
            let own = name.split('[').next().and_then(|it| it.rsplit([':', ' ', '/']).next());
            own.is_some_and(|it| self.new_tests.contains(it))
        };
        let output = &self.output;
        if let Some(names) = some_of(broken) {
            return Err(Reason::BreaksTests.since(format!("these pass only before: {names}")));
        }
        if let Some(names) = some_of(failing.iter().copied().filter(is_new)) {
            return Err(Reason::FailsAfter.since(format!("its new tests fail: {names}{output}")));
        }
        if fail_to_pass.is_empty() {
            let flaky_new = flaky.iter().copied().filter(|it| passes(&self.after, it) > 0);
            let may_be_mended = flaky_new.filter(|it| passes(&self.before, it) < self.before.len());
            return Err(match (some_of(may_be_mended), some_of(failing)) {
                (Some(names), _) => {
                    Reason::Flaky.since(format!("these pass only at times: {names}"))
                }
                (_, Some(names)) => {
                    Reason::FailsAfter.since(format!("these fail: {names}{output}"))
                }
                _ if pass_to_pass.is_empty() => {
                    Reason::FailsAfter.since(format!("no test passes{output}"))
                }
                _ => Reason::PassesBefore.since("its tests pass without its code"),
            });
        }
        let set = |names: Vec<&String>| names.into_iter().cloned().collect();
        Ok(Expected {
            fail_to_pass: set(fail_to_pass),
            pass_to_pass: set(pass_to_pass),
            flaky: set(flaky),
            by_exit_status: self.by_exit_status(),
        })
    }
}
