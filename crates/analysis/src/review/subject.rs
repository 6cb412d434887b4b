//! A trial's id gives its agent away, by its run's name and its number, so each has an alias too.

use std::fmt;

use trialrun_core::{Digest, Error, Result, Run, TrialId};
use trialrun_stats::scramble;
use trialrun_store::Store;

const PREFIX: &str = "case-";

/// A trial under review. It is displayed by its alias if its agent is to be hidden.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    /// Not to be shown.
    pub id: TrialId,
    alias: Option<u64>,
}

/// The aliases of one run's trials.
#[derive(Clone, Copy)]
pub(super) struct Aliases(u64);

impl Aliases {
    pub fn of(run: &Run) -> Self {
        let Digest(bytes) = Digest::of_value(&(&run.id, run.created));
        Self(bytes[..8].iter().fold(0, |all, it| all << 8 | u64::from(*it)))
    }

    pub fn at(self, number: u32) -> u64 {
        scramble(self.0, number.into()) >> 16
    }
}

impl Subject {
    /// `name` is `RUN/NUMBER` or an alias. An alias hides the agent whatever `blind` says.
    pub fn find(store: &Store, name: &str, blind: bool) -> Result<Self> {
        let Some(digits) = name.strip_prefix(PREFIX).filter(|it| !it.contains('/')) else {
            let id: TrialId = name.parse()?;
            let run = store.run(Some(&id.run))?;
            return Ok(Self::of(&run, run.slot(id.number)?.number, blind));
        };
        let wanted = u64::from_str_radix(digits, 16).ok();
        for run in store.runs()?.into_iter().rev().map(|it| it.plan) {
            let aliases = Aliases::of(&run);
            if let Some(number) = (1..=run.size() as u32).find(|it| Some(aliases.at(*it)) == wanted)
            {
                return Ok(Self::of(&run, number, true));
            }
        }
        Err(Error::new(format!("there is no case `{name}`"))
            .hint("`trialrun review queue --blind` lists them"))
    }

    pub(super) fn of(run: &Run, number: u32, blind: bool) -> Self {
        let alias = blind.then(|| Aliases::of(run).at(number));
        Self { id: TrialId { run: run.id.clone(), number }, alias }
    }

    pub fn is_blind(&self) -> bool {
        self.alias.is_some()
    }
}

impl From<TrialId> for Subject {
    fn from(id: TrialId) -> Self {
        Self { id, alias: None }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.alias {
            Some(alias) => write!(f, "{PREFIX}{alias:012x}"),
            None => self.id.fmt(f),
        }
    }
}

impl serde::Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
