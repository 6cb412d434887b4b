//! The manual is true: its commands run, print what it shows, and its links lead somewhere.
//!
//! `docs/pages.toml` has what a page takes for granted, and why a command is only parsed.
//! `DOCS_PAGE=compare` takes only the pages with that word in their path.

mod links;
mod steps;
mod walk;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::support::markdown::Page;
use steps::Step;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manual {
    /// For every page: how a command begins, and why it is not run.
    not_run: BTreeMap<String, String>,
    /// Scripts that make what pages take for granted.
    fixtures: BTreeMap<String, String>,
    model: Vec<walk::Rule>,
    pages: BTreeMap<String, Notes>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Notes {
    given: Vec<String>,
    not_run: BTreeMap<String, String>,
    /// How many commands that spares, so that a new one is noticed.
    spared: usize,
}

impl Manual {
    fn read() -> Self {
        let file = checkout().join("crates/trialrun/tests/cli/docs/pages.toml");
        toml::from_str(&fs::read_to_string(file).unwrap()).unwrap()
    }

    /// Gives how many commands were run and how many were not, and adds to `faults`.
    fn try_page(&self, name: &str, faults: &mut Vec<String>) -> (usize, usize) {
        let (mut page, none) = (read(name), Notes::default());
        let notes = self.pages.get(name).unwrap_or(&none);
        let (mut steps, mut found) = steps::of(&page);
        for start in notes.not_run.keys() {
            if !steps.iter().any(|it| it.begins(start)) {
                found.push(format!("no command begins `{start}`, so drop it from pages.toml"));
            }
        }
        let is_spared = |step: &&Step| notes.not_run.keys().any(|start| step.begins(start));
        let spared = steps.iter().filter(is_spared).count();
        if spared != notes.spared {
            found.push(format!("pages.toml spares {spared} commands, and says {}", notes.spared));
        }
        let is_exempt = |step: &mut Step| {
            self.not_run.keys().chain(notes.not_run.keys()).any(|start| step.begins(start))
        };
        let exempt: Vec<_> = steps.extract_if(.., is_exempt).collect();
        page.commands.retain(|command| {
            command.is_inline || exempt.iter().any(|it| it.lines.contains(&command.line))
        });
        found.extend(page.refused(&crate::support::Project::new()));
        found.extend(exempt.iter().filter_map(Step::missing_script));
        let given: String = notes.given.iter().map(|it| self.fixtures[it].as_str()).collect();
        found.extend(walk::walk(&given, &steps, &self.model));
        faults.extend(found.iter().map(|it| format!("{name}: {it}")));
        (steps.iter().filter(|it| it.is_command()).count(), exempt.len())
    }
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(name: &str) -> Page {
    Page::read(&fs::read_to_string(checkout().join(name)).unwrap())
}

/// Each Markdown file at the top of the checkout or anywhere under `docs/`.
fn pages() -> Vec<String> {
    let (mut pages, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(checkout().join(&folder)).unwrap().map(Result::unwrap) {
            let name = format!("{folder}{}", entry.file_name().to_str().unwrap());
            if name.ends_with(".md") {
                pages.push(name);
            } else if name.starts_with("docs") && entry.path().is_dir() {
                folders.push(name + "/");
            }
        }
    }
    pages.sort();
    pages
}

fn is_guide(name: &str) -> bool {
    name == "README.md" || name.starts_with("docs/guides/")
}

fn try_pages(is_taken: impl Fn(&str) -> bool) {
    let (manual, word) = (Manual::read(), std::env::var("DOCS_PAGE").unwrap_or_default());
    let (mut faults, mut run, mut not_run) = (Vec::new(), 0, 0);
    let is_built = |name: &str| cfg!(feature = "cluster") || !name.starts_with("docs/cluster");
    for name in pages().iter().filter(|it| is_taken(it) && is_built(it) && it.contains(&word)) {
        let counts = manual.try_page(name, &mut faults);
        (run, not_run) = (run + counts.0, not_run + counts.1);
    }
    println!("{run} commands run, {not_run} not run");
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn the_guides_work_from_an_empty_folder() {
    for (name, notes) in Manual::read().pages {
        assert!(pages().contains(&name), "pages.toml names {name}");
        assert!(!is_guide(&name) || notes.given.is_empty(), "{name} may take nothing for granted");
    }
    try_pages(is_guide);
}

#[test]
fn the_pages_on_other_formats_work() {
    try_pages(|name| name.starts_with("docs/formats/"));
}

#[test]
fn the_reference_pages_work() {
    try_pages(|name| !is_guide(name) && !name.starts_with("docs/formats/"));
}

#[test]
fn every_argument_is_explained() {
    let page = fs::read_to_string(checkout().join("docs/commands.md")).unwrap();
    let is_bare = |row: &&str| row.ends_with("` |  |") || row.contains("` | [");
    assert_eq!(Vec::from_iter(page.lines().filter(is_bare)), [""; 0]);
}

#[test]
fn an_untrue_page_is_caught() {
    let faults = |markdown: &str| {
        let (steps, mut faults) = steps::of(&Page::read(markdown));
        faults.extend(walk::walk("", &steps, &[]));
        faults.concat()
    };
    let made =
        "```text file=a/b\nt\n```\n```sh\ncat >>a/b <<'EOF'\nit's\nEOF\ncd a\ncat \\\n b\n```\n";
    assert_eq!(faults(&format!("{made}```text output\nt\n...\ni...s\n```")), "");
    assert_eq!(faults("```sh\ntrialrun show none # exits with 2\n```"), "");
    for (markdown, fault) in [
        (&*format!("{made}```text output\nit's\nt\n```"), "does not print `t`"),
        ("```sh\ntrialrun show none | cat\n```", "line 2 exits with 2"),
        ("```sh\necho # exits with 1\n```", "line 2 exits with 0"),
        ("```sh\nmake install\n```", "`make` is not among the programs"),
        ("```sh\necho && make install\n```", "`make` is not among the programs"),
        ("    trialrun doctor\n", "has no language"),
        ("```text\n$ trialrun doctor\n```", "belongs in an `sh` block"),
    ] {
        assert!(faults(markdown).contains(fault), "{markdown}: {}", faults(markdown));
    }
}
