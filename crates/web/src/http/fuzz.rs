//! What `fuzz/` asks of this crate's private parsers. Nothing here opens a socket.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::LazyLock;

use hyper::header::HeaderValue;
use maud::html;
use trialrun_core::Error;
use trialrun_core::world::Timeline;
use trialrun_words::report::{Part, Section};

use super::{Guard, Reply, Request};
use crate::{figures, project, routes, ui};

/// `METHOD TARGET`, lines of `NAME: VALUE`, an empty one and a body. `TOKEN` and `HOME` stand for
/// the server's secrets.
pub fn request(text: &str) -> Option<()> {
    static GUARD: LazyLock<Guard> =
        LazyLock::new(|| Guard::new((Ipv4Addr::LOCALHOST, 80).into()).unwrap());
    let sent = text.replace("TOKEN", GUARD.url().split_once('=').unwrap().1);
    let sent = sent.replace("HOME", &GUARD.home);
    let (head, body) = sent.split_once("\n\n").unwrap_or((&sent, ""));
    let (method, target) = head.lines().next()?.split_once(' ')?;
    let headers = head.lines().skip(1).filter_map(|it| it.split_once(": "));
    let start = hyper::Request::builder().method(method).uri(target);
    let start = headers.fold(start, |it, (name, value)| it.header(name, value));
    let head = start.body(()).ok()?.into_parts().0;
    let mut request = Request::new(&head);
    GUARD.admit(&head, &mut request).ok()?;
    assert!(text.contains("TOKEN") && request.get("token").is_none());
    request.read_body(&head, body.as_bytes()).ok()?;
    let route = routes::all().find(|it| request.fits(it.path))?;
    assert_eq!(request.parts.len(), route.path.matches('{').count());
    let _ = (request.offset(), (request.parts.len() > 1).then(|| request.trial()));
    let link = request.with("q", body);
    assert!(link.starts_with('/') && !link.starts_with("//"));
    let again = Request::new(&hyper::Request::get(link).body(()).ok()?.into_parts().0);
    let is_kept = |it: &&(String, String)| !it.1.is_empty() && !["q", "offset"].contains(&&*it.0);
    assert!(again.values.iter().filter(is_kept).eq(request.values.iter().filter(is_kept)));
    assert_eq!(again.text("q"), body.trim());
    Some(())
}

/// The project is the working directory.
pub fn path(text: &str) {
    let root = Path::new(".").canonicalize().unwrap();
    let folder = project::new_folder("agents", text).map(|it| it.display().to_string());
    for path in [project::task_source(text), project::agent_source(text), folder].iter().flatten() {
        assert!(!path.starts_with('-'));
        assert!(Path::new(path).canonicalize().ok().is_none_or(|it| it.starts_with(&root)));
    }
}

fn marks(page: &str) -> String {
    page.matches(['<', '>', '"']).collect()
}

/// A page has the same markup whatever its text holds.
pub fn page(text: &str) {
    let page = |text: String| {
        let texts = || vec![text.clone()];
        let (title, header, rows, notes) = (text.clone(), texts(), vec![texts()], texts());
        let section = Section { part: Part::Summary, title, header, rows, notes };
        let errors = [Error::new(&text).hint(&text)];
        html! { (figures::section(None, &section)) (ui::problems(&errors)) }
    };
    let shown = page(format!("a{text}"));
    let tame = page("a".to_owned() + &"`a".repeat(text.matches('`').count()));
    assert_eq!(marks(&shown.0), marks(&tame.0));
    assert_eq!(Reply::html(shown.clone()).under("/~home").body, shown.0.as_bytes());
    let disposition = &Reply::untrusted(text, None, Vec::new()).headers[0].1;
    assert!(HeaderValue::try_from(disposition).is_ok() && disposition.matches(';').count() == 1);
}

pub fn timeline(timeline: &Timeline) {
    let tame = serde_json::to_string(timeline).unwrap().replace(['<', '>'], "\u{e000}");
    let tame = serde_json::from_str(&tame).unwrap();
    let [shown, tame] = [timeline, &tame].map(|it| figures::timeline(it).into_string());
    let panels = |page: &str| page.matches("<h2>").count();
    assert!(panels(&shown) != panels(&tame) || marks(&shown) == marks(&tame));
}
