//! The `metric` blocks.

use trialrun_core::{Direction, Metric, Range, Result, Scoring};

use super::acl::Node;

const KEYS: &str = "role min max type direction normalization gate public_report measurement \
    gate_failure_score_basis_points solution_failure_value";
const MEASUREMENT: &str = "warmup_repeats measured_repeats estimator outlier_policy tolerance";

pub fn scoring(root: &Node) -> Result<Scoring> {
    let mut scoring = Scoring::default();
    for block in root.all("metric") {
        let name = block.only(KEYS)?.label.clone().ok_or_else(|| block.is_not("labelled"))?;
        let role = block.need("role")?.one_of("primary gate tie_break diagnostic")?;
        if role == "primary" && scoring.primary.replace(name.clone()).is_some() {
            return Err(block.error("a second metric is primary").hint("give it another role"));
        }
        scoring.metrics.insert(name, metric(block, role)?);
    }
    let none = || root.error("no metric is primary").hint("give one role = \"primary\"");
    scoring.primary.as_ref().ok_or_else(none)?;
    Ok(scoring)
}

fn metric(block: &Node, role: &str) -> Result<Metric> {
    block.choice("normalization", "linear_range_v1")?;
    block.get("measurement").map(|it| it.only(MEASUREMENT)).transpose()?;
    if let Some(points) = block.get("gate_failure_score_basis_points")
        && points.number()? != 0.0
    {
        return Err(points.error("a missed gate can only score 0").hint("set this to 0"));
    }
    let range = Range::new(block.need("min")?.number()?, block.need("max")?.number()?)
        .map_err(|error| block.error(error.message).hint("`min` must be below `max`"))?;
    let (declared, best) = match block.choice("direction", "maximize minimize")? {
        "maximize" => (Direction::Maximize, range.1),
        _ => (Direction::Minimize, range.0),
    };
    let (direction, gate) = match block.get("gate") {
        None => (declared, (role == "gate").then_some(best)),
        Some(written) => {
            let (direction, value) = gate(written, range)?;
            if role == "primary" && direction != declared {
                return Err(written.error("this gate runs against the metric's direction"));
            }
            (direction, Some(value))
        }
    };
    Ok(Metric { range: Some(range), direction, gate })
}

fn gate(written: &Node, Range(low, high): Range) -> Result<(Direction, f64)> {
    let text = written.text()?.to_lowercase();
    let parts = text.split_once(':').and_then(|it| Some((it.0.trim(), it.1.trim().parse().ok()?)));
    match parts.filter(|it| (low..=high).contains(&it.1)) {
        Some(("eq", value)) if value == high => Ok((Direction::Maximize, value)),
        Some(("eq", value)) if value == low => Ok((Direction::Minimize, value)),
        Some(("ge" | "gte", value)) => Ok((Direction::Maximize, value)),
        Some(("le" | "lte", value)) => Ok((Direction::Minimize, value)),
        _ => Err(written.error(format!("the gate \"{text}\" is not supported")).hint(format!(
            "write \"eq:{low}\", \"eq:{high}\", or \"gte:N\" or \"lte:N\" with N between the two"
        ))),
    }
}
