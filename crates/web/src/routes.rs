//! Every address, with what it takes and gives.

use maud::html;
use trialrun_core::Error;

use crate::http::{Answer, Answered, Failure, Reply, Request};
use crate::pages::library::{agents, datasets, tasks, templates};
use crate::pages::{compare, launch, leaderboard, review, run, runs, trial, trials};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

pub const EVENTS: &str = "/events";

/// A name, a type and a description. The type is JSON Schema's, with `?` if it may be null, or
/// `page`, `strings`, or choices with `|` between.
pub type Field = (&'static str, &'static str, &'static str);

pub const OFFSET: Field = ("offset", "integer", "How many to skip");
pub const NEXT_PAGE: Field = ("page", "string", "The page that shows the result");

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A page, and JSON under `/api`.
    View,
    /// Its values are another route's.
    Page,
    /// The same bytes under `/api` or not.
    File,
    /// A POST.
    Action,
}

pub struct Route {
    pub kind: Kind,
    pub path: &'static str,
    pub about: &'static str,
    pub takes: &'static [&'static [Field]],
    pub gives: &'static [Field],
    pub answer: fn(&Workbench, &Request) -> Answered,
}

impl Route {
    pub const fn page(path: &'static str, answer: fn(&Workbench, &Request) -> Answered) -> Self {
        Self { kind: Kind::Page, path, about: "", takes: &[], gives: &[], answer }
    }

    pub fn takes(&self) -> impl Iterator<Item = &'static Field> {
        self.takes.iter().copied().flatten()
    }
}

const OWN: &[Route] = &[
    Route::page("/assets/{name}", ui::asset),
    Route {
        kind: Kind::File,
        about: "This description",
        ..Route::page(
            "/openapi.json",
            |_, _| Ok(Reply::json(&crate::openapi::description()).into()),
        )
    },
];

pub fn all() -> impl Iterator<Item = &'static Route> {
    let results = [runs::ROUTES, run::ROUTES, trials::ROUTES, trial::ROUTES, leaderboard::ROUTES];
    let work = [crate::pages::traces::ROUTES, compare::ROUTES, launch::ROUTES, review::ROUTES];
    let library = [tasks::ROUTES, agents::ROUTES, datasets::ROUTES, templates::ROUTES];
    results.into_iter().chain(work).chain(library).flatten().chain(OWN)
}

pub fn answer(bench: &Workbench, mut request: Request) -> Reply {
    // Read first, so that a page is never older than the state that it names.
    let state = (!request.is_api && !request.path.starts_with("/assets/")).then(|| bench.state());
    let state = state.and_then(Result::ok).unwrap_or_default();
    match find(&mut request).and_then(|route| (route.answer)(bench, &request)) {
        Ok(Answer::Reply(reply)) => reply,
        Ok(Answer::Screen(screen)) => Reply::html(screen.page(&state)),
        Err(failure) if request.is_api => failure.bare(true),
        Err(failure) if request.is_in_page => Reply::html(ui::problems(&failure.errors)),
        Err(Failure { status, errors }) => {
            let title = if status == 404 { "Not found" } else { "That did not work" };
            let body = html! { h1 { (title) } (ui::problems(&errors)) };
            Reply { status, ..Reply::html(Screen::new("", title, body).page(&state)) }
        }
    }
}

fn find(request: &mut Request) -> Result<&'static Route, Failure> {
    if !request.is_post && request.method != hyper::Method::GET {
        return Err(Failure::new(405, Error::new("only GET and POST are answered")));
    }
    let (is_post, is_api) = (request.is_post, request.is_api);
    let route = all()
        .filter(|it| (it.kind == Kind::Action) == is_post && !(is_api && it.kind == Kind::Page))
        .find(|it| request.fits(it.path));
    let route = route.ok_or_else(|| {
        Error::new("there is no such address").hint("/api/openapi.json lists those of the API")
    })?;
    // A misspelt filter or budget must not pass for none.
    let is_known = |name: &str| route.takes().any(|it| it.0 == name);
    if let Some((name, _)) =
        request.values.iter().find(|it| (is_api || is_post) && !is_known(&it.0))
    {
        let known = Vec::from_iter(route.takes().map(|it| it.0)).join(", ");
        let error = Error::new(format!("`{name:.80}` means nothing here"));
        return Err(
            if known.is_empty() { error } else { error.hint(format!("use: {known}")) }.into()
        );
    }
    route.takes().try_for_each(|it| check(it, request))?;
    Ok(route)
}

fn check(&(name, kind, _): &Field, request: &Request) -> Result<(), Error> {
    let values = request.all(name);
    if ["boolean", "integer", "number"].contains(&kind) && values.iter().any(|it| *it != values[0])
    {
        return Err(Error::new(format!("`{name}` takes one value")));
    }
    if kind == "boolean" && request.switch(name).is_none() {
        return Err(Error::new(format!("`{name}` is `true` or `false`")));
    }
    Ok(())
}
