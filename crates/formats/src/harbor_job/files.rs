//! Reads below a job's folder: plain files of bounded size, reached through no link.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use regex::bytes::Regex;
use serde::de::DeserializeOwned;
use trialrun_core::{Error, Output, Result};

use crate::text::decode;

const MAX_FILE_MB: u64 = 64;

#[derive(Clone)]
pub struct Inside {
    root: PathBuf,
    below: PathBuf,
    secrets: Option<Regex>,
}

impl Inside {
    /// The secrets are taken out of all that is read.
    pub fn new(root: &Path, secrets: &[String]) -> Result<Self> {
        let pattern = secrets.iter().map(|it| regex::escape(it)).reduce(|a, b| format!("{a}|{b}"));
        let secrets = pattern.map(|it| Regex::new(&it)).transpose();
        let secrets = secrets.map_err(|_| Error::new("the keys are too long to be masked"))?;
        Ok(Self { root: root.into(), below: PathBuf::new(), secrets })
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { below: self.below.join(name), ..self.clone() }
    }

    pub fn blame(&self, name: &str, error: Error) -> Error {
        error.at(self.root.join(&self.below).join(name).display(), None)
    }

    /// Nothing, if there is no such file.
    fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let refuse = |why: &str| Err(self.blame(name, Error::new(format!("`{name}` {why}"))));
        let (mut path, mut found) = (self.root.clone(), None);
        for part in self.below.join(name).components() {
            let Component::Normal(part) = part else { return refuse("lies outside the job") };
            path.push(part);
            match fs::symlink_metadata(&path) {
                Ok(it) if it.is_symlink() => {
                    return refuse("is behind a link, which is not followed");
                }
                Ok(it) => found = Some(it),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) => return refuse(&format!("cannot be read: {error}")),
            }
        }
        match found.filter(fs::Metadata::is_file) {
            None => refuse("is not a plain file"),
            Some(it) if it.len() > MAX_FILE_MB << 20 => {
                refuse(&format!("is over {MAX_FILE_MB} MB"))
            }
            Some(_) => fs::read(path)
                .map(|it| Some(self.masked(it)))
                .or_else(|it| refuse(&format!("cannot be read: {it}"))),
        }
    }

    fn masked(&self, bytes: Vec<u8>) -> Vec<u8> {
        match &self.secrets {
            Some(secrets) => secrets.replace_all(&bytes, b"(masked)").into(),
            None => bytes,
        }
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.root.join(&self.below).join(name);
        self.bytes(name)?.map(|bytes| parse(&bytes, &path)).transpose()
    }
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T> {
    serde_json::from_str(&decode(bytes, path)?).map_err(|error| {
        let name = path.file_name().unwrap_or_default().display();
        Error::new(format!("`{name}` is not as Harbor writes it: {:.300}", error.to_string()))
            .at(path.display(), Some(error.line()))
    })
}

/// The file of that name in each of the folders, one after the other.
pub fn log(folders: &[Inside], name: &str, note: &mut impl FnMut(Error)) -> Option<Output> {
    let mut output = Output::default();
    for folder in folders {
        output.push(&folder.bytes(name).map_err(&mut *note).ok().flatten().unwrap_or_default());
    }
    (output.size() > 0).then_some(output)
}
