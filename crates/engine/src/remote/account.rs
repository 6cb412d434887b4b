//! What one worker did with one trial, and how several such accounts become one history.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trialrun_core::{
    Digest, Event, History, Result, Slot, Status, Timestamp, Trial, Usage, Verdict,
};
use trialrun_store::Store;

use crate::keep::references;
use crate::rerun::work_left;

const LOST: &str = "its worker was lost while it ran";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub worker: String,
    /// They begin with those that it took over from earlier workers.
    pub steps: Vec<Step>,
    /// What each try had used when it was last looked at, by when it started.
    pub metered: Vec<(Timestamp, Usage)>,
    /// The action log of its world, where that is newer than any in `steps`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<Digest>,
    /// The worker has no more to add.
    pub is_closed: bool,
}

/// As [`Event::Judged`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub trial: Option<Trial>,
    pub verdict: Verdict,
}

impl Step {
    /// It counts for its cost alone.
    fn lost(at: Timestamp, trial: Option<Trial>, grading: Usage) -> Self {
        let notes = vec![LOST.into()];
        Self { trial, verdict: Verdict { at, notes, usage: grading, ..Verdict::default() } }
    }

    /// In the order of time, but never after the try that counts: the newest is the one that does.
    fn join(self, steps: &mut Vec<Self>) {
        let is_kept = |it: &Self| it.verdict.notes != [LOST];
        let counts = steps.iter().rposition(|it| is_kept(it) && it.trial.is_some());
        let end = counts.or(steps.iter().position(is_kept)).unwrap_or(steps.len());
        let place = steps[..end].iter().take_while(|it| it.verdict.at <= self.verdict.at).count();
        steps.insert(place, self);
    }

    pub fn events(steps: Vec<Self>, slot: Slot) -> impl Iterator<Item = Event> {
        let count = steps.len();
        (1..).zip(steps).map(move |(place, Self { trial, verdict })| Event::Judged {
            slot,
            trial: trial.map(Box::new),
            verdict: verdict.into(),
            last: place == count,
        })
    }
}

impl Account {
    /// Whether the trial came to its end, so that running it again would be a second chance.
    pub fn is_final(&self) -> bool {
        let has_ended = self.steps.last().is_some_and(|it| it.verdict.status != Status::Pending);
        has_ended && (self.is_closed || work_left(&self.after(History::default())).is_none())
    }

    /// The place of the one to go on from: the first that is final, or else the newest that got anywhere.
    pub fn leading(all: &[Self]) -> Option<usize> {
        all.iter().position(Self::is_final).or(all.iter().rposition(|it| !it.steps.is_empty()))
    }

    /// The steps of the account that counts, after whatever else was paid for in `all`.
    pub fn settle(counts: Option<&Self>, all: &[Self]) -> Vec<Step> {
        let mut steps = counts.map(|it| it.steps.clone()).unwrap_or_default();
        for account in all.iter().rev() {
            let tries = account.steps.iter().flat_map(|it| &it.trial);
            let ended = tries.map(|it| (it.started, it.usage, it.worker.as_ref()));
            let metered = account.metered.iter().map(|it| (it.0, it.1, Some(&account.worker)));
            for (started, usage, worker) in ended.chain(metered).filter(|it| it.1.calls > 0) {
                match steps.iter_mut().flat_map(|it| &mut it.trial).find(|it| it.started == started)
                {
                    Some(known) if known.usage.calls < usage.calls => known.usage = usage,
                    Some(_) => {}
                    None => {
                        let trial =
                            Trial { started, usage, worker: worker.cloned(), ..Trial::default() };
                        Step::lost(started, Some(trial), Usage::default()).join(&mut steps);
                    }
                }
            }
            for Step { verdict, .. } in &account.steps {
                if verdict.usage.calls > 0 && steps.iter().all(|it| it.verdict.at != verdict.at) {
                    Step::lost(verdict.at, None, verdict.usage).join(&mut steps);
                }
            }
        }
        steps
    }

    /// Adds to a collected history what `all` have paid for since, and says whether they have.
    /// The try and the verdict that count stay the newest.
    pub fn add_late_spending(all: &[Self], history: &mut History) -> bool {
        let History { tries, verdicts, readings, .. } = history;
        let known = verdicts.len();
        for Step { trial, verdict } in Self::settle(None, all) {
            let is_news = match trial {
                None => verdicts.iter().all(|it| it.at != verdict.at),
                Some(late) => match tries.iter_mut().find(|it| it.started == late.started) {
                    Some(known) if known.usage.calls < late.usage.calls => {
                        known.usage = late.usage;
                        true
                    }
                    Some(_) => false,
                    // A reading names its try by its place.
                    None if !readings.is_empty() => false,
                    None => {
                        tries.insert(tries.len().saturating_sub(1), late);
                        true
                    }
                },
            };
            if is_news {
                let judges = verdicts.iter().rposition(|it| it.reviewer.is_none());
                verdicts.insert(judges.unwrap_or(0), verdict);
            }
        }
        verdicts.len() > known
    }

