//! One try at a call.
//! No crate parses the event stream, because its lines are relayed just as they came.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::HeaderName;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use trialrun_core::Error;

use super::{Content, Delivery};
use crate::answer::event_of;
use crate::list;
use crate::request::Ask;
use crate::trouble::{self, Kind};
use crate::upstream::{Reading, SendError, Upstream};
use crate::usage::Meter;

const PASSED_HEADERS: [&str; 2] = ["request-id", "x-request-id"];

/// An answer as far as it has come. It outlives the try, which may be cut short.
pub(super) struct Received {
    pub meter: Meter,
    pub text: String,
    pub headers: HeaderMap,
    pub streamed: bool,
    /// An error that reached the agent after part of the answer, too late for another try.
    pub broken: Option<Trouble>,
}

pub(super) struct Trouble {
    pub kind: Kind,
    pub error: Error,
    /// The provider's status and body, if it got that far.
    pub answer: Option<(u16, String)>,
    pub retry_after: Option<Duration>,
}

impl Trouble {
    fn of_answer(status: u16, headers: &HeaderMap, body: String) -> Self {
        let retry_after = trouble::retry_after(headers, &body);
        Self {
            kind: Kind::of(status, &body, retry_after.is_some()),
            error: Error::new(format!("status {status}: {}", trouble::message(&body))),
            retry_after,
            answer: Some((status, body)).filter(|_| status >= 400),
        }
    }

    pub fn without_answer(kind: Kind, error: Error) -> Self {
        Self { kind, error, answer: None, retry_after: None }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::without_answer(Kind::Failing, error)
    }
}

/// Where a stream goes as it arrives.
pub(super) struct Outlet<'a> {
    pub caller: &'a mut Option<oneshot::Sender<Delivery>>,
    pub hide_usage: bool,
}

impl Received {
    pub fn new(ask: &Ask) -> Self {
        let meter = Meter::new(ask.endpoint.protocol);
        Self {
            meter,
            text: String::new(),
            headers: HeaderMap::new(),
            streamed: false,
            broken: None,
        }
    }

    /// After an error, nothing has reached the caller and the call may be tried again.
    pub async fn fetch(
        &mut self,
        upstream: &Arc<Upstream>,
        ask: &Ask,
        model: &str,
        outlet: Outlet<'_>,
    ) -> Result<(), Trouble> {
        let reading = upstream.send(ask, model).await.map_err(|error| match error {
            SendError::Unreachable(error) => Trouble::without_answer(Kind::Unreachable, error),
            SendError::Broken(error) => error.into(),
        })?;
        for name in PASSED_HEADERS {
            let value = reading.header(name).map(|value| upstream.route.redact(value.to_owned()));
            let value = value.and_then(|value| value.parse().ok());
            self.headers.extend(value.map(|value| (HeaderName::from_static(name), value)));
        }
        let content_type = reading.header("content-type").unwrap_or_default();
        self.streamed =
            reading.status.is_success() && content_type.starts_with("text/event-stream");
        if self.streamed { self.stream(reading, outlet).await } else { self.whole(reading).await }
    }

    async fn whole(&mut self, mut reading: Reading) -> Result<(), Trouble> {
        let mut text = String::new();
        while let Some(lines) = reading.lines().await? {
            text.push_str(&lines);
        }
        if !reading.status.is_success() {
            return Err(Trouble::of_answer(reading.status.as_u16(), &reading.headers, text));
        }
        let Ok(body) = serde_json::from_str::<Value>(&text) else {
            return Err(
                Error::new(format!("the answer is not JSON: {}", trouble::message(&text))).into()
            );
        };
        // Without `alt=sse`, Gemini streams an array.
        for event in if body.is_array() { list(&body) } else { std::slice::from_ref(&body) } {
            self.meter.read(event);
            if let Some(status) = trouble::status_within(event) {
                return Err(Trouble::of_answer(status, &reading.headers, text));
            }
        }
        self.meter.finish();
        self.text = text;
        Ok(())
    }

    async fn stream(&mut self, mut reading: Reading, outlet: Outlet<'_>) -> Result<(), Trouble> {
        let (events, receiver) = mpsc::unbounded_channel();
        // The head is held back until a good event comes, so that an error in its place is retried.
        let mut held = Some(receiver);
        let (mut sent, mut failed, mut concluded) = (0, false, false);
        loop {
            let lines = match reading.lines().await {
                Ok(Some(lines)) => lines,
                Ok(None) if held.is_some() => return Err(Error::new("the stream was empty").into()),
                Ok(None) => break,
                Err(error) if held.is_some() => return Err(error.into()),
                Err(error) => {
                    if events.send(Err(io::Error::other(error.clone()))).is_ok() {
                        self.broken.get_or_insert(error.into());
                    }
                    return Ok(());
                }
            };
            for line in lines.split_inclusive('\n') {
                concluded |= line.strip_prefix("data:").is_some_and(|it| it.trim() == "[DONE]");
                if let Some(event) = event_of(line) {
                    self.meter.read(&event);
                    concluded |= trouble::concludes(&event);
                    if let Some(status) = trouble::status_within(&event) {
                        let trouble =
                            Trouble::of_answer(status, &reading.headers, event.to_string());
                        if held.is_some() {
                            return Err(trouble);
                        }
                        failed = true;
                        self.broken = Some(trouble).filter(|_| !events.is_closed());
                    }
                    if let Some((receiver, caller)) = held.take().zip(outlet.caller.take()) {
                        let (headers, content) = (self.headers.clone(), Content::Events(receiver));
                        let _ = caller.send(Delivery { status: 200, headers, content });
                    }
                    let only_usage =
                        event["usage"].is_object() && list(&event["choices"]).is_empty();
                    if outlet.hide_usage && only_usage {
                        continue;
                    }
                }
                self.text.push_str(line);
            }
            if held.is_none() && sent < self.text.len() {
                let _ = events.send(Ok(self.text[sent..].to_owned().into()));
                sent = self.text.len();
            }
        }
        match (failed, concluded) {
            (true, _) => {}
            (false, true) => self.meter.finish(),
            // A proxy on the way may end a broken stream in good order.
            (false, false) => {
                let trouble = Trouble::from(Error::new("the stream ended partway"));
                self.broken = Some(trouble).filter(|_| !events.is_closed());
            }
        }
        Ok(())
    }
}
