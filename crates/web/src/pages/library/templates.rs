//! Templates, and a sample of what each makes.

use std::sync::LazyLock;

use maud::html;
use serde_json::json;
use trialrun_core::Error;
use trialrun_templates::{
    NoPrograms, Order, Template, built_in, builtin, catalogue, draw, entries, load,
};

use crate::http::{Answered, Request, url};
use crate::project;
use crate::routes::{Kind, Route};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

const OWN_FOLDER: &str = "templates";
const MAX_INSTRUCTION_BYTES: usize = 100_000;

pub const ROUTES: &[Route] = &[
    Route {
        kind: Kind::View,
        path: "/templates",
        about: "Those in the project's templates/, then the built-in ones",
        takes: &[&[
            ("q", "string", "Part of a name, a title or an area"),
            ("discipline", "string", "Only its"),
        ]],
        gives: &[
            ("templates", "array", "As `trialrun list templates --json` has them"),
            ("errors", "array", "Why the project's do not load"),
        ],
        answer: list,
    },
    Route::page("/templates/{name}", one),
];

fn own() -> (Vec<Template>, Vec<Error>) {
    let own = project::inside(OWN_FOLDER).map_or(Ok(Vec::new()), |it| load(&[it], "".as_ref()));
    own.map_or_else(|it| (Vec::new(), it), |it| (it, Vec::new()))
}

fn witness(template: &Template) -> &str {
    template.checked_against.as_deref().unwrap_or("a worked example")
}

fn list(_: &Workbench, request: &Request) -> Answered {
    static BUILT_IN: LazyLock<Result<Vec<Template>, Vec<Error>>> = LazyLock::new(catalogue);
    let ((own, errors), text) = (own(), request.text("q").to_lowercase());
    let all = Vec::from_iter(own.iter().chain(BUILT_IN.as_ref().map_err(Clone::clone)?));
    let shown = Vec::from_iter(all.iter().filter(|it| {
        [&it.name, &it.title, &it.area].iter().any(|it| it.to_lowercase().contains(&text))
            && request.get("discipline").is_none_or(|wanted| wanted == it.discipline)
    }));
    let values = || json!({ "templates": Vec::from_iter(shown.iter().map(|it| it.describe())), "errors": errors });
    request.answer(values, || {
        let disciplines = std::collections::BTreeSet::from_iter(all.iter().map(|it| &it.discipline));
        let rows = html! { @for it in &shown { tr {
            td { a.row.name href={ "/templates/" (crate::http::encoded(&it.name)) } { (ui::line(&it.name)) } }
            td.why { (ui::line(&it.title)) }
            td { (ui::line(&it.discipline)) }
            td { (ui::line(&it.area)) }
            td.faint { span.clip { (ui::line(witness(it))) } }
        } } };
        let body = html! {
            h1 { "Templates" }
            (ui::filters(html! {
                (ui::search(request, "Search templates"))
                (ui::select(request, "discipline", Some("Any discipline"), disciplines))
            }))
            (ui::problems(&errors))
            @if shown.is_empty() {
                (ui::empty("No template passes these filters", html! { a.button href="/templates" { "Show them all" } }))
            } @else {
                (ui::table("Templates", &["template", "title", "discipline", "area", "checked against"], rows))
            }
        };
        Ok(Screen::new("Templates", "Templates", body))
    })
}

fn one(_: &Workbench, request: &Request) -> Answered {
    let name = &request.parts[0];
    let own = own().0.into_iter().find(|it| it.name == *name);
    let found = own.map(Ok).or_else(|| entries().find(|it| it.1 == *name).map(built_in));
    let template = &found.ok_or_else(|| Error::new("there is no such template"))??;
    let level = template.levels.iter().position(|it| it.name == request.text("level")).unwrap_or(0);
    let sample = draw(Order { template, seed: 0, level, count: 1 }, &mut NoPrograms);
    let tabs = Vec::from_iter(
        template.levels.iter().map(|it| (&*it.name, request.with("level", &it.name), None)),
    );
    let is_built_in = template.source.starts_with("builtin:");
    let source = if is_built_in { &template.name } else { &template.source };
    let body = html! {
        div.head {
            h1 { (ui::line(&template.title)) }
            span.spacer {}
            @if is_built_in {
                @let tasks = format!("builtin:{}/{}", builtin::SET, template.name);
                a.button.primary href=(url("/launch", [("tasks", &*tasks)])) { "Run its samples" }
            }
        }
        (ui::facts([
            ("discipline", template.discipline.clone()),
            ("method", template.method.clone()),
            ("checked against", witness(template).into()),
            ("digest", template.digest.short()),
        ]))
        p.note { "To make tasks of it: " code { "trialrun generate " (ui::line(source)) " --instances 30 -o tasks" } }
        (ui::tabs(tabs.get(level).map_or("", |it| it.0), &tabs))
        @match &sample {
            Ok(drawn) => { @for it in drawn { (ui::block(&it.instruction(), MAX_INSTRUCTION_BYTES, None)) } }
            Err(error) => (ui::problems(std::slice::from_ref(error))),
        }
    };
    Ok(crate::http::Answer::Screen(Screen::new("Templates", &template.name, body)))
}
