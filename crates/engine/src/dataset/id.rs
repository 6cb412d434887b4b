use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trialrun_core::Error;

const MAX_PART_CHARS: usize = 100;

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
        let is_plain = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|it| it.is_alphanumeric() || "._-+".contains(it))
                && part.chars().count() <= MAX_PART_CHARS
        };
        match text.split_once('@') {
            Some((name, version)) if is_plain(name) && is_plain(version) => Ok(Self(text.into())),
            _ => Err(Error::new(format!("`{text:.220}` is not of the form NAME@VERSION")).hint(format!(
                "each part is up to {MAX_PART_CHARS} letters, digits and . _ - +, as in core@1.0"
            ))),
        }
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
