//! Who may ask: whoever has the token, by this server's own name, from no other site's page.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use data_encoding::HEXLOWER;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use trialrun_core::{Context, Digest, Error, Result};

use super::request::{HOME, cookie, header};
use super::{Failure, Request};

const COOKIE: &str = "trialrun";

pub struct Guard {
    pub address: SocketAddr,
    token: String,
    /// The path that a browser's pages are under. A cookie goes to every port of a host, but only
    /// with this path, which the servers and pages of other ports do not know.
    pub home: String,
}

impl Guard {
    pub fn new(address: SocketAddr) -> Result<Self> {
        let secret = |bytes| -> Result<String> {
            let mut random = vec![0; bytes];
            getrandom::fill(&mut random).context("cannot make a token")?;
            Ok(HEXLOWER.encode(&random))
        };
        Ok(Self { address, token: secret(24)?, home: format!("{HOME}{}", secret(8)?) })
    }

    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?token={}", self.token)
    }

    /// Gives the cookie to set, if the token came in the address.
    pub fn admit(&self, head: &Parts, request: &mut Request) -> Result<Option<String>, Failure> {
        let refuse =
            |status, why: &str, hint: &str| Err(Failure::new(status, Error::new(why).hint(hint)));
        let reopen = "open the address that `trialrun web` printed";
        let Some(host) = header(head, "host").filter(|it| self.is_own(it)) else {
            return refuse(403, "that is not this server's name", reopen);
        };
        let origin = head.headers.get("origin");
        if origin.is_some_and(|it| *it != *format!("http://{host}")) {
            return refuse(403, "this request comes from another site's page", reopen);
        }
        // Comparing digests takes no longer for a nearly right guess.
        let is_token = |it: &str| Digest::of(it.as_bytes()) == Digest::of(self.token.as_bytes());
        let (token, home) = (&self.token, &self.home);
        if request.take("token").is_some_and(|it| is_token(&it)) {
            return Ok(Some(format!("{COOKIE}={token}; Path={home}; HttpOnly; SameSite=Strict")));
        }
        let bearer = header(head, "authorization").and_then(|it| it.strip_prefix("Bearer "));
        if bearer.is_some_and(is_token) {
            return Ok(None);
        }
        if request.home != *home || !cookie(head, COOKIE).is_some_and(|it| is_token(&it)) {
            let hint = format!("{reopen}, or send its token as `Authorization: Bearer TOKEN`");
            return refuse(401, "the token is missing, or is not this server's", &hint);
        }
        // In case a page on another port was given a copied address.
        let site = header(head, "sec-fetch-site");
        let is_visit = header(head, "sec-fetch-dest") == Some("document");
        let is_foreign = site.is_some_and(|it| it.ends_with("-site")) && !is_visit;
        if is_foreign || (request.is_post && origin.is_none()) {
            return refuse(403, "this request does not come from the workbench's pages", reopen);
        }
        Ok(None)
    }

    /// Any other name could be someone else's, pointed here. The port may be a tunnel's.
    fn is_own(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let (name, own) = (authority.host(), self.address.ip());
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address == own || own.is_unspecified(),
            Err(_) => name.eq_ignore_ascii_case("localhost"),
        }
    }
}
