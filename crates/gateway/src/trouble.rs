//! What a provider's error means, and how long it asks to be left alone.

use std::time::{Duration, SystemTime};

use hyper::HeaderMap;
use serde_json::Value;

use crate::{excerpt, list, string};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A rate limit or an overload. Every trial waits it out.
    Busy,
    /// No connection could be made.
    Unreachable,
    /// A server error: it may pass, or this very request may set it off.
    Failing,
    /// A bad key, model or address, unless something in the request made it look so.
    Denied,
    /// The account cannot pay, or its quota is too small.
    Unpaid,
    /// The request's own fault, such as a context overflow.
    Rejected,
}

/// Some providers answer 400 to a bad key, model or balance.
const DENIALS: [&str; 9] = [
    "api key",
    "api_key",
    "credit balance",
    "usage limits",
    "location is not supported",
    "not a valid model",
    "invalid model",
    "model_not_found",
    "model_not_available",
];

/// In tokens. A request above this would have overflowed, whatever the account's limits.
const LARGEST_CONTEXT: u64 = 1_050_000;

impl Kind {
    pub fn of(status: u16, body: &str, asks_to_wait: bool) -> Self {
        let body = body.to_lowercase();
        match status {
            // OpenRouter limits what calls in flight may cost together.
            402 if asks_to_wait => Self::Busy,
            402 => Self::Unpaid,
            429 if body.contains("insufficient_quota") => Self::Unpaid,
            // OpenAI's answer to one request that is larger than a whole minute's allowance.
            429 if body.contains("request too large") => match tokens_requested(&body) {
                Some(..=LARGEST_CONTEXT) => Self::Unpaid,
                _ => Self::Rejected,
            },
            429 | 503 | 529 => Self::Busy,
            408 | 409 | 500.. => Self::Failing,
            400 if DENIALS.iter().any(|phrase| body.contains(phrase)) => Self::Denied,
            ..400 | 401 | 403..=405 | 407 | 410 => Self::Denied,
            _ => Self::Rejected,
        }
    }
}

fn tokens_requested(body: &str) -> Option<u64> {
    body.split_once("requested ")?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// The status that an error inside a 200 answer stands for, if the event or body holds one.
pub(crate) fn status_within(event: &Value) -> Option<u16> {
    let nested = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let error = nested.into_iter().find(|error| !error.is_null());
    let error = error.or((event["type"] == "error").then_some(event))?;
    let code = error["code"].as_u64().or_else(|| string(&error["code"]).parse().ok());
    let names = ["type", "code", "status"].map(|key| string(&error[key])).concat().to_lowercase();
    let known = [
        ("rate_limit", 429),
        ("too_many_requests", 429),
        ("slow_down", 429),
        ("insufficient_quota", 402),
        ("billing", 402),
        ("overloaded", 529),
        ("unavailable", 503),
        ("server_error", 500),
        ("api_error", 500),
        ("internal", 500),
        ("upstream", 502),
        ("timeout", 504),
    ];
    let named = known.into_iter().find(|(name, _)| names.contains(name)).map(|(_, status)| status);
    // Servers have names for what is wrong with a request; a bare message is most often their own.
    let is_bare = matches!(&*names, "" | "error");
    let said = error.to_string().to_lowercase();
    let is_overflow = || ["context", "too long", "tokens"].iter().any(|word| said.contains(word));
    let otherwise = if is_bare && !is_overflow() { 500 } else { 400 };
    let code = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
    Some(code.or(named).unwrap_or(otherwise))
}

/// Whether the event shows that the model has got to the end of its answer.
pub(crate) fn concludes(event: &Value) -> bool {
    let kinds = [
        "message_delta",
        "message_stop",
        "response.completed",
        "response.incomplete",
        "response.done",
    ];
    let any = |items, reason| list(&event[items]).iter().any(|it| !string(&it[reason]).is_empty());
    kinds.contains(&string(&event["type"]))
        || any("choices", "finish_reason")
        || any("candidates", "finishReason")
        || event["promptFeedback"]["blockReason"].is_string()
}

/// The first error object of a body, which Gemini may wrap in an array.
fn error_of(body: &str) -> Value {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let body = body.get(0).unwrap_or(&body);
    body.get("error").unwrap_or(body).clone()
}

/// The provider's own words.
pub(crate) fn message(body: &str) -> String {
    let error = error_of(body);
    excerpt(error["message"].as_str().or(error.as_str()).unwrap_or(body).trim(), 400)
}

pub(crate) fn retry_after(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let in_body = || {
        let error = error_of(body);
        let delay = list(&error["details"]).iter().find_map(|part| part["retryDelay"].as_str())?;
        seconds(delay.strip_suffix('s')?)
    };
    (header("retry-after-ms").and_then(seconds).map(|time| time / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
        .or_else(in_body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_within_an_answer_is_put_down_to_its_maker() {
        for (event, status) in [
            (r#"{"error": {"message": "Internal server error"}}"#, 500),
            (r#"{"error": "the worker died"}"#, 500),
            (r#"{"error": {"type": "service_unavailable_error"}}"#, 503),
            (r#"{"choices": [{"error": {"code": "502"}}]}"#, 502),
            (r#"{"error": {"message": "This exceeds the context window"}}"#, 400),
            (r#"{"type": "error", "code": "invalid_prompt"}"#, 400),
        ] {
            assert_eq!(
                status_within(&serde_json::from_str(event).unwrap()),
                Some(status),
                "{event}"
            );
        }
    }

    #[test]
    fn each_way_of_asking_for_a_pause_is_read() {
        let read = |pairs: &[(&'static str, &str)], body| {
            let headers = pairs.iter().map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap()));
            retry_after(&headers.collect(), body).map(|time| time.as_secs_f64())
        };
        assert_eq!(read(&[("retry-after", "2"), ("retry-after-ms", "1500")], ""), Some(1.5));
        assert_eq!(read(&[("retry-after", "0.5")], ""), Some(0.5));
        assert_eq!(
            read(&[], r#"[{"error": {"details": [{}, {"retryDelay": "37s"}]}}]"#),
            Some(37.0)
        );
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1000));
        assert!(read(&[("retry-after", &date)], "").is_some_and(|seconds| seconds > 900.0));
        for nonsense in ["-1", "inf", "NaN", "soon"] {
            assert_eq!(read(&[("retry-after", nonsense)], ""), None);
        }
    }
}
