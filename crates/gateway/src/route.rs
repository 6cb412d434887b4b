//! Where each provider's API is, and the key for it.

use std::sync::LazyLock;

use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use trialrun_core::{Error, Result};

use crate::{Config, Endpoint, Protocol, address};

/// A built-in provider.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    /// The variables that may hold the key, the usual one first.
    pub keys: Vec<String>,
    /// The variables that may hold the base URL, the usual one first.
    pub url_variables: Vec<String>,
    alias: Option<String>,
    base_url: Option<String>,
    /// Replaces the protocol's own header for the key.
    key_header: Option<String>,
    /// What this provider's clients expect after the host in a base URL.
    agent_path: String,
    /// Where the OpenAI protocols are, if not under `/v1`.
    openai_path: Option<String>,
    protocols: Vec<Protocol>,
    /// The protocol that imitators of this provider are surest to have, if not its first.
    elsewhere: Option<Protocol>,
    /// Models are named `MAKER/MODEL` and cost what the maker charges.
    pub(crate) makers_prices: bool,
}

/// A provider in the config file: a new one, or changes to a built-in one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RouteConfig {
    pub base_url: Option<String>,
    /// The name of the variable that holds the key.
    #[serde(alias = "key")]
    pub key_variable: Option<String>,
    /// Preferred first.
    pub protocols: Vec<Protocol>,
}

pub fn providers() -> &'static [Provider] {
    static PROVIDERS: LazyLock<Vec<Provider>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../data/routes.json")).expect("routes.json is valid")
    });
    &PROVIDERS
}

/// Whether this variable is a built-in provider's key.
pub fn is_provider_key(name: &str) -> bool {
    providers().iter().any(|provider| provider.keys.iter().any(|key| key == name))
}

impl Provider {
    /// The usual variable for the key.
    pub fn key_variable(&self) -> &str {
        &self.keys[0]
    }

    pub(crate) fn built_in(name: &str) -> Option<&'static Self> {
        providers().iter().find(|known| known.name == name || known.alias.as_deref() == Some(name))
    }

    /// The provider of this name, with the user's settings applied.
    pub(crate) fn configured(name: &str, config: &Config) -> Self {
        let mut provider = Self::built_in(name).cloned().unwrap_or_else(|| {
            let stem = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            Self {
                name: name.to_owned(),
                keys: vec![format!("{stem}_API_KEY")],
                url_variables: vec![format!("{stem}_BASE_URL")],
                agent_path: "/v1".into(),
                ..Self::default()
            }
        });
        let mine = config.routes.iter().find(|(key, _)| {
            key.eq_ignore_ascii_case(name) || key.eq_ignore_ascii_case(&provider.name)
        });
        let mine = mine.map(|(_, route)| route.clone()).unwrap_or_default();
        let custom = (config.base_url.clone())
            .or_else(|| config.first_variable(&provider.url_variables))
            .or(mine.base_url);
        if let Some(custom) = custom {
            let host = |url: &str| url.split('/').nth(2).map(str::to_owned);
            let is_own = provider.base_url.as_deref().map(host) == Some(host(&custom));
            if !is_own {
                let mut all = Vec::new();
                let order = provider.elsewhere.iter().chain(&provider.protocols);
                for protocol in order.chain(&Protocol::ALL) {
                    if !all.contains(protocol) {
                        all.push(*protocol);
                    }
                }
                provider.protocols = all;
            }
            provider.base_url = Some(custom);
        }
        if !mine.protocols.is_empty() {
            provider.protocols = mine.protocols;
        }
        if let Some(key) = mine.key_variable {
            provider.keys = vec![key];
        }
        provider
    }

    pub(crate) fn protocols(&self) -> &[Protocol] {
        &self.protocols
    }

    /// This provider's variables, pointed at the gateway.
    pub(crate) fn agent_variables(&self, gateway: &str, token: &str) -> Vec<(String, String)> {
        let url = format!("{gateway}{}", self.agent_path);
        let urls = self.url_variables.iter().map(|name| (name.clone(), url.clone()));
        urls.chain(self.keys.iter().map(|name| (name.clone(), token.to_owned()))).collect()
    }
}

/// A provider that can be called.
pub(crate) struct Route {
    pub provider: Provider,
    pub base: Uri,
    pub key: Option<String>,
}

