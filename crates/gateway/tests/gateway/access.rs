use serde_json::json;
use trialrun_gateway::*;
use trialrun_scripted::Answer;

use crate::rig::*;

#[test]
fn the_agent_holds_a_token_and_the_provider_gets_the_key() {
    let rig = Rig::new(|_| Answer::text("ok"));
    let (_session, agent) = rig.open();
    let (url, token) = (&agent.variables["TRIALRUN_GATEWAY"], &agent.variables["TRIALRUN_TOKEN"]);
    assert_eq!(agent.variables["TRIALRUN_MODEL"], "m");
    assert_eq!(agent.variables["OPENAI_BASE_URL"], format!("{url}/v1"));
    assert_eq!(&agent.variables["ANTHROPIC_BASE_URL"], url);
    assert!(providers().iter().all(|provider| &agent.variables[provider.key_variable()] == token));
    for (protocol, header) in [
        (Protocol::Chat, "authorization"),
        (Protocol::Messages, "x-api-key"),
        (Protocol::Gemini, "x-goog-api-key"),
    ] {
        let (path, body) = request(protocol, false, "hi");
        let headers =
            format!("{header}: {token}\r\nopenai-organization: x\r\nanthropic-beta: y\r\n");
        assert_eq!(answer(post(url, path, &headers, &body.to_string())).0, 200);
        let seen = rig.server.requests().pop().unwrap().headers;
        assert!(seen[header].ends_with(KEY) && seen["anthropic-beta"] == "y");
        assert!(!seen.contains_key("openai-organization") && !format!("{seen:?}").contains(token));
    }
}

