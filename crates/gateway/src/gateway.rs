//! What a run's trials share: settings, providers, prices and the run's budget.

use std::collections::{BTreeMap, HashMap};
use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use trialrun_core::{Error, Model, Network, Remote, Result};

use crate::address::Zone;
use crate::budget::Purse;
use crate::net::Net;
use crate::route::{Provider, Route};
use crate::upstream::Upstream;
use crate::{Bridge, Egress, Policy, Price, Protocol, RouteConfig, Session, Terms, lock};

/// Gives a variable's value, from the environment or `.env`.
pub type Lookup = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub struct Config {
    pub lookup: Lookup,
    /// Replaces every provider's address.
    pub base_url: Option<String>,
    pub routes: BTreeMap<String, RouteConfig>,
    /// By `PROVIDER/MODEL`.
    pub prices: BTreeMap<String, Price>,
    pub run_budget_usd: Option<f64>,
    pub already_spent_usd: f64,
    /// Their answers come from recordings, so they pass every check.
    pub replayed: Vec<Model>,
    /// Once set, the harness waits for none of its own calls, and makes no more.
    pub cancelled: Arc<AtomicBool>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            lookup: Arc::new(|_| None),
            base_url: None,
            routes: BTreeMap::new(),
            prices: BTreeMap::new(),
            run_budget_usd: None,
            already_spent_usd: 0.0,
            replayed: Vec::new(),
            cancelled: Arc::default(),
        }
    }
}

impl Config {
    /// A blank variable, as `.env.example` has them, is unset.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        (self.lookup)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn first_variable(&self, names: &[impl AsRef<str>]) -> Option<String> {
        names.iter().find_map(|name| self.variable(name.as_ref()))
    }

    fn seconds(&self, name: &str, default: u64) -> Result<Duration> {
        let Some(text) = self.variable(name) else { return Ok(Duration::from_secs(default)) };
        let seconds = text.parse().ok().filter(|seconds| (0.0..=1e6).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            Error::new(format!("{name} is `{text}`")).hint("give seconds, from 0 to 1000000")
        })
    }

    /// How long one call waits out a provider's errors.
    pub(crate) fn patience(&self) -> Result<Duration> {
        self.seconds("TRIALRUN_PROVIDER_PATIENCE_SEC", 300)
    }

    /// How long closing a session waits for the calls in flight.
    pub(crate) fn settle_time(&self) -> Result<Duration> {
        self.seconds("TRIALRUN_PROVIDER_SETTLE_SEC", 10)
    }
}

/// Cheap to clone; clones share everything.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) config: Arc<Config>,
    pub(crate) purse: Arc<Purse>,
    net: Arc<Net>,
    upstreams: Arc<Mutex<HashMap<String, Arc<Upstream>>>>,
    listed_prices: Arc<Mutex<HashMap<Model, Option<Price>>>>,
}

impl Gateway {
    pub fn new(config: Config) -> Self {
        let config = Arc::new(config);
        Self {
            purse: Purse::new(config.run_budget_usd, config.already_spent_usd),
            net: Arc::new(Net::new(config.clone())),
            upstreams: Arc::default(),
            listed_prices: Arc::default(),
            config,
        }
    }

    /// Whether the model can be called, as far as can be told without the network.
    pub fn check(&self, model: &Model) -> Result<()> {
        self.config.patience()?;
        self.config.settle_time()?;
        if self.config.replayed.contains(model) {
            return Ok(());
        }
        self.upstream(model)?;
        if self.price(model).is_some_and(|price| !price.is_valid()) {
            return Err(Error::new(format!("the price of {model} is negative or not a number"))
                .hint("prices are in USD per million tokens"));
        }
        if self.config.run_budget_usd.is_some() {
            self.check_price(model)?;
        }
        Ok(())
    }

    /// Whether a cost cap can be applied to the model.
    pub fn check_price(&self, model: &Model) -> Result<()> {
        let is_known = self.config.replayed.contains(model) || self.price(model).is_some();
        is_known.then_some(()).ok_or_else(|| {
            Error::new(format!("cannot cap the cost of {model}, since its price is unknown")).hint(
                format!(
                    "cap tokens with --max-tokens, or give `input` and `output` in USD per million \
                 tokens under [prices.\"{model}\"] in the config file"
                ),
            )
        })
    }

    /// Preferred first.
    pub fn protocols(&self, model: &Model) -> Vec<Protocol> {
        let own = Provider::configured(&model.provider, &self.config).protocols().to_vec();
        let others = Protocol::ALL.into_iter().filter(|it| !own.contains(it));
        own.iter().copied().chain(others.filter(|_| self.config.replayed.contains(model))).collect()
    }

    pub fn price(&self, model: &Model) -> Option<Price> {
        let mut mine = self.config.prices.iter();
        if let Some((_, price)) = mine.find(|(name, _)| name.parse().as_ref() == Ok(model)) {
            return Some(price.clone());
        }
        let mut listed = lock(&self.listed_prices);
        listed.entry(model.clone()).or_insert_with(|| Price::listed(model)).clone()
    }

    /// What counts against the run's budget: known costs, and estimates for unmetered calls.
    pub fn spent_usd(&self) -> f64 {
        self.purse.spent()
    }

    /// Counts what the run has spent on other machines since this was last called.
    pub fn add_spent(&self, usd: f64) {
        self.purse.add(usd);
    }

    /// The same gateway, for work that is stopped apart from the rest.
    pub fn cancelled_by(&self, cancelled: Arc<AtomicBool>) -> Self {
        Self { config: Arc::new(Config { cancelled, ..(*self.config).clone() }), ..self.clone() }
    }

    pub fn budget_spent(&self) -> bool {
        self.purse.is_empty()
    }

    /// As [`is_provider_key`](crate::is_provider_key), and also for the config file's providers.
    pub fn is_provider_key(&self, name: &str) -> bool {
        let mut configured = self.config.routes.keys();
        crate::is_provider_key(name)
            || configured
                .any(|route| Provider::configured(route, &self.config).key_variable() == name)
    }

    pub fn session(&self, terms: Terms) -> Result<Session> {
        Session::open(self, terms)
    }

    pub fn egress(&self, listener: TcpListener, policy: Policy) -> Result<Egress> {
        Egress::start(self.net.clone(), listener, &policy, Zone::on_this_host, Network::Public)
    }

    /// One that lets nothing through until it is given a network.
    pub fn closed_egress(&self, listener: TcpListener, policy: Policy) -> Result<Egress> {
        Egress::start(self.net.clone(), listener, &policy, Zone::on_this_host, Network::None)
    }

    /// With `is_proxied`, the sandbox's half of the bridge connects to the egress proxy.
    pub fn bridge(
        &self,
        listener: TcpListener,
        remote: &Remote,
        is_proxied: bool,
    ) -> Result<Bridge> {
        Bridge::start(self.net.clone(), listener, remote, is_proxied)
    }

    pub(crate) fn upstream(&self, model: &Model) -> Result<Arc<Upstream>> {
        let name = Provider::built_in(&model.provider).map_or(&model.provider, |known| &known.name);
        let mut upstreams = lock(&self.upstreams);
        if !upstreams.contains_key(name) {
            let route = Route::new(&model.provider, &self.config)?;
            upstreams.insert(name.clone(), Arc::new(Upstream::new(route, self.net.clone())?));
        }
        Ok(upstreams[name].clone())
    }
}
