//! Many draws of one world, each fit to tell agents apart.

use trialrun_core::{Digest, Error, Result, Settings, Task};

use super::{Draw, draw};
use crate::{Engine, Observer};

/// For each task.
const MAX_DRAWS: u32 = 50;

pub struct Series {
    pub seed: u64,
    pub count: u32,
    /// Taken in turn.
    pub profiles: Vec<String>,
    pub until: Option<f64>,
    pub max_actions: Option<u32>,
    pub keep_unfit: bool,
}

impl Series {
    pub const MAX_COUNT: u32 = 100_000;

    /// Two series share no scenario. Any JSON reader holds the number.
    fn seed_of(&self, index: u32, round: u32) -> u64 {
        let bytes = Digest::of_value(&("world", self.seed, round * Self::MAX_COUNT + index)).0;
        bytes[..6].iter().fold(0, |all, it| all << 8 | u64::from(*it))
    }
}

impl Engine {
    /// Gives the tasks, and how many unfit draws were passed over.
    pub fn draw_series(
        &self,
        base: &Task,
        series: &Series,
        settings: &Settings,
        observer: Observer,
    ) -> Result<(Vec<Task>, usize)> {
        let Series { count, until, max_actions, .. } = *series;
        let (mut profiles, digits) =
            (series.profiles.iter().cycle(), count.to_string().len().max(2));
        let mut unfit = 0;
        let one = |index: u32| {
            let (name, profile) = (format!("{}-{index:0digits$}", base.name), profiles.next());
            let mut last = String::new();
            for round in (0..MAX_DRAWS).take_while(|_| !self.is_cancelled()) {
                let seed = Some(series.seed_of(index, round));
                let task =
                    draw(base, Draw { profile: profile.cloned(), seed, until, max_actions })?;
                let flaw = match series.keep_unfit {
                    true => None,
                    false => self.unfit_scenario(&task, settings, observer)?,
                };
                let Some(flaw) = flaw else { return Ok(Task { name, ..task }) };
                (unfit, last) = (unfit + 1, flaw);
            }
            Err(Error::new(format!(
                "none of {MAX_DRAWS} draws for `{name}` is fit; in the last, {last}"
            ))
            .hint("give a later --until or more --max-actions, or take any with --keep-unfit"))
        };
        let tasks = (1..=count).map(one).collect::<Result<_>>()?;
        Ok((tasks, unfit))
    }
}
