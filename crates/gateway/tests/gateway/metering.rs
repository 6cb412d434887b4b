use std::io::Read;

use serde_json::json;
use trialrun_gateway::*;
use trialrun_scripted::{Answer, Tokens};

use crate::rig::*;

#[test]
fn a_call_has_the_same_tokens_and_cost_in_every_convention() {
    let tokens = Tokens { input: 1000, cached: 800, cache_write: 0, output: 50, reasoning: 20 };
    for (protocol, stream) in every_form() {
        let rig = Rig::new(move |_| Answer::text("héllo wörld").usage(tokens));
        let (session, agent) = rig.open();
        let (path, body) = request(protocol, stream, "hi");
        assert_eq!(agent.post(path, body).0, 200);
        let metered = session.close();
        rig.assert_ledger(metered.usage);
        assert_usd(metered.usage.cost_usd, (200.0 + 80.0 + 30.0 * 5.0 + 20.0 * 8.0) / 1e6);
        assert_eq!(metered.last_message.as_deref(), Some("héllo wörld"), "{protocol} {stream}");
    }
}

#[test]
fn cache_writes_are_priced_apart() {
    let tokens = Tokens { input: 1000, cached: 500, cache_write: 400, ..Tokens::default() };
    for (protocol, stream) in every_form().filter(|form| form.0 != Protocol::Gemini) {
        let rig = Rig::new(move |_| Answer::text("ok").usage(tokens));
        let (session, agent) = rig.open();
        let (path, body) = request(protocol, stream, "hi");
        agent.post(path, body);
        let usage = session.close().usage;
        rig.assert_ledger(usage);
        assert_usd(usage.cost_usd, (100.0 + 50.0 + 500.0) / 1e6);
    }
}

#[test]
fn hour_long_writes_searches_and_compaction_are_charged() {
    let body = json!({"content": [], "usage": {
        "input_tokens": 10, "output_tokens": 1, "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
        "server_tool_use": {"web_search_requests": 2},
        "iterations": [
            {"type": "compaction", "input_tokens": 90, "output_tokens": 9},
            {"type": "message", "input_tokens": 10, "output_tokens": 1},
        ],
    }});
    let price = json!({"input": 1, "output": 5, "cache_write": 1.25, "cache_write_1h": 2, "web_searches": 10});
    let rig = Rig::with(
        move |_| Answer::raw(200, &[], &[&body.to_string()]),
        |config| {
            config.prices = [("openai/m".into(), serde_json::from_value(price).unwrap())].into()
        },
    );
    let (session, _) = rig.open();
    session.call(Protocol::Messages, json!({}), None).unwrap();
    assert_usd(session.close().usage.cost_usd, (100.0 + 50.0 + 125.0 + 400.0) / 1e6 + 0.02);
}

#[test]
fn searches_are_charged_as_each_provider_counts_them() {
    let steps = ["search", "open_page", "find_in_page", "search"]
        .map(|kind| json!({"type": "web_search_call", "action": {"type": kind}}));
    let grounded = |model| {
        json!({
            "modelVersion": model, "usageMetadata": {"promptTokenCount": 0},
            "candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "", "b", "c", "a"]}}],
        })
    };
    for (protocol, body, searches) in [
        (Protocol::Responses, json!({"output": steps, "usage": {"input_tokens": 0}}), 2.0),
        (Protocol::Gemini, grounded("gemini-2.5-pro"), 1.0),
        (Protocol::Gemini, grounded("gemini-3-pro"), 3.0),
    ] {
        let price = Price { web_searches: Some(1000.0), ..Price::default() };
        let rig = Rig::with(
            move |_| Answer::raw(200, &[], &[&body.to_string()]),
            |config| config.prices = [("openai/m".into(), price)].into(),
        );
        let (session, _) = rig.open();
        session.call(protocol, json!({}), None).unwrap();
        assert_usd(session.close().usage.cost_usd, searches);
    }
}

#[test]
fn cache_writes_are_seen_through_a_translating_proxy() {
    let usage =
        json!({"prompt_tokens": 500, "completion_tokens": 0, "cache_creation_input_tokens": 400});
    let rig = Rig::new(move |_| Answer::raw(200, &[], &[&json!({"usage": usage}).to_string()]));
    let (session, agent) = rig.open();
    agent.say("hi");
    assert_usd(session.close().usage.cost_usd, (100.0 + 500.0) / 1e6);
}

