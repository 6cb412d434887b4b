//! What `docker login` has stored for a registry.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use data_encoding::BASE64;
use serde_json::Value;
use trialrun_core::{Context, Result};

use super::reference::HUB;

/// The value of a `Basic` authorization header, if `docker_config` has or names a login for `host`.
pub fn stored(docker_config: Option<&Path>, host: &str) -> Result<Option<String>> {
    let Some(path) = docker_config.filter(|it| it.exists()) else { return Ok(None) };
    let action = format!("cannot read {}", path.display());
    let config: Value =
        serde_json::from_slice(&std::fs::read(path).context(&action)?).context(&action)?;
    let server = if host == HUB { "https://index.docker.io/v1/" } else { host };
    let helper = config["credHelpers"][server].as_str().or(config["credsStore"].as_str());
    let bare = |name: &str| {
        name.rsplit("://").next().and_then(|it| it.split('/').next()).map(String::from)
    };
    let inline = config["auths"]
        .as_object()
        .into_iter()
        .flatten()
        .find(|(name, _)| bare(name) == bare(server));
    let inline = inline.and_then(|(_, login)| login["auth"].as_str()).filter(|it| !it.is_empty());
    Ok(helper
        .and_then(|it| from_helper(it, server))
        .or(inline.map(String::from))
        .map(|it| format!("Basic {it}")))
}

/// A helper that is missing, or has no login, leaves the pull anonymous.
fn from_helper(helper: &str, server: &str) -> Option<String> {
    let mut command = Command::new(format!("docker-credential-{helper}"));
    let mut child = command
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let _ = child.stdin.take()?.write_all(server.as_bytes());
    let login: Value = serde_json::from_slice(&child.wait_with_output().ok()?.stdout).ok()?;
    let pair = format!("{}:{}", login["Username"].as_str()?, login["Secret"].as_str()?);
    Some(BASE64.encode(pair.as_bytes()))
}
