use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// As many links as the kernel follows.
pub(super) const MAX_LINKS: usize = 40;

/// Where an absolute path leads. `link_at` is asked about every step on the way, and gives the
/// target if that step is a link.
pub fn resolve(path: &Path, link_at: &mut dyn FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut at, mut ahead, mut links) = (PathBuf::from("/"), parts(path), 0);
    while let Some(part) = ahead.pop() {
        if part == ".." {
            at.pop();
        } else if part != "." {
            // A part that is `/` starts again from the root.
            at.push(part);
            if let Some(target) = link_at(&at).filter(|_| links < MAX_LINKS) {
                links += 1;
                at.pop();
                ahead.extend(parts(&target));
            }
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_links_as_the_kernel_does() {
        let links = [("/var/run", "/run"), ("/bin", "usr/bin"), ("/loop", "loop")];
        let mut link_at =
            |path: &Path| links.iter().find(|it| path == Path::new(it.0)).map(|it| it.1.into());
        for (path, expected) in [
            ("/bin/./sh", "/usr/bin/sh"),
            ("/var/run/../tests/x", "/tests/x"),
            ("/../../a", "/a"),
            ("/loop/x", "/loop/x"),
        ] {
            assert_eq!(resolve(path.as_ref(), &mut link_at), Path::new(expected));
        }
    }
}
