//! What `fuzz/` asks of this crate's private parsers. Nothing here opens a socket.

use std::sync::{Arc, LazyLock};

use hyper::{HeaderMap, Request};
use trialrun_core::{Blobs, Model, Network, Timestamp, Usage};

use crate::address::{Policy, Rules, Zone, is_local_name, plain_name, unlisted};
use crate::answer::{Reply, event_of};
use crate::blot::{Blot, blot_events};
use crate::bridge::events::Decoder;
use crate::price::Price;
use crate::protocol::{Endpoint, Protocol};
use crate::record::{Call, Recorder, recorded_calls};
use crate::request::{Ask, clear};
use crate::usage::Meter;
use crate::{egress, net, trouble};

const PROTOCOLS: [Protocol; 4] =
    [Protocol::Chat, Protocol::Responses, Protocol::Messages, Protocol::Gemini];

static PRICE: LazyLock<Price> =
    LazyLock::new(|| Price::listed(&"openai/gpt-5".parse().unwrap()).unwrap());

fn model() -> Model {
    "openai/m".parse().unwrap()
}

/// A request's `METHOD TARGET`, and then an allow-list, a line each.
pub fn hosts(text: &str) {
    let mut lines = text.lines();
    let (method, target) = lines.next().and_then(|it| it.split_once(' ')).unwrap_or_default();
    let _ = Endpoint::of_path(target);
    let allow_hosts = Vec::from_iter(lines.map(String::from));
    let rules = Rules::new(&Policy { allow_hosts: allow_hosts.clone(), private: false });
    let Ok(request) = Request::builder().method(method).uri(target).body(()) else { return };
    let Some(url) = egress::target(&request) else { return };
    let name = plain_name(net::host(&url));
    assert!(!name.contains(|it: char| it.is_control() || " /@".contains(it)));
    let _ = (net::port(&url), is_local_name(&name));
    assert!(unlisted(&Network::Allowlist(Vec::new()), &name).is_some());
    let _ = unlisted(&Network::Allowlist(allow_hosts), &name);
    if let (Ok(rules), Ok(address)) = (rules, name.parse::<std::net::IpAddr>()) {
        let refusal = rules.refusal(&name, address, Zone::of(address, &[]));
        assert!(refusal.is_some() || !address.to_canonical().is_loopback());
    }
}

/// What is sent on must itself pass, unchanged.
pub fn request(body: &[u8]) {
    for protocol in PROTOCOLS {
        let ask = Ask::own(protocol, &model(), ().into());
        let ask = Ask { body: body.to_vec().into(), ..ask };
        let Ok(once) = clear(ask, &[model()], false) else { continue };
        let sent = once.ask.body.clone();
        let twice = clear(once.ask, &[model()], false).map_err(|it| it.why).unwrap();
        assert_eq!(twice.ask.body, sent);
    }
}

/// A provider's answer, streamed or not.
pub fn answer(text: &str) {
    let whole = serde_json::from_str(text).ok();
    let events = Vec::from_iter(text.lines().filter_map(event_of).chain(whole));
    for protocol in PROTOCOLS {
        let _ = Reply::read(protocol, text);
        let mut meter = Meter::new(protocol);
        events.iter().for_each(|it| meter.read(it));
        meter.finish();
        let cost = PRICE.cost(&meter.tokens());
        assert!(cost.is_finite() && cost >= 0.0, "{cost}");
    }
    for event in &events {
        assert!(trouble::status_within(event).is_none_or(|it| (400..600).contains(&it)));
        let _ = trouble::concludes(event);
    }
    assert!(!trouble::message(text).contains(char::is_control));
    let _ = (trouble::Kind::of(400, text, false), trouble::retry_after(&HeaderMap::new(), text));
    let blot: Blot = Arc::new(|text| text.replace("secret", "******"));
    assert!(!blot_events(text.into(), &blot).contains("secret"));
}

/// Requests and answers by turns, a line each. The first line's length picks the protocol.
pub fn recording(text: &str, blobs: &dyn Blobs) {
    let lines = Vec::from_iter(text.lines());
    let Some((first, lines)) = lines.split_first() else { return };
    let call = |(number, [request, answer]): (u32, &[&str; 2])| Call {
        number,
        endpoint: Endpoint::generate(PROTOCOLS[first.len() % 4]),
        model: model(),
        started: Timestamp::UNIX_EPOCH,
        duration_ms: 1.0,
        request: (*request).into(),
        status: 200,
        answer: (*answer).into(),
        streamed: false,
        usage: Usage::default(),
        over_budget: None,
        role: None,
        of_try: None,
    };
    let calls = Vec::from_iter((1..).zip(lines.as_chunks().0).map(call));
    let mut recorder = Recorder::default();
    calls.iter().for_each(|it| recorder.add(it.clone()));
    if let (Some(stored), None) = recorder.store(blobs) {
        assert_eq!(recorded_calls(blobs, stored).unwrap(), calls);
    }
    crate::trajectory(&calls, "", "", "", "");
    // A recording may also come from someone's archive.
    let foreign = blobs.put(&zstd::bulk::compress(text.as_bytes(), 1).unwrap()).unwrap();
    let _ = recorded_calls(blobs, foreign);
}

/// A remote MCP server's stream.
pub fn events(stream: &[u8]) {
    let read = |stream: &[u8], size| {
        let mut decoder = Decoder::default();
        stream.chunks(size).for_each(|it| decoder.feed(it));
        decoder.ready
    };
    let whole = read(stream, usize::MAX);
    assert_eq!(read(stream, 1 + stream.len() % 7), whole);
    for end in ["\n", "\r\n", "\r"] {
        let event = |data: &String| data.lines().map(|it| format!("data: {it}{end}")).collect();
        let sent = String::from_iter(whole.iter().flat_map(|it| [event(it), end.to_owned()]));
        assert_eq!(read(format!("\u{feff}{sent}").as_bytes(), 3), whole);
    }
}
