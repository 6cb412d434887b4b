//! `[[steps]]` and `[trialrun.phases]`: a task of several phases, or of several attempts.

use std::collections::HashSet;

use trialrun_core::{
    Course, Digest, Hurdle, Judge, Method, Metrics, Phase, Phases, Result, Scoring, Solution, Task,
    Total,
};

use crate::document::Value;
use crate::environment::{Place, health};
use crate::judge::{Layers, scoring};
use crate::pack::{Contents, Part};
use crate::task::Reader;
use crate::{collect, keys, network};

const MAX_STEPS: usize = 1000;
const MAX_ATTEMPTS: u32 = 1000;

/// The name of the one phase of a task that has attempts but no steps.
pub const ONLY_PHASE: &str = "task";

struct Step {
    phase: Phase,
    hurdle: Hurdle,
    solution: Option<Solution>,
}

impl Reader<'_> {
    /// `task` has all but its instruction, judge and solution.
    pub fn with_steps(&self, task: Task, place: &Place) -> Option<Task> {
        let list = self.root.get("steps");
        let tables = list.tables();
        if tables.len() > MAX_STEPS {
            let message =
                format!("there are {} steps, over the limit of {MAX_STEPS}", tables.len());
            list.error(message, "split the task");
            return None;
        }
        let mut taken = HashSet::new();
        let steps: Vec<_> = (tables.iter())
            .map(|table| self.step(step_name(table, &mut taken)?, table, &task, place))
            .collect();
        let has_points = tables.iter().any(|it| it.get("trialrun").get("points").exists());
        let total = if has_points { Total::Points } else { Total::Mean };
        let (course, phases) = self.rules(total, !has_points);
        let steps: Vec<_> = steps.into_iter().collect::<Option<_>>()?;
        let unsolved = steps.iter().find(|it| it.solution.is_none());
        if let Some(step) = unsolved.filter(|_| steps.iter().any(|it| it.solution.is_some())) {
            let path = format!("steps/{}/solution/solve.sh", step.phase.name);
            self.report
                .warn(self.folder.missing(&path, "add it, or `oracle` cannot run this task"));
        }
        self.assemble(task, steps, course, phases)
    }

    /// The task as one phase, if it asks for anything that only phases have.
    pub fn with_attempts(&self, task: Task) -> Option<Task> {
        let ours = self.root.get("trialrun");
        let attempts = attempts(&ours).unwrap_or(1);
        if attempts == 1 && !ours.get("phases").asks_for_something() {
            return Some(task);
        }
        let (course, phases) = self.rules(Total::Final, false);
        let phase = Phase {
            name: ONLY_PHASE.into(),
            instruction: task.instruction.clone(),
            attempts,
            timeout_sec: task.agent_timeout_sec,
            ..Phase::default()
        };
        let judge = task.judge.clone();
        let hurdle = Hurdle { judge, points: 1.0, least: Metrics::new(), required: false };
        let step = Step { phase, hurdle, solution: task.solution.clone() };
        self.assemble(task, vec![step], course, phases)
    }

    fn assemble(
        &self,
        task: Task,
        steps: Vec<Step>,
        mut course: Course,
        mut phases: Phases,
    ) -> Option<Task> {
        let solutions: Option<Vec<_>> = steps.iter().map(|it| it.solution.clone()).collect();
        let mut solutions = solutions.into_iter().flatten();
        (phases.list, course.hurdles) = steps.into_iter().map(|it| (it.phase, it.hurdle)).unzip();
        let scoring = self.total_scoring(&course);
        Some(Task {
            instruction: phases.list.first()?.instruction.clone(),
            agent_timeout_sec: self.root.get("trialrun").get("phases").get("timeout_sec").seconds(),
            judge: Judge { scoring, course: Some(course), ..Judge::new(Method::Script) },
            solution: solutions.next(),
            later_solutions: solutions.collect(),
            phases,
            ..task
        })
    }

    /// How the total's metrics become a score.
    fn total_scoring(&self, course: &Course) -> Scoring {
        if course.total == Total::Points {
            return Scoring::default();
        }
        let declared = scoring(&self.root.get("trialrun"), &Method::Script);
        let mut own = course.hurdles.iter().map(|it| &it.judge.scoring);
        let Some(first) = own.next().filter(|_| declared == Scoring::default()) else {
            return declared;
        };
        if own.any(|it| it != first) {
            self.root.get("steps").error(
                "the steps' `primary` and `metrics` differ, so their metrics make no one score",
                "give the steps `points`, or declare `primary` and `metrics` under [trialrun]",
            );
        }
        first.clone()
    }

    /// `[trialrun.phases]`, with what holds where it is silent.
    fn rules(&self, usual: Total, is_usually_fresh: bool) -> (Course, Phases) {
        let table = self.root.get("trialrun").get("phases");
        table.allow_only(keys::PHASES);
        let totals = [("mean", Total::Mean), ("final", Total::Final), ("points", Total::Points)];
        let harbors = self.root.get("multi_step_reward_strategy").choice(&totals[..2]);
        let (penalty, floor) = (table.get("penalty"), table.get("floor"));
        let of_points = [&penalty, &floor].into_iter().find(|it| it.asks_for_something());
        let total = table.get("total").choice(&totals).unwrap_or(match (usual, of_points) {
            (Total::Points, _) | (_, Some(_)) => Total::Points,
            (Total::Mean, _) => harbors.unwrap_or(usual),
            (Total::Final, _) => usual,
        });
        if let Some(value) = of_points.filter(|_| total != Total::Points) {
            let message = format!("`{}` applies only to a total of points", value.name);
            value.error(message, "remove it, or set total = \"points\"");
        }
        let notebook = table.get("notebook");
        let course = Course {
            hurdles: Vec::new(),
            total,
            penalty: amount(&penalty).unwrap_or(0.0),
            floor: amount(&floor).unwrap_or(0.0),
            retest: table.get("retest").boolean().unwrap_or(false),
            notebook: notebook.string().and_then(|path| {
                let path = path.trim_end_matches('/');
                let is_sound = path.starts_with('/') && !path.split('/').any(|it| it == "..");
                let expected = "the absolute path of a folder, without `..`";
                notebook.expect(is_sound.then(|| path.into()), expected, "\"/notebook\"")
            }),
        };
        let fresh = table.get("conversation").choice(&[("continue", false), ("fresh", true)]);
        let strict = table.get("strict").boolean().unwrap_or(false);
        (course, Phases { list: Vec::new(), fresh: fresh.unwrap_or(is_usually_fresh), strict })
    }

    fn step(&self, name: &str, table: &Value, task: &Task, place: &Place) -> Option<Step> {
        keys::check_step(table);
        let folder = self.folder.in_step(name);
        let harborignore = self.harborignore.clone();
        let own = Reader { folder: &folder, root: table.clone(), harborignore, ..*self };
        let layers = Layers { task: self, step: Some(&own) };
        let (agent, ours) = (table.get("agent"), table.get("trialrun"));
        let (instruction, files) = (own.instruction(), own.workdir());
        let (instruction, files) = (self.report.ok(instruction), self.report.ok(files));
        let network = network::declared(&agent);
        let phase = Phase {
            name: name.into(),
            instruction: instruction.clone().unwrap_or_default(),
            attempts: attempts(&ours).or(attempts(&self.root.get("trialrun"))).unwrap_or(1),
            timeout_sec: agent.get("timeout_sec").seconds().or(task.agent_timeout_sec),
            user: agent.get("user").user(),
            network: network.filter(|it| !place.is_sealed && it != task.agent_network()),
            files: files.flatten(),
            ready: health(&table.get("healthcheck")),
            collect: collect::collect(table, &place.environment, layers.is_separate()),
        };
        let least = least(&table.get("min_reward"));
        let required = ours.get("required").boolean().unwrap_or(!least.is_empty());
        let points = amount(&ours.get("points")).unwrap_or(1.0);
        let solver = if own.has(&folder.home(Part::Solution)) { &own } else { self };
        let solution = self.report.ok(solver.solution(&self.root));
        let hurdle = Hurdle { judge: layers.judge(place)?, points, least, required };
        instruction.and(Some(Step { phase, hurdle, solution: solution? }))
    }

    fn workdir(&self) -> Result<Option<Digest>> {
        let files = Contents::of(self.folder, Part::Environment, &[], self.report)?;
        (!files.is_empty()).then(|| files.pack(self.blobs)).transpose()
    }
}

