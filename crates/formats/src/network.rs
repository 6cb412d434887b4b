//! `network_mode` and `allowed_hosts`.

use std::net::IpAddr;

use ipnet::IpNet;
use trialrun_core::Network;

use crate::document::Value;

/// That of an environment table.
pub fn baseline(table: &Value) -> Network {
    let flag = table.get("allow_internet");
    let legacy = flag.boolean().map(|open| if open { Network::Public } else { Network::None });
    let network = declared(table).or(legacy.clone()).unwrap_or(Network::Public);
    if legacy.is_some_and(|legacy| legacy != network) {
        flag.warn(format!("`{}` is overruled by `network_mode`", flag.name), "remove one of them");
    }
    network
}

pub fn declared(table: &Value) -> Option<Network> {
    let (mode, hosts) = (table.get("network_mode"), table.get("allowed_hosts"));
    let chosen = mode.choice(&[
        ("public", Some(Network::Public)),
        ("no-network", Some(Network::None)),
        ("allowlist", None),
    ]);
    if chosen != Some(None) {
        if hosts.asks_for_something() {
            let message = format!("`{}` needs network_mode = \"allowlist\" beside it", hosts.name);
            hosts.error(message, "set that, or remove this key");
        }
        return chosen.flatten();
    }
    let entry = |(text, value): (&str, Value)| {
        let expected = "names, `*.suffix` patterns, addresses or ranges, with no port or path";
        value.expect(entry(text), expected, r#"["pypi.org", "*.github.com", "192.0.2.0/24"]"#)
    };
    let mut entries: Vec<_> = hosts.strings().into_iter().filter_map(entry).collect();
    entries.sort();
    entries.dedup();
    Some(if entries.is_empty() { Network::None } else { Network::Allowlist(entries) })
}

fn entry(text: &str) -> Option<String> {
    let text = text.trim().trim_end_matches('.').to_ascii_lowercase();
    if let Ok(range) = text.parse::<IpNet>() {
        return (range == range.trunc()).then(|| range.to_string());
    }
    if let Ok(address) = text.parse::<IpAddr>() {
        return Some(address.to_string());
    }
    let is_label = |label: &str| {
        let is_plain = label.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
        is_plain && (1..=63).contains(&label.len()) && label == label.trim_matches('-')
    };
    let name = text.strip_prefix("*.").unwrap_or(&text);
    (name.split('.').all(is_label) && name.parse::<IpAddr>().is_err()).then_some(text)
}
