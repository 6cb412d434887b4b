//! What a trial changed, and its artifacts: lines against the image, pictures and previews.

use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;
use trialrun_analysis::{ChangeRow, Page, Story, changes_in};
use trialrun_core::{Blobs, Error, Evidence, Result};
use trialrun_engine::files::{FileDiff, FileDiffs, files_in};
use trialrun_words::harmless;

use super::{head, load, screen};
use crate::http::{Answered, Reply, Request, url};
use crate::ui;
use crate::workbench::Workbench;

const FILES: usize = 20;
const MAX_FILE_BYTES: u64 = 64 << 20;
const OPEN_LINES: usize = 150;
pub const TEXT: &str = "text/plain; charset=utf-8";
const PAGE: &str = "text/html; charset=utf-8";
const KINDS: [(&str, &str); 8] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("svg", "image/svg+xml"),
    ("html", PAGE),
    ("htm", PAGE),
];

#[derive(Clone, Serialize)]
pub struct File {
    #[serde(flatten)]
    pub change: ChangeRow,
    /// Present for an artifact.
    pub service: Option<String>,
}

fn kind(path: &str) -> Option<&'static str> {
    let ending = path.rsplit_once('.')?.1.to_lowercase();
    KINDS.iter().find(|it| it.0 == ending).map(|it| it.1)
}

/// The changes, then the artifacts, with the lines of the changes on that page.
fn page(bench: &Workbench, request: &Request, story: &Story) -> Result<(Page<File>, FileDiffs)> {
    let (engine, trial) =
        (bench.engine()?, story.history.tries.last().cloned().unwrap_or_default());
    let mut all = Vec::from_iter(
        story.changes.clone()?.into_iter().map(|change| File { change, service: None }),
    );
    for (service, archive) in &trial.artifacts {
        let listed =
            changes_in(*archive, &engine.store)?.into_iter().filter(|it| it.kind == "file");
        all.extend(listed.map(|change| File { change, service: Some(service.clone()) }));
    }
    all.retain(|it| it.change.path.contains(request.text("q")));
    let evidence = story.row().evidence;
    all.sort_by_key(|it| {
        (it.service.is_some(), evidence.iter().all(|sign| sign.path != it.change.path))
    });
    let page = Page::of(all, request.offset()?, FILES);
    let changes =
        Vec::from_iter(page.items.iter().filter(|it| it.service.is_none()).map(|it| &it.change));
    let diffs = engine.file_diffs(&story.run, story.slot, &trial, &changes)?;
    Ok((page, diffs))
}

pub fn tab(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let (page, diffs) = page(bench, request, &story)?;
    request.answer(
        || json!({ "files": page, "diffs": diffs }),
        || {
            let body = list(request, &story, &page, &diffs);
            screen(bench, &story, "Files", body)
        },
    )
}

fn list(request: &Request, story: &Story, page: &Page<File>, diffs: &FileDiffs) -> Markup {
    let address = ui::trial_url(story.row().id);
    let lacking = story.history.tries.last().and_then(|it| it.diff.as_ref()?.incomplete.as_ref());
    let is_searched = request.get("q").is_some();
    html! {
        @if page.total > FILES || is_searched { (ui::filters(ui::search(request, "Search paths"))) }
        @if let Some(why) = lacking { div.notice.suspect { p { "Not all is kept: " (ui::line(why)) } } }
        @if let Some(why) = &diffs.no_originals {
            p.note { "Each file is shown whole, with nothing to compare it with: " (ui::line(&why.message)) "." }
        }
        @if page.total == 0 {
            (ui::empty("No files", html! { p { (head::nothing(story, if is_searched { "No path holds that." } else { "The agent changed nothing." })) } }))
        }
        @for (index, it) in page.items.iter().enumerate() {
            (file(story.row().evidence, it, diffs.files.get(index).and_then(Option::as_ref), Some(&address)))
        }
        (ui::pager(request, page, FILES))
    }
}

