//! With no mounts, a sandbox's absolute paths are rewritten: on the way in to where they really
//! are, and on the way out back again.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::tree::Rewrite;

/// Standard folders in which a task may make one of its own.
const SHARED: &str = "/ /dev /home /mnt /opt /run /srv /usr /usr/local /usr/share /usr/src /var \
    /var/cache /var/lib /var/log";

/// Programs find these by themselves, so no rewriting could move them.
const SYSTEM: &str = "/bin /etc /lib /lib64 /proc /sbin /sys /usr/bin /usr/include /usr/lib \
    /usr/sbin /usr/local/bin /usr/local/include /usr/local/lib /usr/local/sbin";

pub fn is_shared(path: &Path) -> bool {
    SHARED.split(' ').any(|it| path == Path::new(it))
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM.split(' ').any(|it| path.starts_with(it))
}

/// The path that is to be rewritten so that `path` is.
pub fn top(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|it| !is_shared(it)).last().filter(|it| !is_system(it))
}

/// Whether a path means itself wherever it is put in a script, quoted or not.
pub fn is_bare(path: &Path) -> bool {
    bytes(path).iter().all(|it| it.is_ascii_alphanumeric() || b"/._-+".contains(it))
}

/// `path` is absolute.
pub fn under(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    folder.iter().chain(path.as_ref().iter().skip(1)).collect()
}

#[derive(Clone, Default)]
pub struct Paths {
    /// Where the sandbox's root folder really is.
    root: PathBuf,
    /// As the sandbox names it, and as the machine does. The longest name comes first.
    pairs: Vec<(PathBuf, PathBuf)>,
}

impl Paths {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), pairs: Vec::new() }
    }

    /// From now on `path` is in the root folder.
    pub fn take_in(&mut self, path: &Path) {
        if let Some(top) = top(path).filter(|top| self.pairs.iter().all(|it| it.0 != *top)) {
            self.put(top, under(&self.root, top));
        }
    }

    pub fn put(&mut self, path: impl AsRef<Path>, real: PathBuf) {
        self.pairs.retain(|it| it.0 != path.as_ref());
        self.pairs.push((path.as_ref().into(), real));
        self.pairs.sort_by_key(|it| std::cmp::Reverse(it.0.as_os_str().len()));
    }

    /// Where a path really is, even one that is not rewritten in text.
    pub fn real(&self, path: &Path) -> PathBuf {
        let moved = |(name, real): &(PathBuf, PathBuf)| {
            Some(real.iter().chain(path.strip_prefix(name).ok()?).collect())
        };
        self.pairs.iter().find_map(moved).unwrap_or_else(|| under(&self.root, path))
    }

    /// Doing it twice changes nothing more.
    pub fn inward(&self, text: &[u8]) -> Vec<u8> {
        replace(text, |before, rest| {
            if let Some((length, _)) = self.real_prefix(rest) {
                return Some((length, &rest[..length]));
            }
            let (name, real) = self.pairs.iter().find(|it| leads(&it.0, rest))?;
            let length = bytes(name).len();
            let is_tag = before.ends_with(b"<") && rest[length..].starts_with(b">");
            (begins_path(before) && !is_tag).then(|| (length, bytes(real)))
        })
    }

    pub fn outward(&self, text: &[u8]) -> Vec<u8> {
        replace(text, |_, rest| self.real_prefix(rest))
    }

    /// The length of the real folder that `text` begins with, and the sandbox's name for it.
    fn real_prefix(&self, text: &[u8]) -> Option<(usize, &[u8])> {
        if leads(&self.root, text) {
            let length = bytes(&self.root).len();
            return Some((length, if text[length..].starts_with(b"/") { b"" } else { b"/" }));
        }
        let (name, real) = self.pairs.iter().find(|it| leads(&it.1, text))?;
        Some((bytes(real).len(), bytes(name)))
    }

    pub fn word_inward(&self, word: &OsStr) -> OsString {
        OsString::from_vec(self.inward(word.as_bytes()))
    }

    pub fn word_outward(&self, word: &OsStr) -> OsString {
        OsString::from_vec(self.outward(word.as_bytes()))
    }

    pub fn entering(&self) -> Rewrite {
        let paths = self.clone();
        Arc::new(move |text| paths.inward(text))
    }

    pub fn leaving(&self) -> Rewrite {
        let paths = self.clone();
        Arc::new(move |text| paths.outward(text))
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// `find` is asked at each `/`, and gives how much to replace there, with what.
fn replace<'a>(
    text: &'a [u8],
    find: impl Fn(&'a [u8], &'a [u8]) -> Option<(usize, &'a [u8])>,
) -> Vec<u8> {
    let (mut out, mut at) = (Vec::with_capacity(text.len()), 0);
    while let Some(gap) = text[at..].iter().position(|it| *it == b'/') {
        let (before, rest) = text.split_at(at + gap);
        let (length, replacement) = find(before, rest).unwrap_or((1, b"/"));
        out.extend_from_slice(&before[at..]);
        out.extend_from_slice(replacement);
        at += gap + length;
    }
    out.extend_from_slice(&text[at..]);
    out
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(byte) || !byte.is_ascii()
}

/// Whether `text` begins with the whole of `path`. A full stop may end a sentence.
fn leads(path: &Path, text: &[u8]) -> bool {
    text.strip_prefix(bytes(path)).is_some_and(|rest| match rest {
        [b'.', next, ..] | [next, ..] => !is_in_name(next),
        [] => true,
    })
}

/// Whether a `/` after this text starts an absolute path, and does not continue some other one.
fn begins_path(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b't'] | [.., b':', b'-'] => true,
        [.., b' ', b'-', option] if option.is_ascii_alphabetic() => true,
        [.., b'/'] => before.ends_with(b"file://"),
        [head @ .., b'"' | b'\''] => {
            let name = head.iter().rev().take_while(|it| is_in_name(it)).count();
            let ends_expansion = matches!(head, [.., b')' | b'}'])
                || head[..head.len() - name].ends_with(b"$") && name > 0;
            !ends_expansion && !head.trim_ascii_end().ends_with(b"+")
        }
        [.., last] => !is_in_name(last) && !b".~*)}]".contains(last),
        [] => true,
    }
}

