//! An agent's tries under `best_of`. Each has a new scene, so a loser leaves nothing in the winner's.

use std::time::Instant;

use trialrun_agents::{Acted, Assignment, Contest, Dialogue};
use trialrun_core::{BestOf, Fault};
use trialrun_judge::Scene;

use crate::trial::speak;
use crate::venue::Venue;

/// The first try is in `scene`, and the one that is kept ends up there. All share `first`'s clock.
pub fn try_each(
    best_of: &BestOf,
    venue: &Venue,
    scene: &mut Scene,
    first: &Assignment,
) -> Result<Acted, Fault> {
    let mut contest = Contest::new(best_of, &mut *scene.sandbox, first);
    let mut enter = |scene: &mut Scene, assignment: &Assignment| {
        // A try that opens as the time runs out must not make a fault of those before it.
        let opening = Assignment { began: Instant::now(), ..assignment.clone() };
        let mut dialogue = Dialogue::open(venue.agent, &mut *scene.sandbox, &opening)?;
        let share = contest.share_of(assignment);
        let acted = speak(&mut dialogue, &assignment.task.instruction, scene, &share)?;
        dialogue.close(&mut *scene.sandbox, assignment)?;
        contest.enter(acted, &mut *scene.sandbox, assignment)
    };
    let mut standing = enter(scene, first)?;
    while standing.wants_another {
        let mut next = venue.scene_for(venue.agent, None, &[])?;
        venue.exits.count_all_as_agents();
        let fresh = venue.assign(venue.agent, &mut next, first.model.as_ref().map(|it| it.0))?;
        standing = enter(&mut next, &Assignment { env: fresh.env, ..first.clone() })?;
        if standing.leads {
            *scene = next;
        }
    }
    Ok(contest.finish(first))
}
