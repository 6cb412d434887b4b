//! What the workbench and the command line read, and the pages that they write.

use std::os::unix::fs::symlink;

use pulldown_cmark::{Event, Options, Parser, Tag};
use trialrun_words::{markdown_literal, one_line};

use crate::input::{folder, within};

pub fn request(data: &[u8]) {
    trialrun_web::fuzz::request(&String::from_utf8_lossy(data));
}

pub fn path(data: &[u8]) {
    let files = ["project/agents/a/agent.toml", "project/t/task.toml", "outside/task.toml"];
    let root = folder(&files.map(|it| (it, &b""[..])));
    let project = root.path().join("project");
    for (target, link) in [("../outside", "out"), ("../..", "agents/up"), ("t", "in")] {
        symlink(target, project.join(link)).unwrap();
    }
    within(&project, || trialrun_web::fuzz::path(&String::from_utf8_lossy(data)));
}

pub fn html(data: &[u8]) {
    trialrun_web::fuzz::page(&String::from_utf8_lossy(data));
}

/// In each place where a report puts text, a Markdown parser finds that text and nothing else.
pub fn markdown(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (escaped, line) = (markdown_literal(&text), one_line(&text));
    // A lone dash is for an empty cell, and is never a paragraph.
    let paragraph = (escaped != "-").then(|| escaped.clone());
    let pages = [format!("# {escaped}"), format!("| {escaped} |\n|---|")];
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
    for page in pages.into_iter().chain(paragraph) {
        let mut shown = String::new();
        for event in Parser::new_ext(&page, options | Options::ENABLE_FOOTNOTES) {
            match event {
                Event::Text(more) => shown.push_str(&more),
                Event::InlineHtml(tag) if ["<span>", "</span>"].contains(&&*tag) => {}
                Event::Start(Tag::Heading { .. }) if page.starts_with("# ") => {}
                Event::Start(Tag::Paragraph | Tag::Table(_) | Tag::TableHead | Tag::TableCell) => {}
                Event::End(_) => {}
                other => panic!("{other:?} in {page:?}"),
            }
        }
        assert_eq!(shown, line.trim());
    }
}

pub fn dotenv(data: &[u8]) {
    let read = |text: &str| {
        let project = folder(&[(".env", text.as_bytes())]);
        within(project.path(), crate::dotenv::read).map_err(|it| it.to_string())
    };
    let text = String::from_utf8_lossy(data).replace(['\r', '\u{feff}'], "");
    let values = read(&text);
    assert!(!values.as_ref().is_err_and(|it| it.contains("SECRET")));
    assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), values);
}
