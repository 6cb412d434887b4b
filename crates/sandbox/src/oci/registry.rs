//! A client for the OCI distribution protocol.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use trialrun_core::{Context, Error, Result};
use ureq::http::{Request, Response, StatusCode};
use ureq::{Agent, Body};

use super::reference::Reference;
use super::{MANIFEST, Manifest, Parts, Source, Verified, credentials, document};
use crate::web::client;

const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// Seconds before each further try, where the registry names none.
const PAUSES: [u64; 3] = [1, 3, 9];
const MAX_PAUSE_SEC: u64 = 30;

pub struct Registry<'a> {
    reference: Reference,
    docker_config: Option<&'a Path>,
    agent: Agent,
    authorization: RefCell<Option<String>>,
}

impl<'a> Registry<'a> {
    pub fn new(name: &str, docker_config: Option<&'a Path>) -> Result<Self> {
        let reference = Reference::parse(name)?;
        let mut config = client().http_status_as_error(false);
        if reference.origin().starts_with("http:") {
            config = config.proxy(None);
        }
        Ok(Self {
            reference,
            docker_config,
            agent: config.build().into(),
            authorization: RefCell::default(),
        })
    }

    /// What the name itself points to.
    pub fn top(&self) -> Result<Manifest> {
        let version = &self.reference.version;
        let stream = self.manifest(version)?;
        if version.contains(':') {
            document(Verified::new(stream, version))
        } else {
            document(stream)
        }
    }

    pub fn push(&self, parts: &Parts) -> Result<()> {
        let Some(((_, manifest), blobs)) = parts.split_last() else { return Ok(()) };
        for (blob, file) in blobs {
            if self.send("HEAD", &self.url("blobs", &blob.digest), None).is_ok() {
                continue;
            }
            let opened = self.send("POST", &self.url("blobs", "uploads/"), None)?;
            let place = header(&opened, "location")
                .ok_or_else(|| Error::new("the registry named no place to upload to"))?;
            let origin =
                if place.starts_with('/') { self.reference.origin() } else { String::new() };
            let url = format!(
                "{origin}{place}{}digest={}",
                if place.contains('?') { '&' } else { '?' },
                blob.digest
            );
            self.send("PUT", &url, Some((file, "application/octet-stream")))?;
        }
        self.send(
            "PUT",
            &self.url("manifests", &self.reference.version),
            Some((manifest, MANIFEST)),
        )
        .map(drop)
    }

    fn url(&self, kind: &str, name: &str) -> String {
        format!("{}/v2/{}/{kind}/{name}", self.reference.origin(), self.reference.repository)
    }

    /// Logs in when asked to, and waits out a registry that is busy.
    fn send(&self, method: &str, url: &str, body: Option<(&File, &str)>) -> Result<Response<Body>> {
        let (mut pauses, mut has_logged_in) = (PAUSES.into_iter(), false);
        loop {
            let sent = self.send_once(method, url, body);
            let asked_pause = match &sent {
                Ok(answer) if answer.status() == StatusCode::UNAUTHORIZED && !has_logged_in => {
                    self.authorization.replace(
                        self.log_in(header(answer, "www-authenticate").unwrap_or_default())?,
                    );
                    has_logged_in = true;
                    continue;
                }
                Ok(answer)
                    if answer.status().is_server_error()
                        || answer.status() == StatusCode::TOO_MANY_REQUESTS =>
                {
                    header(answer, "retry-after").and_then(|it| it.parse().ok())
                }
                Err(ureq::Error::Timeout(_) | ureq::Error::Protocol(_)) => None,
                Err(ureq::Error::Io(error))
                    if matches!(
                        error.kind(),
                        std::io::ErrorKind::ConnectionReset | std::io::ErrorKind::UnexpectedEof
                    ) =>
                {
                    None
                }
                _ => return self.accept(sent),
            };
            match pauses
                .next()
                .map(|usual| asked_pause.unwrap_or(usual))
                .filter(|it| *it <= MAX_PAUSE_SEC)
            {
                Some(seconds) => std::thread::sleep(Duration::from_secs(seconds)),
                None => return self.accept(sent),
            }
        }
    }

    fn send_once(
        &self,
        method: &str,
        url: &str,
        body: Option<(&File, &str)>,
    ) -> Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url).header("accept", ACCEPTED);
        // An upload's address is the registry's to choose, and may be another host's.
        let is_own =
            url.strip_prefix(&self.reference.origin()).is_some_and(|path| path.starts_with('/'));
        if let Some(authorization) = self.authorization.borrow().as_ref().filter(|_| is_own) {
            request = request.header("authorization", authorization);
        }
        match body {
            Some((mut file, kind)) => {
                file.rewind()?;
                self.agent.run(request.header("content-type", kind).body(file)?)
            }
            None if method == "POST" => self.agent.run(request.body(&[0; 0])?),
            None => self.agent.run(request.body(())?),
        }
    }

    fn accept(&self, sent: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
        let host = &self.reference.host;
        let answer = sent.context(format_args!("cannot reach {host}"))?;
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let said: Value = document(answer.into_body().into_reader()).unwrap_or_default();
        let said = said["errors"][0]["message"]
            .as_str()
            .map(|it| format!(": {it:.200}"))
            .unwrap_or_default();
        let error = Error::new(format!("{host} answered {status}{said}"));
        Err(match status.as_u16() {
            401 | 403 | 429 => {
                error.hint(format!("check the name, and log in with `docker login {host}`"))
            }
            _ => error,
        })
    }

    /// Answers a challenge with the value for the `authorization` header.
    fn log_in(&self, challenge: &str) -> Result<Option<String>> {
        let login = credentials::stored(self.docker_config, &self.reference.host)?;
        let value = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
        let Some(realm) = value("realm").filter(|_| challenge.to_lowercase().starts_with("bearer"))
        else {
            return Ok(login);
        };
        let mut request = self
            .agent
            .get(realm)
            .query_pairs(["service", "scope"].into_iter().filter_map(|it| Some((it, value(it)?))));
        let is_safe = realm.starts_with("https:") || self.reference.origin().starts_with("http:");
        if let Some(login) = login.filter(|_| is_safe) {
            request = request.header("authorization", login);
        }
        let granted: Value = document(self.accept(request.call())?.into_body().into_reader())?;
        Ok(granted["token"]
            .as_str()
            .or(granted["access_token"].as_str())
            .map(|it| format!("Bearer {it}")))
    }

    fn get(&self, kind: &str, name: &str) -> Result<Box<dyn Read + '_>> {
        if !name.chars().all(|it| it.is_ascii_alphanumeric() || "._-:".contains(it)) {
            return Err(Error::new("its description holds a digest that is none"));
        }
        Ok(Box::new(self.send("GET", &self.url(kind, name), None)?.into_body().into_reader()))
    }
}

impl Source for Registry<'_> {
    fn manifest(&self, digest: &str) -> Result<Box<dyn Read + '_>> {
        self.get("manifests", digest)
    }

    fn blob(&self, digest: &str) -> Result<Box<dyn Read + '_>> {
        self.get("blobs", digest)
    }
}

fn header<'a>(answer: &'a Response<Body>, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}
