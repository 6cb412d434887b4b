//! Requests that the harness itself makes.

use std::sync::Arc;
use std::time::Duration;

use trialrun_core::{Context, Result};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// The settings of a client that trusts what this machine trusts.
pub fn client() -> ureq::config::ConfigBuilder<ureq::typestate::AgentScope> {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|it| Certificate::from_der(it).to_owned()).collect();
    #[expect(deprecated, reason = "the gateway uses ring too, and it builds without CMake")]
    let ciphers = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(ciphers)
        .root_certs(RootCerts::new_with_certs(&roots));
    let config = Agent::config_builder().tls_config(tls.build());
    config.timeout_connect(PATIENCE).timeout_per_read(PATIENCE).timeout_per_write(PATIENCE)
}

/// Fails if there is more than `max_bytes` of it.
pub fn download(url: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let answer = Agent::from(client().build()).get(url).call();
    let read = answer.and_then(|it| it.into_body().with_config().limit(max_bytes).read_to_vec());
    read.context("cannot download it")
}