#[test]
fn a_token_reaches_only_its_own_session_models_and_inference() {
    let rig = Rig::new(|_| Answer::text("ok"));
    let auxiliary = vec!["openai/small".parse().unwrap()];
    let ((session, agent), (_other, stranger)) =
        (rig.open_with(Terms { auxiliary, ..rig.terms() }), rig.open());
    let header = format!("x-api-key: {}\r\n", stranger.variables["TRIALRUN_TOKEN"]);
    let url = &agent.variables["TRIALRUN_GATEWAY"];
    assert_eq!(answer(post(url, "/v1/messages", &header, r#"{"model":"m"}"#)).0, 401);
    for (path, body, status) in [
        ("/v1/files", r#"{"model":"m"}"#, 404),
        ("/v1/messages/batches", r#"{"model":"m"}"#, 404),
        ("/v1/messages", r#"{"model":"large"}"#, 403),
        ("/v1beta/models/large:generateContent", "{}", 403),
        ("/v1/messages", r#"{"model":"m","Model":"large"}"#, 400),
        ("/v1/chat/completions", r#"{"model":"m","models":["large"]}"#, 403),
        ("/v1/responses", r#"{"model":"m","background":true}"#, 403),
        ("/v1/responses", r#"{"model":"m""#, 400),
    ] {
        assert_eq!(agent.post(path, body).0, status, "{path} {body}");
    }
    assert_eq!(answer(send(url, "HEAD /api/hello HTTP/1.0\r\n\r\n")).0, 404);
    assert!(rig.server.requests().is_empty());
    assert_eq!(agent.post("/v1/messages/count_tokens", r#"{"model":"m"}"#).0, 200);
    assert_eq!(agent.post("/v1/messages", r#"{"model":"openai/small"}"#).0, 200);
    assert_eq!(rig.server.requests()[0].model, "small");
    let metered = session.close();
    assert_eq!((metered.usage.calls, metered.refused.len(), metered.failure), (1, 8, None));
}

#[test]
fn an_oversized_request_is_refused_before_it_is_read() {
    let rig = Rig::new(|_| Answer::text("ok"));
    let (_session, agent) = rig.open();
    let token = &agent.variables["TRIALRUN_TOKEN"];
    let head = format!(
        "POST /v1/messages HTTP/1.0\r\nx-api-key: {token}\r\ncontent-length: 99999999\r\n\r\n"
    );
    assert_eq!(answer(send(&agent.variables["TRIALRUN_GATEWAY"], &head)).0, 413);
}

#[test]
fn the_providers_own_network_use_follows_the_task() {
    let link = "https://example.invalid/a";
    let outward = [
        json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        json!({"tools": [{"type": "mcp", "server_url": link}]}),
        json!({"tools": [{"functionDeclarations": []}, {"google_search": {}}]}),
        json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        json!({"web_search_options": {}}),
        json!({"mcp_servers": [{"url": link}]}),
        json!({"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        json!({"messages": [{"content": [{"type": "document", "source": {"url": link}}]}]}),
        json!({"input": [{"content": [{"type": "input_file", "file_url": link}]}]}),
    ];
    let inward = [
        json!({"tools": [{"name": "web_search", "input_schema": {}}, {"type": "bash_20250124"}]}),
        json!({"tools": [{"type": "function", "function": {"name": "web_fetch"}}]}),
        json!({"messages": [{"content": [{"type": "tool_use", "input": {"url": link}}]}]}),
        json!({"messages": [{"content": [{"image_url": {"url": "data:image/png;base64,AA"}}]}]}),
        json!({"messages": [{"content": json!({"url": link}).to_string()}]}),
    ];
    let rig = Rig::new(|_| Answer::text("ok"));
    for (network, bodies, status) in
        [(false, &outward[..], 403), (true, &outward, 200), (false, &inward, 200)]
    {
        let (_session, agent) = rig.open_with(Terms { network, ..rig.terms() });
        for mut body in bodies.iter().cloned() {
            body["model"] = "m".into();
            assert_eq!(agent.post("/v1/messages", &body).0, status, "{body}");
        }
    }
}

#[test]
fn an_echoed_key_appears_nowhere_even_when_split_across_chunks() {
    let (front, back) = KEY.split_at(11);
    let escaped = KEY.replace('/', "\\/");
    for (status, content_type, start) in [
        (400, "application/json", ""),
        (401, "text/plain", ""),
        (200, "text/event-stream", "data: {}\n\ndata: "),
    ] {
        let first = format!(r#"{start}{{"error": {{"note": "{escaped}", "message": "bad {front}"#);
        let rig = Rig::new(move |_| {
            let headers = [("content-type", content_type), ("x-request-id", KEY), ("x-echo", KEY)];
            Answer::raw(status, &headers, &[&first, &format!("{back}\"}}}}\n\n")]).pace(ms(10))
        });
        let (session, agent) = rig.open();
        let body = json!({"model": "m", "messages": [{"content": KEY}]}).to_string();
        let seen = std::io::read_to_string(agent.send("/v1/messages", "", &body)).unwrap();
        assert!(seen.contains("bad [redacted]"), "{seen}");
        let metered = session.close();
        let all = format!("{seen} {metered:?} {:?} {:?}", rig.calls(&metered), agent.variables);
        assert!(!all.contains(back), "{all}");
    }
}

#[test]
fn a_model_that_cannot_be_called_is_named_up_front() {
    let check = |model: &str, base_url: Option<&str>, variables: &[(&str, &str)]| {
        let routes = serde_json::from_value(
            json!({"Lab": {"base_url": "https://lab.example", "key_variable": "LAB_TOKEN"}}),
        );
        let (lookup, base_url) = (lookup(variables), base_url.map(Into::into));
        let gateway =
            Gateway::new(Config { lookup, base_url, routes: routes.unwrap(), ..Config::default() });
        assert!(gateway.is_provider_key("LAB_TOKEN") && !gateway.is_provider_key("HOME"));
        gateway.check(&model.parse().unwrap()).err().map(|error| error.message).unwrap_or_default()
    };
    assert!(
        check("openai/m", None, &[("OPENAI_API_KEY", " ")]).contains("OPENAI_API_KEY is not set")
    );
    assert!(check("opnai/m", None, &[]).contains("unknown provider"));
    assert!(check("azure/m", None, &[]).contains("needs a base URL"));
    assert!(check("lab/m", None, &[]).contains("LAB_TOKEN"));
    assert!(check("any/m", Some("localhost:8080"), &[]).contains("http://"));
    assert_eq!(check("any/m", Some("http://localhost:8080"), &[]), "");
    assert_eq!(check("gemini/m", None, &[("GOOGLE_API_KEY", "key\r")]), "");
}
