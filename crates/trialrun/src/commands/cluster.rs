//! The flags that name a cluster, and the way to it. Only this file knows of the feature.

use std::sync::atomic::AtomicBool;

use trialrun_core::{Error, Result};
use trialrun_engine::remote::{Cluster, Host, Submission};
use trialrun_store::Store;

use crate::project::Project;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct PlaceFlags {
    /// The Temporal server that hands trials to workers
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<String>,

    /// Where tasks, images and results pass between machines
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    bucket: Option<String>,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    #[command(flatten)]
    pub place: PlaceFlags,

    /// Leave the run to the cluster; `resume` collects its results
    #[arg(long)]
    pub detach: bool,

    /// Run on this machine, whatever the settings or the run say
    #[arg(long, conflicts_with_all = ["cluster", "bucket", "detach"])]
    pub local: bool,

    #[arg(skip)]
    #[cfg_attr(not(feature = "cluster"), allow(dead_code))]
    only_cancels: bool,
}

#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub struct Place {
    address: String,
    bucket: String,
}

impl PlaceFlags {
    /// The flags' word, then the run's, then the settings'.
    pub fn find(
        &self,
        project: &Project,
        submission: Option<&Submission>,
    ) -> Result<Option<Place>> {
        let config = &project.config;
        let address =
            [self.cluster.as_ref(), submission.map(|it| &it.address), config.cluster.as_ref()];
        let bucket =
            [self.bucket.as_ref(), submission.map(|it| &it.bucket), config.bucket.as_ref()];
        match [address, bucket].map(|it| it.into_iter().flatten().next().cloned()) {
            [None, _] if self.bucket.is_none() => Ok(None),
            _ if cfg!(not(feature = "cluster")) => Err(not_built()),
            [Some(address), Some(bucket)] => Ok(Some(Place { address, bucket })),
            _ => Err(incomplete()),
        }
    }

    pub fn require(&self, project: &Project) -> Result<Place> {
        let lacking = if cfg!(feature = "cluster") { incomplete } else { not_built };
        self.find(project, None)?.ok_or_else(lacking)
    }
}

impl ClusterFlags {
    pub fn to_cancel() -> Self {
        Self { only_cancels: true, ..Self::default() }
    }

    /// Nothing, for a run on this machine. One that has results to come needs its cluster anyway.
    pub fn connect(
        &self,
        project: &Project,
        submission: Option<&Submission>,
    ) -> Result<Option<Box<dyn Cluster>>> {
        if self.local && submission.is_none_or(|it| it.is_collected) {
            return Ok(None);
        }
        match self.place.find(project, submission)? {
            None if self.detach => Err(incomplete().during("--detach is for a run on a cluster")),
            place => place.map(|it| it.connect(project, self)).transpose(),
        }
    }
}

/// Where the run's trials were sent, if results are still to come from there.
pub fn open_submission(store: &Store, run: &str) -> Result<Option<Submission>> {
    Submission::open(store, &store.run(Some(run))?)
}

fn incomplete() -> Error {
    Error::new("a cluster needs both its address and its bucket")
        .hint("give --cluster HOST:PORT and --bucket s3://BUCKET/PREFIX")
}

fn not_built() -> Error {
    Error::new("this trialrun was built without clusters")
        .hint("build it with `cargo install --locked --path crates/trialrun --features cluster`")
}

#[cfg(feature = "cluster")]
impl Place {
    fn target(self, project: &Project) -> trialrun_cluster::Target {
        let Self { address, bucket } = self;
        trialrun_cluster::Target { address, bucket, lookup: project.lookup.clone() }
    }

    fn connect(self, project: &Project, flags: &ClusterFlags) -> Result<Box<dyn Cluster>> {
        let target = self.target(project);
        Ok(Box::new(trialrun_cluster::Submitter::connect(
            &target,
            flags.detach,
            flags.only_cancels,
        )?))
    }

    pub fn serve(
        self,
        project: &Project,
        name: Option<String>,
        host: Host,
        signalled: &AtomicBool,
    ) -> Result<()> {
        let log = Box::new(|line: &str| crate::view::log(&crate::view::one_line(line)));
        let cache = project.sandbox_options()?.cache;
        trialrun_cluster::work(&self.target(project), name, host, &cache, signalled, log)
    }
}

#[cfg(not(feature = "cluster"))]
impl Place {
    fn connect(self, _: &Project, _: &ClusterFlags) -> Result<Box<dyn Cluster>> {
        Err(not_built())
    }

    pub fn serve(self, _: &Project, _: Option<String>, _: Host, _: &AtomicBool) -> Result<()> {
        Err(not_built())
    }
}
