//! Image names, and the aliases that stand one image in for another.

use std::collections::BTreeMap;

use crate::HOST_IMAGE;

/// One spelling for each image, as Docker understands names.
pub fn canonical(name: &str) -> String {
    let name = name.trim();
    let name = name.strip_prefix("docker.io/").unwrap_or(name);
    let name = name.strip_prefix("library/").unwrap_or(name);
    let last = name.rsplit('/').next().unwrap_or(name);
    if name == HOST_IMAGE || name == "*" || last.contains([':', '@']) {
        return name.to_owned();
    }
    format!("{name}:latest")
}

/// The image to use for `name`. An alias that leaves out the digest, or the mirror of an official
/// image, still matches.
pub fn resolve_alias<'a>(name: &'a str, aliases: &'a BTreeMap<String, String>) -> &'a str {
    own_alias(name, aliases).or(aliases.get("*")).map_or(name, |it| it)
}

/// Whether an alias other than `*` matches.
pub fn has_own_alias(name: &str, aliases: &BTreeMap<String, String>) -> bool {
    own_alias(name, aliases).is_some()
}

fn own_alias<'a>(name: &str, aliases: &'a BTreeMap<String, String>) -> Option<&'a String> {
    let unpinned = name.split('@').next().unwrap_or(name);
    let official = unpinned.rsplit_once("/library/").map_or(unpinned, |(_, image)| image);
    let find = |wanted| aliases.iter().find(|(from, _)| canonical(from) == wanted);
    [name, unpinned, official].into_iter().map(canonical).find_map(find).map(|(_, to)| to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_alias_wins() {
        let pairs = [("debian:12", "a"), ("ubuntu", "b"), ("debian:12@sha256:1", "c"), ("*", "d")];
        let aliases = pairs.map(|(from, to)| (from.to_owned(), to.to_owned())).into();
        for (name, expected) in [
            ("debian:12", "a"),
            ("docker.io/library/debian:12", "a"),
            ("mirror.example/docker/library/debian:12@sha256:2", "a"),
            ("ubuntu:latest", "b"),
            ("debian:12@sha256:1", "c"),
            ("someone/debian:12", "d"),
        ] {
            assert_eq!(resolve_alias(name, &aliases), expected, "{name}");
        }
        assert_eq!(resolve_alias("alpine", &BTreeMap::new()), "alpine");
    }
}
