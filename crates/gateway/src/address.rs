//! Which addresses a sandbox may reach.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use trialrun_core::{Error, Network, Result};

/// Public addresses are always open. This says which private ones are too.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policy {
    /// Names, `*.suffix` patterns, addresses and CIDR ranges.
    pub allow_hosts: Vec<String>,
    /// Opens every private range, for image builds.
    pub private: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Zone {
    Public,
    Private,
    /// The host itself, link-local addresses and cloud metadata services.
    Forbidden,
}

const FORBIDDEN: &str = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255/32 \
    100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 \
    fe80::/10 ff00::/8 fd00:ec2::/32 fd20:ce::254/128 64:ff9b:1::/48 2001::/32";
const PRIVATE: &str = "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 \
    198.18.0.0/15 240.0.0.0/4 fc00::/7 fec0::/10";

impl Zone {
    /// `own` holds the addresses of the host's interfaces.
    pub fn of(address: IpAddr, own: &[IpAddr]) -> Self {
        static RANGES: LazyLock<[Vec<IpNet>; 2]> = LazyLock::new(|| {
            let parse = |range: &str| range.parse().expect("a valid range");
            [FORBIDDEN, PRIVATE].map(|ranges| ranges.split_whitespace().map(parse).collect())
        });
        let plain = unwrapped(address);
        let [forbidden, private] =
            RANGES.each_ref().map(|ranges| ranges.iter().any(|range| range.contains(&plain)));
        if forbidden || own.contains(&address) || own.contains(&plain) {
            Self::Forbidden
        } else if private {
            Self::Private
        } else {
            Self::Public
        }
    }

    pub fn on_this_host(address: IpAddr) -> Self {
        match if_addrs::get_if_addrs() {
            Ok(interfaces) => {
                Self::of(address, &interfaces.iter().map(|one| one.ip()).collect::<Vec<_>>())
            }
            Err(_) => Self::Forbidden,
        }
    }
}

/// The IPv4 address inside a mapped, compatible, translated, NAT64 or 6to4 one. `::` and `::1`
/// come out in 0.0.0.0/8.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

/// Whether a host is, by its looks, on this machine or its private network.
pub(crate) fn is_local_name(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => Zone::of(address, &[]) != Zone::Public,
        Err(_) => {
            let suffixes = [".localhost", ".local", ".internal", ".lan", ".home.arpa"];
            // No top-level domain starts with a digit, but an address such as `127.1` ends so.
            let is_domain = |(_, last): (_, &str)| last.starts_with(char::is_alphabetic);
            !host.rsplit_once('.').is_some_and(is_domain)
                || suffixes.iter().any(|suffix| host.ends_with(suffix))
        }
    }
}

/// In lower case, without a final dot.
pub(crate) fn plain_name(host: &str) -> String {
    host.trim().trim_end_matches('.').to_lowercase()
}

enum Entry {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Range(IpNet),
}

impl Entry {
    fn names(&self, name: &str) -> bool {
        match self {
            Self::Name(allowed) => name == allowed,
            Self::Suffix(suffix) => name.ends_with(suffix),
            Self::Range(_) => false,
        }
    }

    fn holds(&self, address: IpAddr) -> bool {
        matches!(self, Self::Range(range) if range.contains(&unwrapped(address)))
    }

    fn parse(text: &str) -> Result<Self> {
        let name = plain_name(text);
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>().map(IpNet::from);
        let never = || {
            Error::new(format!("--allow-host {text}: a sandbox can never reach this"))
                .hint("the host and link-local addresses stay closed; use another machine")
        };
        if let Ok(range) = address.or_else(|_| name.parse()) {
            let ends = [range.network(), range.broadcast()];
            let closed = range.prefix_len() >= 8
                && ends.into_iter().all(|end| Zone::of(end, &[]) == Zone::Forbidden);
            return if closed { Err(never()) } else { Ok(Self::Range(range)) };
        }
        let labels = name.strip_prefix("*.").unwrap_or(&name);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        if !labels.split('.').all(is_label) || labels.chars().all(|c| "0123456789.".contains(c)) {
            let error = Error::new(format!("--allow-host {text}: not a name, address or range"));
            return Err(error.hint("write db.corp, *.corp or 10.1.0.0/16, with no scheme or port"));
        }
        if name == "localhost" {
            return Err(never());
        }
        Ok(name.strip_prefix('*').map_or(Self::Name(name.clone()), |end| Self::Suffix(end.into())))
    }
}

/// Why `host`, a name or an address as it was asked for, is not in this network.
pub(crate) fn unlisted(network: &Network, host: &str) -> Option<&'static str> {
    let Network::Allowlist(listed) = network else {
        return (*network == Network::None).then_some("the task has no network in this phase");
    };
    let covers = |entry: Entry| host.parse().map_or(entry.names(host), |it| entry.holds(it));
    let is_listed = listed.iter().flat_map(|text| Entry::parse(text)).any(covers);
    (!is_listed).then_some("it is not on the task's allow-list")
}

