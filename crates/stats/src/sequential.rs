use crate::paired::{Decision, Evidence, Paired};
use crate::sample::Observation;

/// Each look: the thousandths of the plan done by then, and its level. Looks overlap in their
/// data, so together they spend less than their sum: just under `alpha_for_look(1)`.
const LOOKS: [(usize, f64); 12] = [
    (3, 0.0002),
    (10, 0.0002),
    (25, 0.0002),
    (50, 0.0004),
    (100, 0.001),
    (200, 0.002),
    (300, 0.003),
    (400, 0.003),
    (500, 0.003),
    (600, 0.003),
    (750, 0.003),
    (1000, 0.038),
];

/// A comparison that may be read after every task and stopped at any time.
///
/// Give it the tasks in an order shuffled before the run, never in the order that they finish.
/// It stands in for the run's first look, its verdict on the whole plan included.
#[derive(Clone, Debug)]
pub struct Sequential {
    planned: usize,
    done: usize,
    done_at_look: usize,
    differences: Vec<Observation>,
    /// The evidence at the latest look, and that look's level.
    latest: Option<(Evidence, f64)>,
    decision: Decision,
}

impl Sequential {
    pub fn new(planned_tasks: usize) -> Self {
        Self {
            planned: planned_tasks,
            done: 0,
            done_at_look: 0,
            differences: Vec::new(),
            latest: None,
            decision: Decision::Undecided,
        }
    }

    /// Takes the next task's B - A. Once finished, nothing changes the outcome.
    pub fn push(&mut self, difference: Observation) -> Decision {
        self.advance(Some(difference))
    }

    /// Passes over a task that will never have a score from both agents.
    pub fn skip(&mut self) -> Decision {
        self.advance(None)
    }

    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether there is a winner or the plan is used up.
    pub fn is_finished(&self) -> bool {
        self.decision != Decision::Undecided || self.done == self.planned
    }

    /// The tasks taken or passed over before it finished.
    pub fn tasks_used(&self) -> usize {
        self.done
    }

    /// The tasks taken or passed over by the latest look.
    pub fn tasks_at_look(&self) -> usize {
        self.done_at_look
    }

    /// The comparison at the latest look, if there has been one. Its interval holds whenever and
    /// why ever the run stops; its p-value means something only beside its own `alpha`.
    pub fn result(&self) -> Option<Paired> {
        self.latest.map(|(evidence, alpha)| evidence.at(alpha))
    }

    fn advance(&mut self, difference: Option<Observation>) -> Decision {
        if self.is_finished() {
            return self.decision;
        }
        self.differences.extend(difference);
        self.done += 1;
        let due = |share: usize| (self.planned * share).div_ceil(1000) == self.done;
        if let Some(&(_, alpha)) = LOOKS.iter().rfind(|(share, _)| due(*share))
            && let Some(evidence) = Evidence::new(&self.differences)
        {
            (self.latest, self.done_at_look) = (Some((evidence, alpha)), self.done);
            if evidence.p_value() < alpha {
                self.decision = if evidence.mean > 0.0 { Decision::B } else { Decision::A };
            }
        }
        self.decision
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::normal_critical;
    use crate::sample::own_clusters;
    use crate::{alpha_for_look, paired};

    /// Carries the density of a driftless random walk from look to look, dropping what crosses.
    #[test]
    fn the_looks_together_spend_no_more_than_a_first_look() {
        const CELLS: u32 = 600;
        let (mut surviving, mut time) = (vec![(0.0, 1.0)], 0.0);
        for (share, alpha) in LOOKS {
            let step = share as f64 - time;
            time += step;
            let limit = normal_critical(alpha) * time.sqrt();
            let width = 2.0 * limit / f64::from(CELLS);
            let scale = width / (std::f64::consts::TAU * step).sqrt();
            let arriving = |to: f64| -> f64 {
                let part =
                    |&(from, mass): &(f64, f64)| mass * (-(to - from).powi(2) / (2.0 * step)).exp();
                scale * surviving.iter().map(part).sum::<f64>()
            };
            let centres = (0..CELLS).map(|cell| (f64::from(cell) + 0.5) * width - limit);
            surviving = centres.map(|to| (to, arriving(to))).collect();
        }
        let spent = 1.0 - surviving.iter().map(|(_, mass)| mass).sum::<f64>();
        assert!((0.044..=alpha_for_look(1)).contains(&spent), "{spent}");
    }

    #[test]
    fn a_clean_sweep_stops_early_and_stays_stopped() {
        let mut test = Sequential::new(300);
        for task in own_clusters((0..300).map(|task| if task < 20 { -1.0 } else { 1.0 })) {
            test.push(task);
        }
        assert_eq!((test.decision(), test.tasks_used()), (Decision::A, 15));
        assert_eq!(test.result().unwrap().decision(), Decision::A);
    }

    #[test]
    fn the_last_look_comes_even_when_tasks_are_missing() {
        let tasks = own_clusters([1.0; 7]);
        let mut test = Sequential::new(8);
        for &task in &tasks {
            assert_eq!(test.push(task), Decision::Undecided);
        }
        assert!(!test.is_finished());
        assert_eq!(test.skip(), Decision::B);
        assert_eq!(test.result(), paired(&tasks, LOOKS[LOOKS.len() - 1].1));
    }

    #[test]
    fn an_empty_plan_is_finished_and_says_nothing() {
        let mut test = Sequential::new(0);
        assert!(test.is_finished());
        assert_eq!((test.skip(), test.result()), (Decision::Undecided, None));
    }
}
