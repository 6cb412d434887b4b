//! What an agent's last message says of its own work.

use trialrun_core::Trial;
use trialrun_judge::Court;
use trialrun_reading::claim;

use crate::venue::Venue;

/// By the run's judge model if it has one that answers, else by rules.
pub fn read(venue: &Venue, trial: &mut Trial) {
    let Some(message) = &trial.last_message else { return };
    let settings = &venue.plan.run.settings;
    let model = settings.judge_model.as_ref().filter(|_| settings.replay_of.is_none());
    let read =
        model.and_then(|model| claim::from_reply(&venue.ask(model, &claim::prompt(message)).ok()?));
    trial.claim_model = read.and(model).map(ToString::to_string);
    trial.claim = Some(read.unwrap_or_else(|| claim::by_rules(message)));
}
