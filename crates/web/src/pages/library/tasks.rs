//! Tasks: a list, one task's contract, and a new one.

use maud::{Markup, html};
use serde_json::{Value, json};
use trialrun_analysis::Page;
use trialrun_core::{Error, Result, Task};
use trialrun_engine::dataset::{peek_tasks, stand_in};
use trialrun_engine::{Draft, HELD_OUT};
use trialrun_formats::named_folders;
use trialrun_store::Store;
use trialrun_words::count;
use trialrun_words::task::facts;

use crate::http::{Answer, Answered, Request, url};
use crate::project;
use crate::routes::{Kind, NEXT_PAGE, OFFSET, Route};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

const ROWS: usize = 100;
/// Of a folder with more tasks only those on the page are read, so only their errors are told.
const MAX_READ_WHOLE: usize = 2 * ROWS;
const MAX_INSTRUCTION_BYTES: usize = 100_000;

pub const ROUTES: &[Route] = &[
    Route {
        kind: Kind::View,
        path: "/tasks",
        about: "The tasks of one source, and the sources that there are",
        takes: &[&[
            ("source", "string", "builtin:SET, a dataset, or a path inside the project"),
            ("q", "string", "Part of a task's name"),
            OFFSET,
        ]],
        gives: &[
            ("sources", "array", "Those of the project, the store and the catalogue"),
            ("tasks", "page", "Of that source, or else of the first"),
            ("errors", "array", "Why it does not load"),
        ],
        answer: list,
    },
    Route {
        kind: Kind::View,
        path: "/tasks/contract",
        about: "What one task asks and allows",
        takes: &[&[
            ("source", "string", "Its own, as the list gives it"),
            ("name", "string", "If the source has several"),
        ]],
        gives: &[(
            "task",
            "object",
            "As `trialrun show --json` has it; a stand-in if it is held out",
        )],
        answer: one,
    },
    Route::page("/tasks/new", form),
    Route {
        kind: Kind::Action,
        path: "/tasks",
        about: "Write a task to tasks/NAME, starting from that of `trialrun init task`",
        takes: &[&[
            ("name", "string", "Its folder's"),
            ("path", "strings", "Files to add or replace; an empty `text` leaves one out"),
            ("text", "strings", "One for each path"),
        ]],
        gives: &[("written", "strings", "The files"), NEXT_PAGE],
        answer: create,
    },
];

fn shown(task: &Task, held_out: bool) -> Task {
    if held_out { Task { instruction: HELD_OUT.into(), ..stand_in(task) } } else { task.clone() }
}

fn label(task: &Task, key: &str) -> String {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
    match task.metadata.get(key) {
        Some(Value::Array(items)) => Vec::from_iter(items.iter().map(text)).join(", "),
        other => other.map(text).unwrap_or_default(),
    }
}

struct Listed {
    page: Page<Task>,
    /// Whatever is searched for.
    count: usize,
    errors: Vec<Error>,
}

fn listed(source: &str, request: &Request, store: &Store) -> Result<Listed> {
    let (text, offset) = (request.text("q").to_lowercase(), request.offset()?);
    let is_wanted = |name: &str| name.to_lowercase().contains(&text);
    let read = |sources: &[String]| match peek_tasks(sources, Some(store)) {
        Ok(loaded) => (loaded.tasks, Vec::new()),
        Err(errors) => (Vec::new(), errors),
    };
    if let Some(all) = named_folders(source).filter(|it| it.len() > MAX_READ_WHOLE) {
        let page = Page::of(all.iter().filter(|it| is_wanted(&it.0)), offset, ROWS);
        let (items, errors) = read(&Vec::from_iter(page.items.iter().map(|it| it.1.clone())));
        let page = Page { items, total: page.total, offset: page.offset };
        return Ok(Listed { page, count: all.len(), errors });
    }
    let (all, errors) = read(&[source.into()]);
    let count = all.len();
    let page = Page::of(all.into_iter().filter(|it| is_wanted(&it.name)), offset, ROWS);
    Ok(Listed { page, count, errors })
}

