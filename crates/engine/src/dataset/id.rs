use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trialrun_core::Error;

use crate::run::check_plain;

/// `NAME@VERSION`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DatasetId(String);

impl DatasetId {
    pub fn name(&self) -> &str {
        self.0.split_once('@').map_or(&self.0, |it| it.0)
    }

    /// What reads one of its tasks.
    pub fn source_of(&self, task: &str) -> String {
        format!("{self}/{task}")
    }
}

impl FromStr for DatasetId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, version) = text.split_once('@').unwrap_or((text, ""));
        check_plain(name).and(check_plain(version)).map_err(|error| Error {
            message: format!("`{text:.220}` is not of the form NAME@VERSION, as core@1.0 is"),
            ..error
        })?;
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for DatasetId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl fmt::Display for DatasetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