fn step_name<'a>(table: &Value<'a>, taken: &mut HashSet<String>) -> Option<&'a str> {
    let value = table.required("name");
    let name = Some(value.string()?).filter(|it| is_step_name(it));
    let name = value.expect(name, "the name of one folder in steps/", "\"first-draft\"")?;
    if !taken.insert(name.to_lowercase()) {
        value.error(format!("two steps are named `{name}`"), "rename one, by more than its case");
    }
    Some(name)
}

pub fn is_step_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && !name.ends_with(['.', ' '])
        && !name.contains(|it: char| it.is_control() || r#"/\<>:"|?*"#.contains(it))
}

fn attempts(ours: &Value) -> Option<u32> {
    let value = ours.get("attempts");
    let count = Some(value.count()?).filter(|it| *it <= MAX_ATTEMPTS);
    value.expect(count, &format!("at most {MAX_ATTEMPTS}"), "3")
}

/// Bounded, so that sums of them are finite.
fn amount(value: &Value) -> Option<f64> {
    value.number("a number of points from 0 to 1e9", "10", |it| (0.0..=1e9).contains(&it))
}

fn least(value: &Value) -> Metrics {
    let limits = if value.is_table() { value.entries() } else { vec![("reward", value.clone())] };
    limits.into_iter().filter_map(|(name, it)| Some((name.into(), it.finite()?))).collect()
}