impl Policy {
    pub fn check(&self) -> Result<()> {
        Rules::new(self).map(drop)
    }
}

pub(crate) struct Rules {
    entries: Vec<Entry>,
    private: bool,
}

impl Rules {
    pub fn new(policy: &Policy) -> Result<Self> {
        let entries = policy.allow_hosts.iter().map(|text| Entry::parse(text));
        Ok(Self { entries: entries.collect::<Result<_>>()?, private: policy.private })
    }

    /// Whether this name may lead to a private address.
    pub fn trusts(&self, name: &str) -> bool {
        self.private || self.entries.iter().any(|entry| entry.names(name))
    }

    /// Why `name`, which resolved to `address`, may not be reached.
    pub fn refusal(&self, name: &str, address: IpAddr, zone: Zone) -> Option<&'static str> {
        let covers = |entry: &Entry| entry.holds(address);
        match zone {
            Zone::Public => None,
            Zone::Private if self.trusts(name) || self.entries.iter().any(covers) => None,
            Zone::Private => Some(PRIVATE_REFUSAL),
            Zone::Forbidden => Some("the host itself and link-local addresses are never reachable"),
        }
    }
}

pub(crate) const PRIVATE_REFUSAL: &str = "a private address needs --allow-host";

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(entries: &[&str]) -> Policy {
        Policy { allow_hosts: entries.iter().map(|&entry| entry.into()).collect(), private: false }
    }

    #[test]
    fn zones_see_through_wrapped_addresses() {
        let own = ["198.51.100.4".parse().unwrap(), "2001:db8::4".parse().unwrap()];
        for (zone, addresses) in [
            (Zone::Public, "203.0.113.9 192.0.2.1 2001:db8::1 ::ffff:203.0.113.9 172.32.0.1"),
            (Zone::Public, "64:ff9b::203.0.113.9"),
            (Zone::Private, "10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1"),
            (Zone::Private, "64:ff9b::10.0.0.1 2002:c0a8:1::1"),
            (Zone::Forbidden, "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: 169.254.1.1 fe80::1 224.0.0.1"),
            (Zone::Forbidden, "::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::169.254.1.1 2002:7f00:1::"),
            (Zone::Forbidden, "198.51.100.4 ::ffff:198.51.100.4 2001:db8::4"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(Zone::of(address.parse().unwrap(), &own), zone, "{address}");
            }
        }
    }

    #[test]
    fn entries_open_private_addresses_and_nothing_forbidden() {
        let rules = Rules::new(&policy(&["DB.corp.", "*.mirror.corp", "10.1.0.0/16"])).unwrap();
        let open = |rules: &Rules, name, address: &str| {
            let address = address.parse().unwrap();
            rules.refusal(name, address, Zone::of(address, &[])).is_none()
        };
        assert!(open(&rules, "db.corp", "10.9.0.1"));
        assert!(open(&rules, "a.mirror.corp", "10.9.0.1"));
        assert!(open(&rules, "any", "::ffff:10.1.0.1"));
        assert!(!open(&rules, "xmirror.corp", "10.9.0.1"));
        assert!(!open(&rules, "db.corp", "127.0.0.1"));
        let build = Rules::new(&Policy { private: true, ..policy(&["0.0.0.0/0"]) }).unwrap();
        assert!(open(&build, "any", "192.168.0.1"));
        assert!(!open(&build, "any", "169.254.1.1"));
    }

    #[test]
    fn an_allow_list_opens_only_what_it_names() {
        let listed = ["pypi.org", "*.example.com", "203.0.113.0/24", "localhost"];
        let network = Network::Allowlist(listed.map(Into::into).into());
        for host in ["pypi.org", "a.b.example.com", "203.0.113.9", "::ffff:203.0.113.9"] {
            assert_eq!(unlisted(&network, host), None, "{host}");
        }
        for host in ["a.pypi.org", "example.com", "xexample.com", "203.0.114.1", "localhost"] {
            assert!(unlisted(&network, host).is_some(), "{host}");
        }
    }

    #[test]
    fn local_names_are_told_from_public_ones() {
        for host in ["gpu-box", "db.internal", "127.1", "10.0.0.1", "[::1]"] {
            assert!(is_local_name(host), "{host}");
        }
        for host in ["1.example", "203.0.113.9"] {
            assert!(!is_local_name(host), "{host}");
        }
    }

    #[test]
    fn entries_that_could_never_work_are_refused() {
        for entry in
            ["", "*", "http://a.b", "a.b:80", "10.0.0.0/33", "10.0.0.256", "localhost", "::1"]
        {
            assert!(policy(&[entry]).check().is_err(), "{entry}");
        }
        assert_eq!(policy(&["[fd00::1]", "fd00::/8", "10.0.0.1", "my_host"]).check(), Ok(()));
    }
}
