//! `RUN --mount`.

use std::collections::BTreeMap;

use trialrun_core::{Access, Error, Result, RunMount};

use super::lines::Instruction;
use super::{Parser, word};

/// For a `tmpfs` that gives no size.
const MEMORY_BYTES: u64 = 4 << 30;

/// Each option under its main name. One that has been read is gone.
struct Options<'a>(BTreeMap<String, &'a str>);

impl Parser<'_> {
    /// `text` is a part of the instruction.
    pub(super) fn mount(
        &mut self,
        text: &str,
        instruction: &Instruction,
    ) -> Result<Option<RunMount>> {
        let mut options = Options::of(text)?;
        let (kind, target) = (options.take("type").unwrap_or("bind"), options.word("target")?);
        let at = || {
            let error = Error::new("this mount has no target").hint("add target=PATH to it");
            target.clone().ok_or(error)
        };
        let from = options.take("from").map(|it| self.source(it, instruction)).transpose()?;
        let mount = match (kind, from) {
            ("bind", _) => {
                let source = options.word("source")?.unwrap_or(".".into());
                RunMount::Bind { from, source, at: at()?, read_only: options.read_only(true)? }
            }
            ("cache", None) => RunMount::Cache {
                id: options.word("id")?.unwrap_or(at()?),
                at: at()?,
                read_only: options.read_only(false)?,
                locked: match options.take("sharing").unwrap_or("shared") {
                    "shared" => false,
                    "locked" | "private" => true,
                    other => return Err(bad("sharing", other, "shared, locked or private")),
                },
                access: options.access("755")?,
            },
            ("tmpfs", None) => {
                let bytes = options.take("size").map_or(Ok(MEMORY_BYTES), bytes)?;
                RunMount::Memory { at: at()?, bytes }
            }
            ("secret", None) => {
                let env = options.take("env").map(String::from);
                let file = target.as_deref().and_then(|it| it.rsplit('/').next());
                let id = options.take("id").or(options.take("source")).or(file);
                let id =
                    id.ok_or(Error::new("this secret has no name").hint("add id=NAME to it"))?;
                RunMount::Secret {
                    at: target.clone().or(env.is_none().then(|| format!("/run/secrets/{id}"))),
                    id: id.into(),
                    env,
                    required: options.switch("required")?.unwrap_or(false),
                    access: options.access("400")?,
                }
            }
            ("ssh", _) | ("cache", Some(_)) => {
                let with = if from.is_some() { " with `from`" } else { "" };
                self.leave_to_an_engine(&format!("RUN --mount=type={kind}{with}"));
                return Ok(None);
            }
            _ => return Err(bad("type", kind, "bind, cache, tmpfs or secret")),
        };
        match options.0.into_keys().next() {
            Some(key) => Err(Error::new(format!("a {kind} mount has no option `{key}`"))
                .hint("check its spelling, or remove it")),
            None => Ok(Some(mount)),
        }
    }
}

impl<'a> Options<'a> {
    fn of(text: &'a str) -> Result<Self> {
        let option = |field: &'a str| {
            let (key, value) = field.split_once('=').unwrap_or((field, "true"));
            let key = match &*key.to_lowercase() {
                "dst" | "destination" => "target".into(),
                "src" => "source".into(),
                "readonly" => "ro".into(),
                "readwrite" => "rw".into(),
                key => key.to_owned(),
            };
            if !field.contains('=') && !["ro", "rw", "required"].contains(&&*key) {
                return Err(Error::new(format!("the mount's `{field}` has no value"))
                    .hint("write each option as NAME=VALUE, like target=/cache"));
            }
            Ok((key, value.trim_matches(['"', '\''])))
        };
        text.split(',').map(option).collect::<Result<_>>().map(Self)
    }

    fn take(&mut self, key: &str) -> Option<&'a str> {
        self.0.remove(key)
    }

    fn word(&mut self, key: &str) -> Result<Option<String>> {
        self.take(key).map(word).transpose()
    }

    fn switch(&mut self, key: &str) -> Result<Option<bool>> {
        let parse = |value: &str| match &*value.to_lowercase() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err(bad(key, value, "true or false")),
        };
        self.take(key).map(parse).transpose()
    }

    fn read_only(&mut self, default: bool) -> Result<bool> {
        Ok(self.switch("ro")?.or(self.switch("rw")?.map(|it| !it)).unwrap_or(default))
    }

    fn access(&mut self, mode: &str) -> Result<Access> {
        Ok(Access {
            uid: number(self.take("uid").unwrap_or("0"), 10)?,
            gid: number(self.take("gid").unwrap_or("0"), 10)?,
            mode: number(self.take("mode").unwrap_or(mode), 8)?,
        })
    }
}

fn bad(key: &str, value: &str, expected: &str) -> Error {
    Error::new(format!("a mount's `{key}` cannot be `{value}`")).hint(format!("give {expected}"))
}

/// A word that gives an id or, in octal, a mode.
pub fn number(text: &str, radix: u32) -> Result<String> {
    if !text.contains('$') {
        trialrun_core::resolve_number(text, radix, &|_| None)?;
    }
    word(text)
}

fn bytes(size: &str) -> Result<u64> {
    let lower = size.to_lowercase();
    let text = lower.trim_end_matches(['b', 'i']);
    let unit = ['k', 'm', 'g', 't'].iter().position(|it| text.ends_with(*it));
    let count = text[..text.len() - usize::from(unit.is_some())].parse::<f64>().ok();
    let scale = 1u64 << unit.map_or(0, |it| 10 * (it + 1));
    let bytes = count.map(|it| (it * scale as f64) as u64).filter(|it| *it > 0);
    bytes.ok_or_else(|| bad("size", size, "a size such as 64m"))
}