/// With no address, it is neither linked nor previewed.
pub fn file(
    evidence: &[Evidence],
    File { change, service }: &File,
    diff: Option<&FileDiff>,
    address: Option<&str>,
) -> Markup {
    let (path, name) = (&change.path, ui::line(&change.path));
    let values = [("path", &**path), ("service", service.as_deref().unwrap_or_default())];
    let is_served = change.kind == "file" && change.size.is_some_and(|it| it <= MAX_FILE_BYTES);
    let raw = address.filter(|_| is_served).map(|it| url(&format!("{it}/file"), values));
    let preview = raw.as_ref().zip(kind(path));
    let evidence = evidence.iter().find(|it| it.path == *path);
    let lines: usize = diff.iter().flat_map(|it| &it.hunks).map(Vec::len).sum();
    html! { section.file {
        div.about {
            code.path { (name) }
            @if let Some(service) = service { span.tag { "artifact of " (ui::line(service)) } }
            @if change.kind != "file" { span.tag { (change.kind) } }
            @if let Some(target) = &change.target { code { "→ " (ui::line(target)) } }
            @if let Some(it) = evidence { span.badge.suspect { (ui::line(&it.why)) } }
            @if change.kind == "file" && diff.is_some_and(|it| it.replaces_other) { span.tag { "replaces a binary or large file" } }
            span.spacer {}
            @if let Some(diff) = diff { span.added { "+" (diff.added) } span.removed { "−" (diff.removed) } }
            @if let Some(bytes) = change.size { span.faint { (ui::size(bytes)) } }
            @if let Some(raw) = &raw { a.row href=(raw) aria-label={ "Open " (name) } { "Open" } }
        }
        @match preview {
            Some((raw, PAGE)) => iframe sandbox="" src=(raw) title={ "A preview of " (name) ", without its scripts" } loading="lazy" {},
            Some((raw, _)) => div.picture { img src=(raw) alt=(name) loading="lazy"; },
            None => {}
        }
        @if let Some(diff) = diff.filter(|_| lines > 0) {
            @if preview.is_some() || lines > OPEN_LINES {
                details { summary { (trialrun_words::count(lines, "line")) } (hunks(diff)) }
            } @else { (hunks(diff)) }
        }
    } }
}

fn hunks(diff: &FileDiff) -> Markup {
    let number = |it: Option<usize>| it.map(|it| it.to_string()).unwrap_or_default();
    html! {
        table.diff { @for hunk in &diff.hunks { tbody { @for it in hunk {
            tr.added[it.before.is_none()].removed[it.after.is_none()] {
                td.n { (number(it.before)) }
                td.n { (number(it.after)) }
                td.sign { @if it.before.is_none() { "+" } @else if it.after.is_none() { "−" } }
                td { (harmless(&format!("{:.2000}", it.text))) }
            }
        } } } }
        @if diff.left_out > 0 { p.note { "And " (diff.left_out) " more lines." } }
    }
}

pub fn raw(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let path = request.texts("path").pop().unwrap_or_default();
    let archive = story.history.tries.last().and_then(|trial| match request.get("service") {
        Some(service) => trial.artifacts.get(service).copied(),
        None => trial.diff.as_ref().map(|it| it.blob),
    });
    let store = bench.store()?;
    let read = |archive| {
        let changes = changes_in(archive, &store)?;
        let wanted = Vec::from_iter(changes.iter().filter(|it| it.path == path));
        files_in(&store, archive, &wanted, MAX_FILE_BYTES)
    };
    let found = archive.map(read).transpose()?;
    let bytes = found.and_then(|mut it| it.remove(path)).ok_or_else(|| {
        Error::new("there is no such file in this trial")
            .hint("links, and files over 64 MB, are not served")
    })?;
    let kind = kind(path).or(str::from_utf8(&bytes).is_ok().then_some(TEXT));
    Ok(Reply::untrusted(path.rsplit('/').next().unwrap_or(path), kind, bytes).into())
}

/// Only a blob that the newest verdict names.
pub fn attachment(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let mut attached = story.history.verdicts.last().into_iter().flat_map(|it| &it.attachments);
    let found = attached.find(|it| it.name == request.parts[2]);
    let it = found.ok_or_else(|| Error::new("there is no such attachment"))?;
    let kind = KINDS.iter().map(|it| it.1).find(|kind| *kind == it.media_type);
    Ok(Reply::untrusted(&it.name, kind, bench.store()?.get(it.blob)?).into())
}
