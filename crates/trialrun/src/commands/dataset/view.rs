//! Datasets, for people and as JSON.

use std::collections::HashSet;

use serde::Serialize;
use trialrun_core::{Digest, Timestamp};
use trialrun_engine::dataset::{About, Access, Dataset, DatasetId, Difference, Drift, Member, Use};

use crate::view::results::section;
use crate::view::{count, if_any, table, word};

#[derive(Serialize)]
pub struct Listing<'a> {
    dataset: &'a DatasetId,
    digest: Digest,
    task_count: usize,
    held_out_tasks: usize,
    created: Timestamp,
    imported: bool,
    #[serde(flatten)]
    about: &'a About,
}

pub fn listing(dataset: &Dataset) -> Listing<'_> {
    let manifest = &dataset.manifest;
    Listing {
        dataset: &manifest.id,
        digest: manifest.digest(),
        task_count: manifest.tasks.len(),
        held_out_tasks: manifest.tasks.iter().filter(|it| it.held_out).count(),
        created: dataset.created,
        imported: dataset.imported,
        about: &manifest.about,
    }
}

pub fn in_short(it: &Listing) -> String {
    let held_out = (it.held_out_tasks > 0).then(|| format!(", {} held out", it.held_out_tasks));
    let tasks = count(it.task_count, "task") + &held_out.unwrap_or_default();
    format!("{} ({}): {tasks}", it.dataset, it.digest.short())
}

pub fn list(all: &[Listing]) -> String {
    if all.is_empty() {
        return "There are no datasets yet.".into();
    }
    let row = |it: &Listing| {
        [
            it.dataset.to_string(),
            it.digest.short(),
            it.task_count.to_string(),
            if_any(it.held_out_tasks),
            it.about.license.clone().unwrap_or_default(),
            it.about.description.clone().unwrap_or_default(),
        ]
    };
    table(["dataset", "digest", "tasks", "held out", "licence", "description"], all.iter().map(row))
}

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(flatten)]
    listing: Listing<'a>,
    /// How often any of its held-out tasks was run, and revealed.
    held_out_runs: usize,
    held_out_reveals: usize,
    tasks: Vec<TaskRow<'a>>,
}

#[derive(Serialize)]
struct TaskRow<'a> {
    #[serde(flatten)]
    member: &'a Member,
    origin: Option<&'a String>,
}

pub fn document<'a>(dataset: &'a Dataset, uses: &[Use]) -> Document<'a> {
    let members = &dataset.manifest.tasks;
    let own: HashSet<_> = members.iter().map(|it| it.digest).collect();
    let uses = uses.iter().filter(|it| it.tasks.iter().any(|task| own.contains(&task.digest)));
    let (runs, reveals): (Vec<_>, Vec<_>) = uses.partition(|it| it.access == Access::Run);
    let row = |member: &'a Member| TaskRow { member, origin: dataset.origins.get(&member.name) };
    Document {
        listing: listing(dataset),
        held_out_runs: runs.len(),
        held_out_reveals: reveals.len(),
        tasks: members.iter().map(row).collect(),
    }
}

pub fn text(Document { listing, held_out_runs, held_out_reveals, tasks }: &Document) -> String {
    let about = listing.about;
    let uses = (listing.held_out_tasks > 0).then(|| {
        format!("{}, {}", count(*held_out_runs, "run"), count(*held_out_reveals, "reveal"))
    });
    let facts = [
        ("description", about.description.clone().unwrap_or_default()),
        ("licence", about.license.clone().unwrap_or("not stated".into())),
        ("provenance", about.provenance.clone().unwrap_or_default()),
        ("derived from", about.derived_from.join(", ")),
        ("filter", about.filter.join(" ")),
        (
            if listing.imported { "imported" } else { "created" },
            listing.created.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        ),
        ("held-out uses", uses.unwrap_or_default()),
    ];
    let facts = facts.into_iter().filter(|it| !it.1.is_empty()).map(|it| [it.0.into(), it.1]);
    let row = |TaskRow { member, origin }: &TaskRow| {
        let visibility = if member.held_out { "held out" } else { "" };
        let origin = origin.cloned().unwrap_or_default();
        [
            member.name.clone(),
            member.digest.short(),
            member.judge.short(),
            visibility.into(),
            origin,
        ]
    };
    let tasks = table(["task", "digest", "judge", "visibility", "origin"], tasks.iter().map(row));
    format!(
        "Dataset {}\n\n{}{}",
        in_short(listing),
        table(["", ""], facts),
        section("Tasks", &tasks)
    )
}

pub fn difference(Difference { added, removed, changed, unchanged }: &Difference) -> String {
    let row =
        |what: &str, task: &String, parts: &[&str]| [what.into(), task.clone(), parts.join(", ")];
    let rows = (added.iter().map(|task| row("added", task, &[])))
        .chain(removed.iter().map(|task| row("removed", task, &[])))
        .chain(changed.iter().map(|it| row("changed", &it.task, &it.parts)));
    let [added, removed, changed] = [added.len(), removed.len(), changed.len()];
    let total =
        format!("{added} added, {removed} removed, {changed} changed, {unchanged} the same");
    if added + removed + changed == 0 { total } else { table(["", "", ""], rows) + "\n" + &total }
}

pub fn drifts(dataset: &Dataset, drifts: &[Drift]) -> String {
    let (id, tasks) = (&dataset.manifest.id, count(dataset.manifest.tasks.len(), "task"));
    if drifts.is_empty() {
        let sources = if dataset.imported { "" } else { ", and the same at the source" };
        return format!("{id}: {tasks}, whole in the store{sources}");
    }
    let drifted: HashSet<_> = drifts.iter().map(|it| &it.task).collect();
    let rows = drifts.iter().map(|it| [it.task.clone(), word(&it.kind), it.detail.clone()]);
    format!(
        "{}\n{id}: {} of {tasks} drifted",
        table(["task", "drift", "detail"], rows),
        drifted.len()
    )
}
