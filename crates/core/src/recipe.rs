use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Digest, Env, Error, Operation, RunMount};

/// The image with no files, which is neither fetched nor aliased.
pub const SCRATCH: &str = "scratch";

/// How an image is made: a named image, and steps on top of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The base image as the task names it, with global `ARG`s already substituted.
    pub from: String,
    pub steps: Vec<Step>,
    /// The images that steps take files from. Each reads only those before it.
    #[serde(default)]
    pub stages: Vec<Stage>,
    /// The folder that a step reads if it names no stage.
    pub context: Option<Digest>,
    /// Present when only a container engine's own builder can build it. Steps go on top of that.
    pub foreign: Option<Foreign>,
    /// Built instead if `from` cannot be had. It has no fallback of its own.
    pub fallback: Option<Box<Recipe>>,
    /// Why the Dockerfile beside `from` is no fallback.
    #[serde(skip)]
    pub unsound_fallback: Option<Error>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub from: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// `file:line`, for messages.
    pub place: String,
    pub operation: Operation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    /// Names the syntax that we cannot build.
    pub why: Error,
    pub dockerfile: String,
    pub target: Option<String>,
    pub arguments: Env,
    /// The images that the text names, in order, each with the bytes that name it.
    pub images: Vec<(Range<usize>, String)>,
}

impl Foreign {
    /// The same, with other images named in its text.
    pub fn renamed(&self, rename: &dyn Fn(&str) -> String) -> Self {
        let (mut dockerfile, mut images, mut done) = (String::new(), Vec::new(), 0);
        for (bytes, name) in &self.images {
            dockerfile += self.dockerfile.get(done..bytes.start).unwrap_or_default();
            let name = rename(name);
            images.push((dockerfile.len()..dockerfile.len() + name.len(), name.clone()));
            dockerfile += &name;
            done = bytes.end;
        }
        dockerfile += self.dockerfile.get(done..).unwrap_or_default();
        Self { dockerfile, images, ..self.clone() }
    }
}

impl Recipe {
    pub fn named(image: impl Into<String>) -> Self {
        let (steps, stages, context, foreign, fallback, unsound_fallback) = Default::default();
        Self { from: image.into(), steps, stages, context, foreign, fallback, unsound_fallback }
    }

    /// Whether the named image is all that there is to it.
    pub fn is_only_a_name(&self) -> bool {
        self.steps.is_empty() && self.foreign.is_none()
    }

    /// The same wherever on disk the recipe was read from.
    pub fn digest(&self) -> Digest {
        let Self { from, steps, stages, context, foreign, fallback, unsound_fallback: _ } = self;
        let work = |steps: &[Step]| {
            Digest::of_value(&Vec::from_iter(steps.iter().map(|step| &step.operation)))
        };
        let stages: Vec<_> = stages.iter().map(|it| (&it.from, work(&it.steps))).collect();
        let foreign = foreign.as_ref().map(|it| (&it.dockerfile, &it.target, &it.arguments));
        let fallback = fallback.as_ref().map(|it| it.digest());
        Digest::of_value(&(from, work(steps), stages, context, foreign, fallback))
    }

    /// Every image that it is built from, leaving the fallback aside.
    pub fn bases(&self) -> BTreeSet<&str> {
        let foreign = self.foreign.iter().flat_map(|it| &it.images).map(|it| &it.1);
        let own = self.foreign.is_none().then_some(&self.from);
        let names = self.stages.iter().map(|it| &it.from).chain(own).chain(foreign);
        names.map(String::as_str).filter(|name| *name != SCRATCH).collect()
    }

    /// The same on other images, and with no fallback.
    pub fn with_bases(&self, rename: &dyn Fn(&str) -> String) -> Self {
        let rename = |name: &str| if name == SCRATCH { name.into() } else { rename(name) };
        let stage = |it: &Stage| Stage { from: rename(&it.from), steps: it.steps.clone() };
        Self {
            from: rename(&self.from),
            steps: self.steps.clone(),
            stages: self.stages.iter().map(stage).collect(),
            context: self.context,
            foreign: self.foreign.as_ref().map(|it| it.renamed(&rename)),
            fallback: None,
            unsound_fallback: None,
        }
    }

    /// Those of every stage, leaving the fallback aside.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|it| &it.steps).chain(&self.steps)
    }

    fn with_fallback(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.fallback.as_deref())
    }

    /// Every blob that building it may read.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let laid = |step: &Step| match step.operation {
            Operation::Lay { files, .. } => Some(files),
            _ => None,
        };
        self.with_fallback().flat_map(move |it| it.all_steps().filter_map(laid).chain(it.context))
    }

    /// The host variables from which its steps may take secrets.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let steps = self.with_fallback().flat_map(Self::all_steps);
        steps.flat_map(|it| it.operation.mounts()).flat_map(RunMount::variables)
    }

    /// Changes every `file:line` in it.
    pub fn edit_places(&mut self, edit: &dyn Fn(&mut String)) {
        let steps = self.stages.iter_mut().flat_map(|it| &mut it.steps).chain(&mut self.steps);
        let foreign = self.foreign.iter_mut().flat_map(|it| &mut it.why.place);
        let unsound = self.unsound_fallback.iter_mut().flat_map(|it| &mut it.place);
        steps.map(|step| &mut step.place).chain(foreign).chain(unsound).for_each(edit);
        self.fallback.iter_mut().for_each(|it| it.edit_places(edit));
    }
}
