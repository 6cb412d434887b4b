//! Where an image's name says that it is.

use trialrun_core::{Error, Result};

use crate::alias::canonical;

pub const HUB: &str = "docker.io";

#[derive(Debug, PartialEq)]
pub struct Reference {
    pub host: String,
    pub repository: String,
    /// A tag, or a digest if the name has one.
    pub version: String,
}

impl Reference {
    pub fn parse(name: &str) -> Result<Self> {
        let full = canonical(name);
        let (host, path) = match full.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => {
                (first, rest.to_owned())
            }
            Some(_) => (HUB, full.clone()),
            None => (HUB, format!("library/{full}")),
        };
        let (tagged, digest) = path.split_once('@').map_or((&*path, None), |it| (it.0, Some(it.1)));
        let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
        let version = digest.unwrap_or(tag);
        // Each part goes into a URL as it is.
        let is_plain = |part: &str, more: &str| {
            part.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
                && part
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "._-".contains(it) || more.contains(it))
        };
        if !(is_plain(host, ":")
            && is_plain(version, ":")
            && repository.split('/').all(|it| is_plain(it, "")))
        {
            return Err(Error::new("that is not an image's name")
                .hint("write it as [HOST/]NAME[:TAG][@DIGEST]"));
        }
        Ok(Self { host: host.into(), repository: repository.into(), version: version.into() })
    }

    /// As Docker does, only a registry on this machine is spoken to without TLS.
    pub fn origin(&self) -> String {
        let name = self.host.split(':').next().unwrap_or_default();
        match name {
            HUB => "https://registry-1.docker.io".into(),
            _ if name == "localhost"
                || name.parse().is_ok_and(|it: std::net::Ipv4Addr| it.is_loopback()) =>
            {
                format!("http://{}", self.host)
            }
            _ => format!("https://{}", self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        for (name, expected) in [
            ("debian", "https://registry-1.docker.io library/debian latest"),
            ("someone/task:2025", "https://registry-1.docker.io someone/task 2025"),
            (
                "docker.io/library/python:3.12@sha256:ab",
                "https://registry-1.docker.io library/python sha256:ab",
            ),
            ("images.example/a/b@sha256:ab", "https://images.example a/b sha256:ab"),
            ("localhost:5000/a", "http://localhost:5000 a latest"),
            ("127.0.0.1.example/a:1", "https://127.0.0.1.example a 1"),
        ] {
            let read = Reference::parse(name).unwrap();
            assert_eq!(format!("{} {} {}", read.origin(), read.repository, read.version), expected);
        }
        for name in ["a/../b", "a?b", "a:b/c/", "a b", "", "a:"] {
            assert!(Reference::parse(name).is_err(), "{name}");
        }
    }
}