fn list(bench: &Workbench, request: &Request) -> Answered {
    let store = bench.store()?;
    let sources = project::task_sources(&store)?;
    let source = project::task_source(request.get("source").unwrap_or(&sources[0].source))?;
    let Listed { page, count: all, errors } = listed(&source, request, &store)?;
    let page = page.map(|it| shown(&it, it.is_held_out()));
    request.answer(|| json!({ "sources": sources, "tasks": page, "errors": errors }), || {
        let rows = html! { @for task in &page.items { tr {
            td {
                a.row.name href=(url("/tasks/contract", [("source", &*task.source), ("name", &task.name)])) { (ui::line(&task.name)) }
                @if task.is_held_out() { " " span.tag { "held out" } }
            }
            td.why { @if !task.is_held_out() {
                (ui::line(task.instruction.lines().find(|it| !it.trim().is_empty()).unwrap_or_default()))
            } }
            td { (ui::line(&label(task, "difficulty"))) }
            td.faint { span.clip { (ui::line(&label(task, "tags"))) } }
            td { (ui::line(&task.environment.image.from)) }
            td { (ui::line(&task.agent_network().to_string())) }
        } } };
        let body = html! {
            div.head {
                h1 { "Tasks" }
                span.spacer {}
                a.button href=(url("/launch", [("tasks", &*source)])) { "Run these" }
                a.button.primary href="/tasks/new" data-key="n" { "New task " kbd { "n" } }
            }
            nav.chips aria-label="Sources" { @for it in &sources {
                a href=(url("/tasks", [("source", &*it.source)])) title=(it.kind) aria-current=[(it.source == source).then_some("page")] {
                    (ui::line(&it.source)) @if let Some(tasks) = it.tasks { span.count { (tasks) } }
                }
            } }
            (ui::filters(html! { (ui::search(request, "Search these tasks")) (ui::carried(request, &["source"])) }))
            (ui::problems(&errors))
            @if !page.items.is_empty() {
                (ui::table("Tasks", &["task", "instruction", "difficulty", "tags", "image", "network"], rows))
            } @else if errors.is_empty() {
                (ui::empty("No task here has that name", html! { p { (ui::line(&source)) " has " (count(all, "task")) "." } }))
            }
            (ui::pager(request, &page, ROWS))
        };
        Ok(Screen::new("Tasks", "Tasks", body))
    })
}

fn one(bench: &Workbench, request: &Request) -> Answered {
    let source = project::task_source(request.needed("source")?)?;
    let loaded = peek_tasks(std::slice::from_ref(&source), Some(&bench.store()?))?;
    let task =
        loaded.tasks.iter().find(|it| request.get("name").is_none_or(|name| name == it.name));
    let task = task.ok_or_else(|| Error::new(format!("`{source}` has no such task")))?;
    request.answer(|| json!({ "task": shown(task, task.is_held_out()) }), || {
        let only = if loaded.tasks.len() > 1 { &task.name } else { "" };
        let body = html! {
            div.head {
                h1 { (ui::line(&task.name)) }
                span.spacer {}
                a.button.primary href=(url("/launch", [("tasks", &*source), ("include", only)])) { "Run it" }
            }
            @if !task.is_held_out() { (ui::problems(&loaded.warnings)) }
            (contract(task, task.is_held_out()))
            p.note { "Whether it is fit to measure with: " code { "trialrun check " (ui::line(&source)) } }
        };
        Ok(Screen::new("Tasks", &task.name, body))
    })
}

pub fn contract(task: &Task, held_out: bool) -> Markup {
    let shown = shown(task, held_out);
    let labels = shown.metadata.keys().map(|key| (&**key, label(&shown, key)));
    html! {
        @if shown.phases.list.is_empty() { (ui::block(&shown.instruction, MAX_INSTRUCTION_BYTES, None)) }
        @for phase in &shown.phases.list {
            p.label { "Phase " (ui::line(&phase.name)) }
            (ui::block(&phase.instruction, MAX_INSTRUCTION_BYTES, None))
        }
        (ui::facts(facts(task, &shown).into_iter().chain(labels)))
    }
}

fn form(_: &Workbench, request: &Request) -> Answered {
    let draft = Draft::task()?;
    let mut files = Vec::from_iter(draft.texts());
    files.sort_by_key(|it| (it.0 != "instruction.md", it.0 == "task.toml"));
    let controls = html! {
        div.fields { (ui::field(request, "Name", "name", "longest-line")) }
        div.editors { @for (path, text) in files { div {
            input type="hidden" name="path" value=(path);
            (ui::area(path, "text", text, (text.lines().count() + 1).clamp(6, 20)))
        } } }
        details { summary { "Another file" }
            div.fields { (ui::field(request, "Path", "path", "environment/data.csv")) }
            (ui::area("Text", "text", "", 6))
        }
        button.primary #create { "Create the task" }
    };
    let body = html! {
        h1 { "New task" }
        p.subtitle { "This one works as it is; make it yours. It is written to " code { "tasks/NAME" } " as ordinary files. Empty a file to leave it out." }
        (ui::action("/tasks", controls))
    };
    Ok(Answer::Screen(Screen::new("Tasks", "New task", body)))
}

/// Each path with its text. A form's spare pair, if left empty, is passed over.
pub fn files<'a>(request: &'a Request, names: [&str; 2]) -> Result<Vec<(&'a str, &'a str)>, Error> {
    let [paths, texts] = names.map(|it| request.texts(it));
    if paths.len() != texts.len() {
        return Err(Error::new(format!("each `{}` needs one `{}`", names[0], names[1])));
    }
    let pairs = paths.into_iter().map(str::trim).zip(texts);
    Ok(pairs.filter(|it| !(it.0.is_empty() && it.1.trim().is_empty())).collect())
}

fn create(_: &Workbench, request: &Request) -> Answered {
    let (folder, mut draft) =
        (project::new_folder("tasks", request.needed("name")?)?, Draft::task()?);
    for (path, text) in files(request, ["path", "text"])? {
        if text.trim().is_empty() { draft.remove(path) } else { draft.put(path, text)? }
    }
    draft.try_as_task()?;
    let written = draft.write(&folder)?;
    request.done(
        url("/tasks/contract", [("source", &*folder.to_string_lossy())]),
        json!({ "written": written }),
    )
}
