//! S3, for threads that block.

use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{
    ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use trialrun_core::{Context, Error, Result};

const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const ROLE: &str = "TRIALRUN_BUCKET_ROLE";

/// Of two with one meaning, the later wins.
const SETTINGS: [&str; 13] = [
    "AWS_SESSION_TOKEN",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_ALLOW_HTTP",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

const PART_BYTES: usize = 16 << 20;

/// Hears why a request failed, and says whether to make it again.
type Patience = Arc<dyn Fn(&Error) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Bucket {
    /// `s3://BUCKET/PREFIX`, in one spelling.
    pub url: String,
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    runtime: Handle,
    patience: Patience,
    was_out: Arc<AtomicBool>,
    saw_damage: Arc<AtomicBool>,
}

/// The bucket's name and the prefix.
fn parse(url: &str) -> Result<(&str, Path)> {
    let parts = url.trim().strip_prefix("s3://").map(|it| it.split_once('/').unwrap_or((it, "")));
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    let parts =
        parts.filter(|it| is_name(it.0)).and_then(|it| Some((it.0, Path::parse(it.1).ok()?)));
    parts
        .ok_or_else(|| Error::new("this is not a bucket's address").hint("give s3://BUCKET/PREFIX"))
}

/// With no keys the client would ask the machine's metadata service, so that must be asked for.
fn settings(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Vec<(&'static str, String)>> {
    let get = |name: &str| lookup(name).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    let takes_role = get(ROLE).is_some_and(|it| it == "1" || it == "true");
    if let Some(unset) = KEYS.iter().find(|it| get(it).is_none()).filter(|_| !takes_role) {
        return Err(Error::new(format!("the bucket needs {unset}, which is not set"))
            .hint(format!("set it, or set {ROLE}=true to use this machine's or pod's own role")));
    }
    let all =
        Vec::from_iter(KEYS.into_iter().chain(SETTINGS).filter_map(|it| Some((it, get(it)?))));
    let is_plain = all.iter().any(|it| it.0.contains("ENDPOINT") && it.1.starts_with("http://"));
    if is_plain && get("AWS_ALLOW_HTTP").is_none() {
        return Err(Error::new("the bucket's endpoint is not encrypted")
            .hint("use https://, or set AWS_ALLOW_HTTP=true"));
    }
    Ok(all)
}

impl Bucket {
    pub fn open(
        url: &str,
        lookup: &dyn Fn(&str) -> Option<String>,
        runtime: Handle,
    ) -> Result<Self> {
        let (name, prefix) = parse(url)?;
        // A layer may take any time, so it is silence that ends a request.
        let client =
            ClientOptions::new().with_timeout_disabled().with_read_timeout(Duration::from_secs(60));
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_client_options(client)
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() });
        for (name, value) in settings(lookup)? {
            builder = builder.with_config(name.to_lowercase().parse().context(name)?, value);
        }
        let url = format!("s3://{name}/{prefix}");
        let store = Arc::new(builder.build().context(format_args!("cannot use {url}"))?);
        let (patience, (was_out, saw_damage)) = (Arc::new(|_: &Error| false), Default::default());
        Ok(Self { url, store, prefix, runtime, patience, was_out, saw_damage })
    }

    /// The same bucket, trying each request again for as long as `patience` says.
    pub fn with(&self, patience: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        let (was_out, saw_damage) = Default::default();
        Self { patience: Arc::new(patience), was_out, saw_damage, ..self.clone() }
    }

    /// Whether a request was given up, which says nothing of what it was for.
    pub fn was_out(&self) -> bool {
        self.was_out.load(Ordering::Relaxed)
    }

    /// Whether an object was missing or damaged, so that asking again would not help.
    pub fn saw_damage(&self) -> bool {
        self.saw_damage.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        self.put("probe", &mut std::io::Cursor::new("trialrun checks that it may write here\n"))
            .map_err(|it| it.hint("check that the bucket exists, and the AWS_* variables"))
    }

    /// Says whether there is such an object. `out` is written from its start.
    pub fn read(&self, key: &str, out: &mut (impl Write + Seek)) -> Result<bool> {
        self.request(async || {
            let mut parts = match self.store.get(&self.path(key)).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(false),
                found => found?.into_stream(),
            };
            out.rewind()?;
            while let Some(part) = parts.try_next().await? {
                out.write_all(&part)?;
            }
            Ok(true)
        })
    }

    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let mut out = std::io::Cursor::new(Vec::new());
        Ok(self.read(key, &mut out)?.then(|| out.into_inner()))
    }

    pub fn put(&self, key: &str, content: &mut (impl Read + Seek)) -> Result<()> {
        self.request(async || {
            content.rewind()?;
            let mut next = || {
                let mut part = Vec::new();
                content.by_ref().take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)
            };
            let mut part = next()?;
            if part.len() < PART_BYTES {
                return Ok(self.store.put(&self.path(key), part.into()).await.map(drop)?);
            }
            let upload = self.store.put_multipart(&self.path(key)).await?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
            while !part.is_empty() {
                upload.wait_for_capacity(4).await?;
                upload.put(part.into());
                part = next()?;
            }
            Ok(upload.finish().await.map(drop)?)
        })
    }

    pub fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.get(key)?.map(|it| serde_json::from_slice(&it)).transpose();
        value.map_err(|_| self.damaged(key))
    }

    pub fn put_json(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).expect("our values have string keys");
        self.put(key, &mut std::io::Cursor::new(json))
    }

    pub fn has(&self, key: &str) -> Result<bool> {
        self.request(async || match self.store.head(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        })
    }

    /// The rest of each key under `folder`, with a tag that changes when the object does.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, Option<String>)>> {
        let folder = self.path(folder);
        let all: Vec<ObjectMeta> =
            self.request(async || Ok(self.store.list(Some(&folder)).try_collect().await?))?;
        let rest = |it: ObjectMeta| {
            Some((Path::from_iter(it.location.prefix_match(&folder)?).to_string(), it.e_tag))
        };
        Ok(all.into_iter().filter_map(rest).collect())
    }

    pub fn damaged(&self, key: &str) -> Error {
        self.saw_damage.store(true, Ordering::Relaxed);
        Error::new(format!("{key} in {} is missing or damaged", self.url))
            .hint("delete it if it is there; `trialrun resume` then sends what the run needs again")
    }

    fn path(&self, key: &str) -> Path {
        self.prefix.parts().chain(key.split('/').map(Into::into)).collect()
    }

    fn request<T>(
        &self,
        mut make: impl AsyncFnMut() -> Result<T, Box<dyn std::error::Error>>,
    ) -> Result<T> {
        loop {
            let made = self.runtime.block_on(make());
            match made.context(format_args!("cannot use {}", self.url)) {
                Err(error) if (self.patience)(&error) => std::thread::sleep(Duration::from_secs(1)),
                made => return made.inspect_err(|_| self.was_out.store(true, Ordering::Relaxed)),
            }
        }
    }
}

