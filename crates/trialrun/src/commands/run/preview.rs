//! What `--dry-run` prints.

use trialrun_engine::rerun::{Detectable, ExpectedCost, Preview};

use crate::view::{self, count, results};

pub fn text(preview: &Preview) -> String {
    let Preview { tasks, held_out, attempts, trials, reused, agents, .. } = preview;
    let shape = results::shape(tasks.len(), agents.len(), *attempts, *trials);
    let mut text = format!("{shape} = {}", count(*trials, "trial"));
    if *reused > 0 {
        text += &format!(", {reused} of them from the baseline");
    }
    text += &format!("\ntasks: {}", view::some_of(tasks));
    if *held_out > 0 {
        text += &format!(" ({held_out} held out)");
    }
    let header = ["agent", "model", "to run", "tokens", "cost", "going by"];
    text += &format!("\n\n{}\n", view::table(header, agents.iter().map(row)));
    text += &match (preview.cost_usd, preview.budget_usd) {
        (None, _) => "The cost is unknown; `--pilot N` measures it on N tasks.".into(),
        (Some(0.0), _) => "No cost is expected.".into(),
        (Some(cost), Some(budget)) if cost > budget => format!(
            "The expected cost is {}, so the budget of {} would stop the run early.",
            dollars(Some(cost)),
            dollars(Some(budget)),
        ),
        (cost, _) => format!("The expected cost is {}.", dollars(cost)),
    };
    text += &format!("\n{}\n", reach(&preview.detectable));
    match preview.blockers.len() {
        0 => text + "Nothing blocks this run.",
        number => text + &format!("This run is blocked by {}.", count(number, "problem")),
    }
}

fn row(agent: &ExpectedCost) -> [String; 6] {
    let is_free = agent.cost_usd == Some(0.0) && agent.tokens == Some(0);
    let unless_free = |text: String| if is_free { String::new() } else { text };
    let whose = if agent.from_other_agents { " of other agents" } else { "" };
    [
        agent.agent.clone(),
        agent.model.clone().unwrap_or_default(),
        agent.trials.to_string(),
        unless_free(agent.tokens.map_or("unknown".into(), |it| it.to_string())),
        unless_free(dollars(agent.cost_usd)),
        unless_free(count(agent.from_trials, "earlier trial") + whose),
    ]
}

fn dollars(cost_usd: Option<f64>) -> String {
    cost_usd.map_or("unknown".into(), results::dollars)
}

fn reach(detectable: &Detectable) -> String {
    let tasks = count(detectable.independent_tasks, "independent task");
    let Some(difference) = detectable.difference else {
        return format!("With {tasks}, no difference between two agents can be shown; it takes 6.");
    };
    let basis = match detectable.measured_on {
        0 => "if the agents disagree on a quarter of their attempts".into(),
        number => format!("going by earlier trials of {number} of them"),
    };
    format!("With {tasks}, the smallest difference likely to show is {difference:.2}, {basis}.")
}
