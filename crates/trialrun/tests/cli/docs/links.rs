//! Relative links lead to a file and to a heading in it, and the README leads to every page.

use std::collections::BTreeMap;
use std::path::Path;

use super::{checkout, pages, read};

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    heading.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let place = |name: &str| checkout().join(name).canonicalize().unwrap();
    let manual = BTreeMap::from_iter(pages().into_iter().map(|it| (place(&it), (read(&it), it))));
    let mut broken = Vec::new();
    for (from, (page, name)) in &manual {
        for link in page.links.iter().filter(|it| !it.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { from.clone() } else { from.with_file_name(file) };
            let has_heading = |target: &Path| {
                let headings = manual.get(target).map_or(&[][..], |it| &it.0.headings);
                wanted.is_empty() || headings.iter().any(|it| anchor(it) == wanted)
            };
            if !target.canonicalize().is_ok_and(|it| has_heading(&it)) {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_leads_to_every_page() {
    let (links, mut unlisted) = (read("README.md").links, pages());
    unlisted.retain(|it| it.starts_with("docs/") && !links.contains(it));
    assert_eq!(unlisted, [""; 0]);
}
