//! The way to Temporal and to the bucket.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::errors::ClientConnectError;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, NamespacedClient};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use tokio::runtime::Runtime;
use trialrun_core::{Context, Digest, Error, Result};
use trialrun_engine::remote::Lookup;

use crate::bucket::Bucket;
use crate::layout::build;

const PATIENCE: Duration = Duration::from_secs(15);

/// Those of Temporal's variables that `.env` may give too.
const VARIABLES: [&str; 7] = [
    "TEMPORAL_NAMESPACE",
    "TEMPORAL_API_KEY",
    "TEMPORAL_TLS",
    "TEMPORAL_TLS_CLIENT_CERT_PATH",
    "TEMPORAL_TLS_CLIENT_KEY_PATH",
    "TEMPORAL_TLS_SERVER_CA_CERT_PATH",
    "TEMPORAL_TLS_SERVER_NAME",
];

pub struct Target {
    /// Temporal's `HOST:PORT`.
    pub address: String,
    pub bucket: String,
    pub lookup: Lookup,
}

pub struct Link {
    pub address: String,
    pub client: Client,
    pub bucket: Bucket,
    /// Workers of another build or another bucket are on another, and never get these trials.
    pub queue: String,
    pub runtime: Runtime,
}

impl Link {
    pub fn open(Target { address, bucket, lookup }: &Target) -> Result<Self> {
        #[expect(deprecated, reason = "for lacking post-quantum keys, as in the gateway")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.context("cannot start a thread")?;
        let bucket = Bucket::open(bucket, &**lookup, runtime.handle().clone())?;
        let (options, namespace) = options(address, lookup)?;
        let hint = "check the address and the TEMPORAL_* variables";
        let connection =
            ask(&runtime, address, async { Connection::connect(options).await.map_err(told) });
        let client = Client::new(connection.map_err(|it| it.hint(hint))?, namespace);
        let queue = format!("trialrun-{}-{}", build(), Digest::of(bucket.url.as_bytes()).short());
        let client = client.context("cannot set up Temporal's client")?;
        let link = Self { address: address.clone(), client, bucket, queue, runtime };
        link.has_workers().map_err(|it| it.hint(hint)).map(|_| link)
    }

    pub fn ask<T, E: Display>(&self, request: impl Future<Output = Result<T, E>>) -> Result<T> {
        ask(&self.runtime, &self.address, request)
    }

    /// Temporal remembers one for some minutes after it has gone.
    pub fn has_workers(&self) -> Result<bool> {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue { name: self.queue.clone(), ..TaskQueue::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..Default::default()
        };
        let mut client = self.client.clone();
        let answer = self.ask(async {
            let answer = WorkflowService::describe_task_queue(&mut client, request.into_request());
            answer.await.map_err(|it| it.message().to_owned())
        })?;
        Ok(!answer.get_ref().pollers.is_empty())
    }
}

fn ask<T, E: Display>(
    runtime: &Runtime,
    address: &str,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let action = format!("cannot use Temporal at {address}");
    runtime
        .block_on(async { tokio::time::timeout(PATIENCE, request).await })
        .context(&action)?
        .context(&action)
}

fn told(error: ClientConnectError) -> String {
    match error {
        ClientConnectError::SystemInfoCallError(status) => status.message().into(),
        ClientConnectError::TonicTransportError(error) => root_cause(&error),
        other => other.to_string(),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn options(address: &str, lookup: &Lookup) -> Result<(ConnectionOptions, ClientOptions)> {
    if address.contains(['@', '?']) {
        return Err(Error::new("a cluster's address is HOST:PORT, and is stored with the run")
            .hint("give a key in TEMPORAL_API_KEY"));
    }
    let names = std::env::vars_os().filter_map(|it| it.0.into_string().ok());
    let names = names.filter(|it| it.starts_with("TEMPORAL_")).chain(VARIABLES.map(String::from));
    let mut variables: HashMap<_, _> = names
        .filter_map(|name| lookup(&name).filter(|it| !it.is_empty()).map(|value| (name, value)))
        .collect();
    variables.insert("TEMPORAL_ADDRESS".into(), address.into());
    let action = "cannot read Temporal's settings";
    let profile =
        load_client_config_profile(LoadClientConfigProfileOptions::default(), Some(&variables));
    let profile = profile.context(action)?;
    let namespace = ClientOptions::new(profile.namespace.as_deref().unwrap_or("default")).build();
    let mut options = ConnectionOptions::try_from(profile).context(action)?;
    options.identity = format!("{}@{}", std::process::id(), host_name());
    Ok((options, namespace))
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}