    pub fn after(&self, mut past: History) -> History {
        past.tries.extend(self.steps.iter().filter_map(|it| it.trial.clone()));
        past.verdicts.extend(self.steps.iter().map(|it| it.verdict.clone()));
        past
    }

    pub fn blobs(&self, store: &Store) -> Result<BTreeSet<Digest>> {
        let mut history = self.after(History::default());
        history.tries.extend(self.journal_as_try());
        references::of_history(&history, store)
    }

    /// Worlds look for their logs in tries.
    pub(super) fn journal_as_try(&self) -> Option<Trial> {
        self.journal.map(|log| Trial { episode: Some(log), ..Trial::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn calls(calls: u64) -> Usage {
        Usage { calls, ..Usage::default() }
    }

    fn scored(started: i64, used: u64, grading: u64, score: f64) -> Account {
        let trial = Some(Trial { started: at(started), usage: calls(used), ..Trial::default() });
        let (status, score, usage) = (Status::Scored, Some(score), calls(grading));
        let verdict = Verdict { at: at(started + 1), status, score, usage, ..Verdict::default() };
        let metered = vec![(at(started), calls(used.min(1)))];
        Account { steps: vec![Step { trial, verdict }], metered, is_closed: true, ..blank() }
    }

    fn blank() -> Account {
        Account::default()
    }

    /// The score that counts, and the calls of the agent and of the judge.
    fn totals(steps: Vec<Step>) -> (Option<f64>, u64, u64) {
        let history = Account { steps, ..blank() }.after(History::default());
        (history.score(), history.usage().calls, history.judge_usage().calls)
    }

    #[test]
    fn a_killed_try_is_paid_for_once() {
        let killed = Account { metered: vec![(at(0), calls(3))], ..blank() };
        let mut next = scored(10, 5, 0, 1.0);
        next.steps.splice(..0, Account::settle(None, std::slice::from_ref(&killed)));
        let steps = Account::settle(Some(&next), &[killed, next.clone()]);
        assert_eq!((steps.len(), totals(steps)), (2, (Some(1.0), 8, 0)));
    }

    #[test]
    fn a_try_that_went_on_and_lost_gives_its_cost_and_not_its_score() {
        let when_cut_off = Account { metered: vec![(at(0), calls(1))], ..blank() };
        let mut winner = scored(10, 5, 1, 0.0);
        winner.steps.splice(..0, Account::settle(None, &[when_cut_off]));
        let all = [scored(0, 4, 2, 1.0), winner.clone()];
        assert_eq!(totals(Account::settle(Some(&winner), &all)), (Some(0.0), 9, 3));
    }

    #[test]
    fn what_a_try_spends_after_its_trial_was_collected_is_added_once() {
        for when_cut_off in [vec![(at(0), calls(1))], vec![]] {
            let winner = scored(10, 5, 1, 0.0);
            let early = [Account { metered: when_cut_off, ..blank() }, winner.clone()];
            let steps = Account::settle(Some(&winner), &early);
            let mut history = Account { steps, ..blank() }.after(History::default());
            assert!(!Account::add_late_spending(&early, &mut history));
            let all = [scored(0, 4, 2, 1.0), winner];
            assert!(Account::add_late_spending(&all, &mut history));
            assert!(!Account::add_late_spending(&all, &mut history));
            let tries = Vec::from_iter(history.tries.iter().map(|it| (it.started, it.usage.calls)));
            assert_eq!(tries, [(at(0), 4), (at(10), 5)]);
            assert_eq!((history.score(), history.judge_usage().calls), (Some(0.0), 3));
        }
    }

    #[test]
    fn lost_tries_are_in_order_and_before_the_one_that_counts() {
        let killed = |second| Account { metered: vec![(at(second), calls(1))], ..blank() };
        let mut winner = scored(10, 1, 0, 1.0);
        winner.steps.splice(..0, Account::settle(None, &[killed(1)]));
        let steps = Account::settle(Some(&winner), &[killed(1), killed(2), killed(99)]);
        let tries = steps.iter().flat_map(|it| &it.trial).map(|it| it.started);
        assert_eq!(Vec::from_iter(tries), [1, 2, 99, 10].map(at));
    }

    #[test]
    fn a_failure_whose_report_was_lost_is_not_run_again() {
        let all = [blank(), scored(0, 0, 0, 0.0), scored(10, 0, 0, 1.0)];
        assert_eq!(Account::leading(&all), Some(1));
        assert_eq!(Account::leading(&all[..1]), None);
        assert!(Account { is_closed: false, ..scored(0, 0, 0, 0.0) }.is_final());
    }
}
