//! The four protocols and the endpoints of theirs that a trial may use.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Generate,
    /// Gemini asks for a stream in the path; the others do in the body.
    Stream,
    Compact,
    /// Counts tokens, which is free.
    Count,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub protocol: Protocol,
    pub action: Action,
}

const PATH_ENDS: [(&str, Protocol, Action); 9] = [
    ("/chat/completions", Protocol::Chat, Action::Generate),
    ("/responses", Protocol::Responses, Action::Generate),
    ("/responses/compact", Protocol::Responses, Action::Compact),
    ("/responses/input_tokens", Protocol::Responses, Action::Count),
    ("/messages", Protocol::Messages, Action::Generate),
    ("/messages/count_tokens", Protocol::Messages, Action::Count),
    (":generateContent", Protocol::Gemini, Action::Generate),
    (":streamGenerateContent", Protocol::Gemini, Action::Stream),
    (":countTokens", Protocol::Gemini, Action::Count),
];

impl Endpoint {
    pub(crate) fn generate(protocol: Protocol) -> Self {
        Self { protocol, action: Action::Generate }
    }

    /// The endpoint that `path` ends with, and what comes before.
    pub(crate) fn of_path(path: &str) -> Option<(Self, &str)> {
        PATH_ENDS.into_iter().find_map(|(end, protocol, action)| {
            Some((Self { protocol, action }, path.strip_suffix(end)?))
        })
    }

    pub(crate) fn path_end(self) -> &'static str {
        let row = PATH_ENDS.into_iter().find(|row| (row.1, row.2) == (self.protocol, self.action));
        row.map_or("", |row| row.0)
    }

    pub(crate) fn is_metered(self) -> bool {
        self.action != Action::Count
    }
}

impl Protocol {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Messages, Self::Gemini];

    /// As settings name it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::Gemini => "gemini",
        }
    }

    /// An error of the gateway's own, in the form that this protocol's clients read.
    pub(crate) fn error_body(self, status: u16, message: &str) -> String {
        let (kind, gemini_status) = match status {
            401 => ("authentication_error", "UNAUTHENTICATED"),
            402 => ("billing_error", "FAILED_PRECONDITION"),
            403 => ("permission_error", "PERMISSION_DENIED"),
            404 => ("not_found_error", "NOT_FOUND"),
            500.. => ("api_error", "UNAVAILABLE"),
            _ => ("invalid_request_error", "INVALID_ARGUMENT"),
        };
        let message = format!("trialrun: {message}");
        match self {
            Self::Chat | Self::Responses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
            }
            Self::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Self::Gemini => {
                json!({"error": {"code": status, "message": message, "status": gemini_status}})
            }
        }
        .to_string()
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chat => "OpenAI Chat Completions",
            Self::Responses => "OpenAI Responses",
            Self::Messages => "Anthropic Messages",
            Self::Gemini => "Gemini",
        })
    }
}
