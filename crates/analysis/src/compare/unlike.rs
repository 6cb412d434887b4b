//! Which tasks two sides share, and why some pairs may not be compared.

use std::collections::HashMap;

use trialrun_core::{Basis, Error, LockedTask, Result};
use trialrun_store::Store;

use super::CompareOptions;
use crate::changed_parts;
use crate::pool::{Attempt, Pool};

/// A difference that may itself be what is under test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allowance {
    Image,
    /// A trial's budget of tokens, cost or calls, and whether it is sealed or has folders mounted.
    Limits,
}

/// The numbers of the tasks to compare on, and notes on the rest.
pub fn shared_tasks(
    store: &Store,
    pools: &[Pool; 2],
    options: &CompareOptions,
) -> Result<(Vec<usize>, Vec<String>)> {
    let mut notes = check_settings(pools, options)?;
    let (mut shared, mut unlike, mut alone) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    let mut images = 0;
    for (number, (a, b)) in pools[0].tasks.iter().zip(&pools[1].tasks).enumerate() {
        let all = || a.iter().chain(b).copied();
        match (a.first(), b.first()) {
            (None, None) => {}
            (Some(only), None) => alone[0].push(only.task()),
            (None, Some(only)) => alone[1].push(only.task()),
            (Some(first), Some(_)) => {
                let other_image = varies(all().filter_map(|it| it.task().image))
                    || varies(
                        all().map(|it| &it.task().sidecar_images).filter(|it| !it.contains(&None)),
                    );
                let allowed = options.allow.contains(&Allowance::Image);
                images += usize::from(other_image && allowed);
                match grading(all).or((other_image && !allowed).then_some(IMAGE)) {
                    Some(why) => unlike.push((first.task(), Why::Known(why))),
                    None => shared.push(number),
                }
            }
        }
    }
    let names: HashMap<_, _> = alone[1].iter().map(|it| (&it.name, *it)).collect();
    let edited: Vec<_> =
        alone[0].iter().filter_map(|it| Some((*it, Why::Edited(names.get(&it.name)?)))).collect();
    let alone = alone.map(|it| it.len().saturating_sub(edited.len()));
    unlike.extend(edited);
    if let Some((task, why)) = unlike.first() {
        let (why, hint) = why.explain(task, store)?;
        let (name, more) = (&task.name, unlike.len() - 1);
        let more =
            if more > 0 { format!(" (and {more} more tasks are unlike)") } else { String::new() };
        if !options.skip_unlike || shared.is_empty() {
            let skip =
                if shared.is_empty() { "" } else { ", or leave such tasks out with --skip-unlike" };
            return Err(Error::new(format!("task `{name}` is unlike in these runs: {why}{more}"))
                .hint(format!("{hint}{skip}")));
        }
        notes.push(format!("Left out `{name}`: {why}{more}."));
    }
    let sources = pools.iter().flat_map(|it| &it.sources);
    let has_reviews = sources.flat_map(|it| &it.run().tasks).any(|it| it.review_only);
    notes.extend(has_reviews.then(|| "Review-only tasks are left out.".to_owned()));
    if shared.is_empty() && has_reviews {
        return Err(Error::new("the two sides share no task that is not review-only")
            .hint("`trialrun show RUN` has the reviews, which decide no comparison"));
    }
    if shared.is_empty() {
        return Err(Error::new("the two sides have no task in common")
            .hint("run both agents on the same tasks"));
    }
    for (side, count) in ["A", "B"].iter().zip(alone).filter(|it| it.1 > 0) {
        notes.push(format!("Tasks left out because only {side} has them: {count}."));
    }
    notes.extend((images > 0).then(|| format!("Tasks whose image differs, as allowed: {images}.")));
    Ok((shared, notes))
}

/// The reason, and what to do about it.
type Reason = (&'static str, &'static str);

const IMAGE: Reason =
    ("its image differs", "run both on one image, accept that with --allow image");

enum Why<'a> {
    Known(Reason),
    /// The other side has this under the same name.
    Edited(&'a LockedTask),
}

impl Why<'_> {
    fn explain(&self, task: &LockedTask, store: &Store) -> Result<(String, &'static str)> {
        let (a, b) = match self {
            Self::Known((why, hint)) => return Ok((why.to_string(), hint)),
            Self::Edited(other) => (task.load(store)?, other.load(store)?),
        };
        let parts = changed_parts(&a, &b).join(" and ");
        // An archive leaves a held-out task out, and then only its digest tells.
        let parts = if parts.is_empty() { "content" } else { &parts };
        Ok((
            format!("the task itself changed, in its {parts}"),
            "run both agents on one version of it",
        ))
    }
}

fn grading<'a, I: Iterator<Item = Attempt<'a>>>(all: impl Fn() -> I) -> Option<Reason> {
    let graded = || all().filter(|it| it.basis().is_some());
    // A verdict that could not be regraded still names its older judge.
    let judge = |it: Attempt| it.brief.judge.unwrap_or(it.task().judge);
    let by_model = graded().any(|it| it.basis() == Some(Basis::ModelGraded));
    if varies(graded().map(judge)) || varies(graded().filter_map(|it| it.task().judge_image)) {
        Some((
            "its judge differs",
            "`trialrun regrade RUN` grades each with the judge as it now stands",
        ))
    } else if by_model && varies(graded().map(|it| &it.run.settings.judge_model)) {
        Some((
            "the basis of its verdicts differs, as they are not all by one model",
            "regrade both with the same --judge-model",
        ))
    } else {
        None
    }
}

fn check_settings(pools: &[Pool; 2], options: &CompareOptions) -> Result<Vec<String>> {
    let (first, mut notes) = (pools[0].sources[0], Vec::new());
    for other in pools.iter().flat_map(|it| &it.sources) {
        let runs = format!("runs `{}` and `{}`", first.run().id, other.run().id);
        let [one, two] = [first, *other]
            .map(|it| it.run().settings.score_range.map_or([0.0, 1.0], |it| [it.0, it.1]));
        if one != two && options.metric.is_none() {
            let ranges = format!("{}..{} and {}..{}", one[0], one[1], two[0], two[1]);
            return Err(Error::new(format!("{runs} have different score ranges: {ranges}"))
                .hint("give both one range with `trialrun regrade RUN --score-range LOW..HIGH`"));
        }
        for ((flag, one), (_, two)) in first.limits().into_iter().zip(other.limits()) {
            let [one, two] = [one, two].map(|it| it.unwrap_or("none".into()));
            let message = format!("{runs} have different limits: {flag} is {one} and {two}");
            match options.allow.contains(&Allowance::Limits) {
                _ if one == two => {}
                true => notes.push(format!("As allowed, {message}.")),
                false => {
                    return Err(Error::new(message)
                        .hint("if that is what you are testing, give --allow limits"));
                }
            }
        }
    }
    Ok(notes)
}

fn varies<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|it| it != first))
}
