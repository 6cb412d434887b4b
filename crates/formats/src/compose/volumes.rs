//! Named volumes, and mounts of the task's own files.

use std::path::Path;

use trialrun_core::{MAIN, Volume};

use super::node::Node;
use super::variables::LOGS;
use super::{Compose, Member, keys, service};
use crate::folder::Kind;

const MAX_MOUNTS: usize = 128;

#[derive(PartialEq)]
enum Source {
    Volume(String),
    /// Within the part.
    Path(String),
    /// One of the trial's folders under /logs.
    Logs(String),
}

struct Mount<'a> {
    member: usize,
    node: Node<'a>,
    source: Source,
    at: String,
    read_only: bool,
}

impl<'a> Compose<'a> {
    pub fn mount(&self, members: &mut [Member<'a>]) {
        for (_, volume) in self.root.get("volumes").entries() {
            keys::allow(&volume, &["name", "labels", "driver"]);
            let driver = volume.get("driver");
            if let Some(name) = driver.text().filter(|it| it != "local") {
                driver.error(format!("{name} is not supported"), "use local");
            }
        }
        let mut mounts = Vec::new();
        for (index, member) in members.iter().enumerate() {
            let entries = member.node.get("volumes").items();
            mounts.extend(entries.into_iter().filter_map(|it| self.entry(it, index, member)));
        }
        if let Some(Mount { node, .. }) = mounts.get(MAX_MOUNTS) {
            let message = format!("there are more than {MAX_MOUNTS} mounts");
            return node.error(message, "mount the folder that holds the files");
        }
        // An outer mount must not cover an inner one.
        mounts.sort_by(|one, other| one.at.cmp(&other.at));
        for mount in &mounts {
            self.apply(mount, &mounts, &mut members[mount.member]);
        }
        // The first to name a volume holds its files.
        for mount in &mounts {
            let Source::Logs(path) = &mount.source else { continue };
            let own =
                Volume { name: Volume::name_for_bound(path), at: path.clone(), read_only: false };
            let volumes = &mut members[0].environment.service.volumes;
            if !volumes.contains(&own) {
                volumes.insert(0, own);
            }
        }
    }

    /// Nothing, also for an entry that needs nothing done.
    fn entry(&self, node: Node<'a>, index: usize, member: &Member) -> Option<Mount<'a>> {
        let (source, at, read_only, is_path) =
            if node.is_map() { long_form(&node)? } else { short_form(&node)? };
        let at = at.trim_end_matches('/').to_owned();
        if at.is_empty() || at.split('/').any(|part| part == "..") {
            node.error("nothing can be mounted there", "name a folder below /, without `..`");
            return None;
        }
        let is_logs = LOGS.iter().any(|(_, path)| *path == source);
        if is_logs && member.name == MAIN && at == source {
            return None;
        }
        let source = match is_path {
            true if source == "/logs/verifier" => {
                let hint = "remove it; to pass files to the tests, use a named volume";
                node.error(format!("only the judge may write in {source}"), hint);
                return None;
            }
            true if is_logs => Source::Logs(source),
            true => Source::Path(self.path(&node, &source)?),
            false if self.root.get("volumes").entries().iter().any(|it| it.0 == source) => {
                Source::Volume(keys::name(&source, &node)?)
            }
            false => {
                let hint = "declare it under `volumes` at the top level, or start a path with ./";
                node.error(format!("there is no volume `{source}`"), hint);
                return None;
            }
        };
        Some(Mount { member: index, node, source, at, read_only })
    }

    fn apply(&self, mount: &Mount, all: &[Mount], member: &mut Member) -> Option<()> {
        let Mount { node, source, at, read_only, .. } = mount;
        let alike: Vec<_> = all.iter().filter(|it| it.source == *source).collect();
        let (name, is_shared) = match source {
            Source::Volume(name) => (name.clone(), alike.len() > 1),
            Source::Logs(path) => (Volume::name_for_bound(path), true),
            Source::Path(path) => {
                let found = self.reader.folder.find(Path::new(&self.home()).join(path));
                let kind = node.ok(found)?.map(|(_, kind)| kind);
                let is_shared = alike.len() > 1 && alike.iter().any(|it| !it.read_only);
                let holds_it = |it: &&Mount| {
                    matches!(&it.source, Source::Path(outer) if outer != path
                        && (outer == "." || Path::new(path).starts_with(outer)))
                };
                let mut outer = all.iter().filter(holds_it).filter(|it| it.member != mount.member);
                if (is_shared && kind == Some(Kind::File))
                    || outer.any(|it| !(it.read_only && *read_only))
                {
                    node.error(
                        format!("a change to {path} would not reach the other service that has it"),
                        "add :ro to each of the mounts, or mount the same folder in both",
                    );
                }
                let image = &mut member.environment.image;
                match kind {
                    Some(_) => node.ok(self.reader.lay_over(image, self.part, path, at))?,
                    None if is_shared => {}
                    None => node.warn(
                        format!("{path} does not exist, so nothing is mounted"),
                        "add it, or remove this entry",
                    ),
                }
                let first = all.iter().position(|it| it.source == *source)?;
                (Volume::name_for_bound(format_args!("bind-{first}")), is_shared)
            }
        };
        let volume = Volume { name, at: at.clone(), read_only: *read_only };
        member.environment.service.volumes.extend(is_shared.then_some(volume));
        Some(())
    }
}

/// The source, the target, whether it is read-only, and whether the source is a path.
type Entry = (String, String, bool, bool);

fn short_form(node: &Node) -> Option<Entry> {
    let text = node.text()?;
    let parts = match text.split(':').collect::<Vec<_>>()[..] {
        [at] if at.starts_with('/') => return None,
        [source, at] => Some((source, at, "")),
        [source, at, modes] => Some((source, at, modes)),
        _ => None,
    };
    let is_mode =
        |mode| ["", "ro", "rw", "z", "Z", "cached", "delegated", "consistent"].contains(&mode);
    let parts = parts.filter(|it| it.1.starts_with('/') && it.2.split(',').all(is_mode));
    let (source, at, modes) =
        node.expect(parts, "SOURCE:/TARGET, with :ro or without", "./data:/data:ro")?;
    let read_only = modes.split(',').any(|mode| mode == "ro");
    Some((source.into(), at.into(), read_only, source.starts_with(['.', '/', '~'])))
}

fn long_form(node: &Node) -> Option<Entry> {
    keys::allow(node, &["type", "source", "target", "read_only", "consistency", "bind", "tmpfs"]);
    let is_known = |it: &str| ["bind", "volume", "tmpfs"].contains(&it).then(|| it == "bind");
    let is_path =
        keys::required(node, "type")?.parsed(is_known, "bind, volume or tmpfs", "bind")?;
    let at = service::absolute(&keys::required(node, "target")?)?;
    let source = if is_path { keys::required(node, "source")? } else { node.get("source") };
    Some((source.text()?, at, node.get("read_only").flag().unwrap_or(false), is_path))
}
