//! The layer above every image: the mount points and files that a sandbox needs.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use tar::EntryType;
use trialrun_plumbing::tar_header;

use crate::{Content, Spec, TESTS, VERDICTS};

const FOLDERS: [(&str, u32); 3] =
    [("/proc", 0o555), ("/dev", 0o755), ("/sys/devices/system/cpu", 0o555)];

const TRIAL_FOLDERS: [(&str, u32); 5] = [
    (TESTS, 0o755),
    ("/logs", 0o777),
    ("/logs/agent", 0o777),
    ("/logs/artifacts", 0o777),
    (VERDICTS, 0o777),
];

/// The way out is in these variables, which `sudo` would drop.
const SUDO_RULE: &str = "Defaults env_keep += \"http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY APT_CONFIG";

const HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// No such server exists. With a network, lookups are diverted; without, they fail at once.
const FILES: [(&str, &str); 2] =
    [("/etc/hostname", "sandbox\n"), ("/etc/resolv.conf", "nameserver 192.0.2.53\n")];

pub fn stub(spec: &Spec, is_trial: bool) -> io::Result<Vec<u8>> {
    let mut tar = Archive::default();
    let folders = FOLDERS.iter().chain(TRIAL_FOLDERS.iter().filter(|_| is_trial));
    folders.into_iter().try_for_each(|(path, mode)| tar.folder(path, *mode))?;
    let rule = format!("{SUDO_RULE} {}\"\n", super::CERTIFICATE_VARIABLES.join(" "));
    let mut header = tar_header::unowned(EntryType::Regular, 0o440, rule.len() as u64);
    tar.0.append_data(&mut header, "etc/sudoers.d/trialrun", rule.as_bytes())?;
    FILES.iter().try_for_each(|(path, text)| tar.file(path, text.as_bytes()))?;
    let services: String = spec.hosts.iter().map(|(name, at)| format!("{at}\t{name}\n")).collect();
    // A server that binds to its own name, or tells it to others, must be within their reach.
    let is_linked = spec.hosts.iter().any(|it| it.1 == spec.address);
    let own = if is_linked { spec.address } else { Ipv4Addr::LOCALHOST };
    tar.file("/etc/hosts", format!("{HOSTS}{own}\tsandbox\n{services}").as_bytes())?;
    let mut mounted =
        spec.folders.iter().filter(|it| !matches!(it.content, Content::Volume { .. }));
    mounted.try_for_each(|it| tar.folder(&it.at, 0o755))?;
    tar.0.into_inner()
}

/// A tar archive in memory, with no times, in which root owns everything.
pub struct Archive(pub tar::Builder<Vec<u8>>);

impl Default for Archive {
    fn default() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }
}

impl Archive {
    pub fn folder(&mut self, path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
        self.0.append_data(
            &mut tar_header::unowned(EntryType::Directory, mode, 0),
            name(path.as_ref()),
            io::empty(),
        )
    }

    pub fn file(&mut self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        self.0.append_data(
            &mut tar_header::unowned(EntryType::Regular, 0o644, bytes.len() as u64),
            name(path.as_ref()),
            bytes,
        )
    }

    pub fn link(&mut self, path: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        self.0.append_link(
            &mut tar_header::unowned(EntryType::Symlink, 0o777, 0),
            name(path.as_ref()),
            target,
        )
    }
}

pub fn name(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
