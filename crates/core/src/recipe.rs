use serde::{Deserialize, Serialize};

use crate::{Digest, Error};

/// How an image is made: a named image, and steps on top of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The base image as the task names it, with global `ARG`s already substituted.
    pub from: String,
    pub steps: Vec<Step>,
    /// The folder that [`Operation::Copy`] reads.
    pub context: Option<Digest>,
    /// Present, in place of steps, when only a container engine's own builder can build it.
    pub foreign: Option<Foreign>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    /// Names the syntax that we cannot build.
    pub why: Error,
    pub dockerfile: String,
    pub target: Option<String>,
    pub arguments: crate::Env,
}

impl Recipe {
    pub fn named(image: impl Into<String>) -> Self {
        Self { from: image.into(), steps: Vec::new(), context: None, foreign: None }
    }

    /// The same wherever on disk the recipe was read from.
    pub fn digest(&self) -> Digest {
        let operations: Vec<_> = self.steps.iter().map(|step| &step.operation).collect();
        Digest::of_value(&(&self.from, operations, self.context))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// `file:line`, for messages.
    pub place: String,
    pub operation: Operation,
}

/// Except in `Run`, each string is one Dockerfile word as written: its quotes, escapes and
/// variables are resolved during the build, because they depend on the base image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// The shell form arrives as `["/bin/sh", "-c", text]`.
    Run(Vec<String>),
    Copy {
        sources: Vec<String>,
        destination: String,
    },
    Env(Vec<(String, String)>),
    Arg {
        name: String,
        default: Option<String>,
    },
    Workdir(String),
    User(String),
}