#[cfg(test)]
impl Bucket {
    pub fn in_memory(runtime: &tokio::runtime::Runtime) -> Self {
        Self {
            url: "s3://test/here".into(),
            store: Arc::new(object_store::memory::InMemory::new()),
            prefix: "here".into(),
            runtime: runtime.handle().clone(),
            patience: Arc::new(|_| false),
            was_out: Arc::default(),
            saw_damage: Arc::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(variables: &[(&str, &str)]) -> Result<usize> {
        let lookup = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        settings(&lookup).map(|it| it.len())
    }

    #[test]
    fn the_machines_own_role_is_used_only_when_asked_for() {
        let (id, secret) = ((KEYS[0], "id"), (KEYS[1], "secret"));
        for lacking in [&[][..], &[id], &[id, (KEYS[1], " ")], &[(ROLE, "false")]] {
            assert!(given(lacking).unwrap_err().hint.unwrap().contains(ROLE));
        }
        assert_eq!((given(&[id, secret]), given(&[(ROLE, "true")])), (Ok(2), Ok(0)));
        assert!(given(&[id, secret, ("AWS_ENDPOINT", "http://s3.test")]).is_err());
    }

    #[test]
    fn every_variable_is_one_that_the_client_knows() {
        for name in KEYS.into_iter().chain(SETTINGS) {
            name.to_lowercase().parse::<object_store::aws::AmazonS3ConfigKey>().unwrap();
        }
    }

    #[test]
    fn an_address_has_one_spelling() {
        assert_eq!(parse("s3://b/p/q/"), Ok(("b", "p/q".into())));
        assert_eq!(parse("s3://b"), parse("s3://b/"));
        for bad in ["b/p", "s3://", "s3://key:secret@b/p", "s3://b/../p", "https://b/p"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