#[test]
fn an_unknown_cost_is_not_zero() {
    let unpriced = Rig::with(|_| Answer::text("ok"), |config| config.prices.clear());
    let uncounted = Rig::new(|_| Answer::text("ok").without_usage());
    for (rig, unmetered) in [(unpriced, 0), (uncounted, 1)] {
        let (session, agent) = rig.open();
        agent.say("hi");
        let usage = session.close().usage;
        assert_eq!((usage.calls, usage.unmetered_calls, usage.cost_usd), (1, unmetered, None));
    }
}

#[test]
fn requests_and_answers_pass_unchanged() {
    for (protocol, stream) in every_form() {
        let script = |_: &_| Answer::text("one two").and_tool_call("run", json!({"a": 1}));
        let (rig, direct) = (Rig::new(script), trialrun_scripted::Server::start(script));
        let (_session, agent) = rig.open();
        let (path, mut body) = request(protocol, stream, "hi");
        let through = agent.post(path, &body);
        let (_, chunked) =
            answer(post(&direct.url(), path, "connection: close\r\n", &body.to_string()));
        let data = |text: &str| -> Vec<String> {
            text.lines().filter(|line| line.contains(':')).map(Into::into).collect()
        };
        assert_eq!(data(&through.1), data(&chunked), "{protocol} {stream}");
        if (protocol, stream) == (Protocol::Chat, true) {
            body["stream_options"] = json!({"include_usage": true});
        }
        let seen = &rig.server.requests()[0];
        assert_eq!((seen.path.as_str(), &seen.body), (path, &body));
    }
}

#[test]
fn a_stream_is_counted_when_the_agent_hangs_up() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(|_| Answer::text("a slow answer").pace(ms(20)));
        let (session, agent) = rig.open();
        let (path, body) = request(protocol, true, "hi");
        agent.send(path, "", &body.to_string()).read_exact(&mut [0; 12]).unwrap();
        let metered = session.close();
        rig.assert_ledger(metered.usage);
        assert_eq!((metered.usage.calls, metered.failure), (1, None));
    }
}

#[test]
fn a_call_that_outlasts_the_settling_time_is_unmetered() {
    let rig = Rig::with(
        |_| Answer::text("late").delay(ms(60_000)),
        |config| config.lookup = lookup(&[("TRIALRUN_PROVIDER_SETTLE_SEC", "0.05")]),
    );
    let (session, _) = rig.open();
    assert_eq!(session.call(Protocol::Chat, json!({}), Some(ms(200))), Err(CallError::OutOfTime));
    let Metered { usage, failure, .. } = session.close();
    assert_eq!((usage.calls, usage.unmetered_calls, usage.cost_usd, failure), (1, 1, None, None));
}

#[test]
fn no_call_is_added_after_the_close() {
    let rig = Rig::new(|_| Answer::text("ok").delay(ms(5)));
    let (session, agent) = rig.open();
    let (url, token) = (&agent.variables["TRIALRUN_GATEWAY"], &agent.variables["TRIALRUN_TOKEN"]);
    let body = r#"{"model":"m"}"#;
    let one = format!(
        "POST /v1/messages HTTP/1.1\r\nx-api-key: {token}\r\ncontent-length: 13\r\n\r\n{body}"
    );
    let mut stream = send(url, &one.repeat(300));
    wait_until(|| rig.server.ledger().calls >= 3);
    let usage = session.close().usage;
    let _ = stream.read_to_end(&mut Vec::new());
    rig.assert_ledger(usage);
    assert_eq!(rig.server.connections(), 1);
}

#[test]
fn a_conversation_uses_tools_on_every_protocol() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(|request| match &request.tool_results[..] {
            [] => Answer::shell(request, "ls").and_tool_call("bash", json!({"command": "pwd"})),
            results => Answer::text(format!("{}: {}", request.last_user_text, results.join("+"))),
        });
        let (session, _) = rig.open();
        let parameters = json!({"type": "object"});
        let bash = Tool { name: "bash".into(), description: "Runs it.".into(), parameters };
        let mut talk = Conversation::new(protocol, Some("Be brief."), vec![bash]);
        talk.user("look");
        let calls = talk.ask(&session, None).unwrap().tool_calls;
        assert_eq!(calls[0].arguments, Ok(json!({"command": "ls"})));
        talk.tool_results(calls.into_iter().zip(["a".to_owned(), "b".to_owned()]).collect());
        assert_eq!(talk.ask(&session, None).unwrap().text, "look: a+b", "{protocol}");
        let resent = rig.server.requests()[1].body.to_string();
        assert!(resent.contains("Be brief."));
        assert_eq!(resent.contains("thoughtSignature"), protocol == Protocol::Gemini);
        rig.assert_ledger(session.close().usage);
    }
}