/// Rewrites a stream, holding back what may be the first part of a path.
pub struct Rewriter {
    rewrite: Rewrite,
    held: Vec<u8>,
}

impl Rewriter {
    const MAX_HELD: usize = 32 << 20;

    pub fn new(rewrite: Rewrite) -> Self {
        Self { rewrite, held: Vec::new() }
    }

    /// Given nothing, it gives all that it held.
    pub fn pass(&mut self, more: &[u8]) -> Vec<u8> {
        let unended = more.iter().rev().take_while(|it| !b"\n\0".contains(it)).count();
        self.held.extend_from_slice(more);
        let ready = match self.held.len() {
            all if more.is_empty() || all > Self::MAX_HELD => all,
            all if unended < more.len() => all - unended,
            _ => 0,
        };
        (self.rewrite)(self.held.drain(..ready).as_slice())
    }

    pub fn relay(mut self, mut from: impl Read, mut to: impl Write) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = from.read(&mut buffer)?;
            to.write_all(&self.pass(&buffer[..count]))?;
            if count == 0 {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths() -> Paths {
        let mut paths = Paths::new("/tmp/t/root".as_ref());
        for path in ["/app/src", "/tmp", "/usr/src/work", "/usr/bin/x", "/"] {
            paths.take_in(path.as_ref());
        }
        paths.put("/tests", "/tmp/t/judge/tests".into());
        paths
    }

    #[test]
    fn whole_paths_go_in_and_come_back() {
        for (text, expected) in [
            ("/app", "@/app"),
            ("cat </app/a >/tmp/b", "cat <@/app/a >@/tmp/b"),
            ("Look in /app. Or `/app/app`.", "Look in @/app. Or `@/app/app`."),
            ("P=/usr/bin:/app/bin ${X:-/app}", "P=/usr/bin:@/app/bin ${X:-@/app}"),
            ("open(f'/app/{x}') \"a\\n/app\"", "open(f'@/app/{x}') \"a\\n@/app\""),
            ("cc -I/app file:///app $'/app'", "cc -I@/app file://@/app $'@/app'"),
            ("/usr/src/work /tests/x", "@/usr/src/work /tmp/t/judge/tests/x"),
        ] {
            let real = expected.replace('@', "/tmp/t/root").into_bytes();
            assert_eq!(paths().inward(text.as_bytes()), real, "{text}");
            assert_eq!(paths().inward(&real), real, "{text}");
            assert_eq!(paths().outward(&real), text.as_bytes());
        }
        assert_eq!(paths().outward(b"in /tmp/t/root\n"), b"in /\n");
    }

    #[test]
    fn parts_of_other_names_stay() {
        let text = "/apple /app.py /app-2 src/app ./app ~/app **/tests http://host/app //app </app> \
                    $d/app ${d}/app \"$d\"/app \"$(pwd)\"/tests base + '/tests' /usr/src /usr/bin/x";
        assert_eq!(String::from_utf8(paths().inward(text.as_bytes())).unwrap(), text);
    }

    #[test]
    fn a_stream_may_be_split_anywhere() {
        let text = b"a /tmp/t/root/app\n/tmp/t/judge/tests";
        for size in 1..text.len() {
            let mut rewriter = Rewriter::new(paths().leaving());
            let parts = text.chunks(size).chain([&[][..]]).flat_map(|it| rewriter.pass(it));
            assert_eq!(Vec::from_iter(parts), b"a /app\n/tests");
        }
    }
}