impl Route {
    pub fn new(name: &str, config: &Config) -> Result<Self> {
        let provider = Provider::configured(name, config);
        let Some(base_url) = &provider.base_url else {
            let ways = format!("give --base-url or set {}", provider.url_variables[0]);
            let names: Vec<_> = providers().iter().map(|known| known.name.as_str()).collect();
            return Err(match Provider::built_in(name) {
                Some(_) => Error::new(format!("provider `{name}` needs a base URL")).hint(ways),
                None => Error::new(format!("unknown provider `{name}`"))
                    .hint(format!("use one of {}; for another, {ways}", names.join(", "))),
            });
        };
        let base = parse_base_url(base_url).map_err(|e| e.during(format!("provider `{name}`")))?;
        let variable = provider.key_variable();
        if !variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Error::new(format!("provider `{name}`: `key_variable` is not a name"))
                .hint("give the name of a variable, and put the key itself in .env"));
        }
        let key = config.first_variable(&provider.keys);
        if key.is_none() && !address::is_local_name(base.host().unwrap_or_default()) {
            return Err(Error::new(format!(
                "provider `{name}` needs a key, and {variable} is not set"
            ))
            .hint(format!("set {variable} in the environment or in .env")));
        }
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::new(format!(
                "{variable} holds a space or a character outside ASCII"
            ))
            .hint("copy the key again, with nothing around it"));
        }
        Ok(Self { provider, base, key })
    }

    /// The path and query of an endpoint. Nothing of the agent's own path is in it.
    pub fn path(&self, endpoint: Endpoint, model: &str, query: Option<&str>) -> String {
        let base = self.base.path().trim_end_matches('/');
        let base = Endpoint::of_path(base).map_or(base, |(_, before)| before);
        let own_path = self.provider.openai_path.as_deref();
        let root = own_path.and_then(|path| base.strip_suffix(path)).unwrap_or_else(|| {
            base.rsplit_once('/')
                .filter(|(_, last)| is_version(last))
                .map_or(base, |(root, _)| root)
        });
        let start = match (endpoint.protocol, own_path) {
            (Protocol::Messages, _) => format!("{root}/v1"),
            (Protocol::Gemini, _) => format!("{root}/v1beta/models/{model}"),
            (_, Some(path)) if path.starts_with(root) => path.to_owned(),
            _ if base.split('/').any(is_version) => base.to_owned(),
            _ => format!("{base}/v1"),
        };
        let query = self.base.query().into_iter().chain(query).collect::<Vec<_>>().join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        format!("{start}{}{mark}{query}", endpoint.path_end())
    }

    pub fn key_header(&self, protocol: Protocol) -> Option<(HeaderName, HeaderValue)> {
        let key = self.key.as_ref()?;
        let name = self.provider.key_header.as_deref().unwrap_or(match protocol {
            Protocol::Chat | Protocol::Responses => "authorization",
            Protocol::Messages => "x-api-key",
            Protocol::Gemini => "x-goog-api-key",
        });
        let scheme = if name == AUTHORIZATION { "Bearer " } else { "" };
        Some((name.parse().ok()?, format!("{scheme}{key}").parse().ok()?))
    }

    /// `text` without the key. A very short one is a stand-in, such as `ollama`, that may well be
    /// an ordinary word of the text.
    pub fn redact(&self, mut text: String) -> String {
        if let Some(key) = self.key.as_ref().filter(|key| key.len() >= 8) {
            for form in [key, &key.replace('/', "\\/")] {
                if text.contains(form) {
                    text = text.replace(form, "[redacted]");
                }
            }
        }
        text
    }
}

fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn parse_base_url(text: &str) -> Result<Uri> {
    let url = text.trim().parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|h| !h.is_empty())
    });
    // The URL is not repeated, since it may hold a secret.
    let url = url.ok_or_else(|| {
        Error::new("the base URL is not an http:// or https:// address")
            .hint("write it like http://localhost:8080/v1")
    })?;
    if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err(Error::new("the base URL holds a user name or password")
            .hint("put the secret in the provider's key variable"));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use Protocol::*;

    fn route(provider: &str, base_url: Option<&str>) -> Route {
        let lookup = Arc::new(|name: &str| name.ends_with("KEY").then(|| "key".into()));
        let config = Config { lookup, base_url: base_url.map(Into::into), ..Config::default() };
        Route::new(provider, &config).unwrap()
    }

    #[test]
    fn base_urls_lead_to_the_endpoint_however_they_are_written() {
        let chat = "/v1/chat/completions";
        for (provider, base, protocol, path) in [
            ("openai", None, Responses, "/v1/responses"),
            ("openai", Some("http://h"), Chat, chat),
            ("openai", Some(" http://h/ "), Chat, chat),
            ("openai", Some("http://h/v1/"), Chat, chat),
            ("openai", Some("http://h/v1/chat/completions"), Chat, chat),
            ("openai", Some("http://h/v1"), Messages, "/v1/messages"),
            ("openai", Some("http://h/v1"), Gemini, "/v1beta/models/m:generateContent"),
            ("other", Some("http://h/api/paas/v4"), Chat, "/api/paas/v4/chat/completions"),
            ("other", Some("http://h/v1/me/openai"), Chat, "/v1/me/openai/chat/completions"),
            ("anthropic", Some("http://h/anthropic"), Messages, "/anthropic/v1/messages"),
            ("gemini", None, Chat, "/v1beta/openai/chat/completions"),
            ("google", Some("http://h/v1beta/openai/"), Gemini, "/v1beta/models/m:generateContent"),
            ("azure", Some("https://h/"), Responses, "/openai/v1/responses"),
            ("azure", Some("https://h/openai"), Responses, "/openai/v1/responses"),
            ("azure", Some("https://h/openai/v1?a=b"), Responses, "/openai/v1/responses?a=b"),
            ("openrouter", None, Messages, "/api/v1/messages"),
        ] {
            let got = route(provider, base).path(Endpoint::generate(protocol), "m", None);
            assert_eq!(got, path, "{provider} at {base:?}");
        }
    }

    #[test]
    fn another_server_may_speak_any_protocol() {
        let protocols = |name, base| route(name, base).provider.protocols;
        assert_eq!(protocols("openai", None), [Responses, Chat]);
        assert_eq!(protocols("openai", Some("https://api.openai.com/v1/")), [Responses, Chat]);
        assert_eq!(protocols("openai", Some("http://h")), Protocol::ALL);
        assert_eq!(protocols("anthropic", Some("http://h")), [Messages, Chat, Responses, Gemini]);
    }
}
