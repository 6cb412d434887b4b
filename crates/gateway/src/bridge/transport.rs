//! MCP's two transports over HTTP: "streamable HTTP", and the older "HTTP with SSE".

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Uri};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, WriteHalf};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use trialrun_core::{Context, Error, Result};

use super::events::Decoder;
use super::{Connection, Script};
use crate::lock;

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Further requests wait their turn.
const MAX_PARALLEL_REQUESTS: usize = 16;
const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

struct Relay {
    script: Script,
    client: tokio::sync::Mutex<WriteHalf<Connection>>,
    /// Those that go with each message, which `initialize` adds to.
    headers: Mutex<HeaderMap>,
    /// Where a server of the older kind takes messages. Its answers come in one long stream.
    inbox: OnceCell<Uri>,
}

/// Passes messages both ways, until the client says goodbye or the server's stream ends.
pub(super) async fn relay(script: Script) {
    let Ok(connection) = script.order("messages").await else { return };
    let (input, client) = tokio::io::split(connection);
    let headers =
        [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, "application/json")];
    let headers = HeaderMap::from_iter(headers.map(|it| (it.0, HeaderValue::from_static(it.1))));
    let relay = Arc::new(Relay {
        script,
        client: client.into(),
        headers: headers.into(),
        inbox: OnceCell::new(),
    });
    let (mut input, mut requests, mut stream) =
        (BufReader::new(input), JoinSet::new(), JoinSet::new());
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut input).take(MAX_MESSAGE_BYTES as u64);
        tokio::select! {
            _ = limited.read_until(b'\n', &mut line) => {}
            Some(_) = stream.join_next() => return,
        }
        if line == b"bye\n" {
            return relay.end_session().await;
        }
        if !line.ends_with(b"\n") {
            return;
        }
        let Ok(message) = serde_json::from_slice::<Value>(&line) else { continue };
        let is_request = message.get("id").is_some() && message.get("method").is_some();
        if relay.script.server.is_sse && !relay.inbox.initialized() {
            match relay.open_stream().await {
                Ok(events) => _ = stream.spawn(relay.clone().follow(events)),
                Err(error) => {
                    relay.fail(&message, error).await;
                    continue;
                }
            }
        }
        if is_request {
            if requests.len() >= MAX_PARALLEL_REQUESTS {
                requests.join_next().await;
            }
            requests.spawn(relay.clone().pass_on(message));
        } else {
            // What follows `notifications/initialized` must not overtake it.
            relay.clone().pass_on(message).await;
        }
    }
}

impl Relay {
    async fn open_stream(&self) -> Result<Events> {
        let server = &self.script.server;
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        let response = self.script.fetch(Method::GET, &server.url, &headers, Bytes::new()).await?;
        let mut events = Events::new(response.into_body());
        let link =
            events.next().await?.ok_or_else(|| Error::new("it named no address for messages"))?;
        let _ = self.inbox.set(server.resolve(link.trim())?);
        Ok(events)
    }

    async fn follow(self: Arc<Self>, mut events: Events) {
        while let Ok(Some(data)) = events.next().await {
            self.deliver(data.as_bytes()).await;
        }
    }

    async fn pass_on(self: Arc<Self>, message: Value) {
        if let Err(error) = self.post(&message).await {
            self.fail(&message, error).await;
        }
    }

    async fn post(&self, message: &Value) -> Result<()> {
        // Refused, so that the client falls back on a revision that has `initialize`.
        if message["method"] == "server/discover" {
            return Err(Error::new("Method not found"));
        }
        let url = self.inbox.get().unwrap_or(&self.script.server.url);
        let (headers, body) = (lock(&self.headers).clone(), message.to_string().into());
        let (head, body) = self.script.fetch(Method::POST, url, &headers, body).await?.into_parts();
        let (Some(id), Some(_), None) =
            (message.get("id"), message.get("method"), self.inbox.get())
        else {
            return Ok(());
        };
        if let Some(session) = head.headers.get(SESSION) {
            lock(&self.headers).insert(SESSION, session.clone());
        }
        let kind = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        if kind.starts_with(EVENT_STREAM.as_bytes()) {
            let mut events = Events::new(body);
            while let Some(data) = events.next().await? {
                if self.deliver(data.as_bytes()).await.as_ref() == Some(id) {
                    return Ok(());
                }
            }
        } else {
            let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await.map_err(Error::new)?;
            if self.deliver(&body.to_bytes()).await.as_ref() == Some(id) {
                return Ok(());
            }
        }
        Err(Error::new("the server's reply held no answer"))
    }

    /// Gives the id of the request that the message answers.
    async fn deliver(&self, text: &[u8]) -> Option<Value> {
        let message: Value = serde_json::from_slice(text).ok()?;
        if message["result"].get("serverInfo").is_some()
            && let Some(Ok(revision)) =
                message["result"]["protocolVersion"].as_str().map(str::parse)
        {
            lock(&self.headers).insert("mcp-protocol-version", revision);
        }
        let _ = self.client.lock().await.write_all(format!("{message}\n").as_bytes()).await;
        message.get("id").filter(|_| message.get("method").is_none()).cloned()
    }

    /// Answers a request in the server's place.
    async fn fail(&self, message: &Value, error: Error) {
        let (Some(id), Some(method)) = (message.get("id"), message.get("method")) else { return };
        let code = if method == "server/discover" { -32601 } else { -32603 };
        let error = json!({"code": code, "message": error.message});
        let answer = json!({"jsonrpc": "2.0", "id": id, "error": error});
        self.deliver(answer.to_string().as_bytes()).await;
    }

    async fn end_session(&self) {
        let (headers, url) = (lock(&self.headers).clone(), &self.script.server.url);
        if headers.contains_key(SESSION) {
            let _ = self.script.fetch(Method::DELETE, url, &headers, Bytes::new()).await;
        }
    }
}

/// Server-sent events. Not `eventsource-stream`, which sets no limit to the size of one.
struct Events {
    body: Incoming,
    decoder: Decoder,
}

impl Events {
    fn new(body: Incoming) -> Self {
        Self { body, decoder: Decoder::default() }
    }

    /// The data of the next event that has any.
    async fn next(&mut self) -> Result<Option<String>> {
        while self.decoder.unfinished_bytes() <= MAX_MESSAGE_BYTES {
            if let Some(data) = self.decoder.ready.pop_front() {
                return Ok(Some(data));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            let frame = frame.context("the answer broke off")?;
            self.decoder.feed(&frame.into_data().unwrap_or_default());
        }
        Err(Error::new(format!("a message is over {} MB", MAX_MESSAGE_BYTES >> 20)))
    }
}
