//! The Seatbelt profile of one command. Of the rules that match, the last one counts.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// What a command may reach beyond the system's own files. Paths have no links in them.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    /// Closed even where they lie among the system's files.
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Within what is writable.
    pub read_only: Vec<PathBuf>,
    /// On loopback, over TCP.
    pub ports: Vec<u16>,
    pub any_port: bool,
}

impl Profile {
    /// What goes before a command. Paths are parameters, so none is ever read as part of a rule.
    pub fn wrapper(&self) -> Vec<OsString> {
        let (mut text, mut paths) = (include_str!("base.sb").to_owned(), Vec::<&Path>::new());
        let reached = self.readable.iter().chain(&self.writable);
        let above: BTreeSet<_> = reached.flat_map(|it| it.ancestors().skip(1)).collect();
        let above: Vec<_> = above.into_iter().map(PathBuf::from).collect();
        for (rule, filter, places) in [
            ("deny file-read* file-write*", "subpath", &self.hidden),
            ("allow file-read-metadata", "literal", &above),
            ("allow file-read* file-map-executable", "subpath", &self.readable),
            ("allow file-read* file-write* file-map-executable", "subpath", &self.writable),
            // Unix sockets.
            ("allow network-bind network-inbound network-outbound", "subpath", &self.writable),
            ("deny file-write*", "literal", &self.writable),
            ("deny file-write*", "subpath", &self.read_only),
        ] {
            for place in places {
                let number = paths.iter().position(|it| it == place).unwrap_or(paths.len());
                paths.extend((number == paths.len()).then_some(&**place));
                text += &format!("({rule} ({filter} (param \"P{number}\")))\n");
            }
        }
        for port in &self.ports {
            text += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
        if self.any_port {
            text += "(allow network-outbound (remote ip \"localhost:*\"))\n";
        }
        let define = |(number, path): (usize, &Path)| {
            OsString::from_iter([format!("-DP{number}=").as_ref(), path.as_os_str()])
        };
        let start = [SANDBOX_EXEC, "-p", &text].map(OsString::from);
        let defined = paths.into_iter().enumerate().map(define);
        start.into_iter().chain(defined).chain(["--".into()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_becomes_part_of_a_rule() {
        let hostile = "/a \"b\\\"))\n(allow default);\u{e9}=";
        let profile = Profile { hidden: vec![hostile.into()], ..Profile::default() };
        let words = profile.wrapper();
        assert!(!words[2].to_str().unwrap().contains("allow default"));
        assert_eq!(words[3..], [&*format!("-DP0={hostile}"), "--"]);
    }

    #[test]
    fn the_base_is_well_formed_and_opens_nothing_wholesale() {
        let lines = include_str!("base.sb").lines().filter(|it| !it.starts_with(';'));
        let (mut rules, mut depth) = (vec![String::new()], 0);
        for letter in lines.collect::<String>().chars() {
            rules.last_mut().unwrap().push(letter);
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            rules.extend((depth == 0).then(String::new));
        }
        assert_eq!(rules.pop().unwrap(), "");
        assert!(rules.iter().all(|it| it.starts_with('(') && it.matches('"').count() % 2 == 0));
        rules.retain(|it| it.matches('(').count() == 1);
        let unfiltered = "(version 1)(deny default)(allow process-fork process-exec)\
                          (deny process-info*)(allow ipc-posix-sem)(allow pseudo-tty)";
        assert_eq!(rules.concat(), unfiltered);
    }
}
