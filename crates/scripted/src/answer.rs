use std::time::Duration;

use serde_json::{Value, json};

use crate::Request;

/// What one answer is billed as, whatever the protocol's own convention.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Includes `cached` and `cache_write`.
    pub input: u64,
    pub cached: u64,
    /// Gemini has no field for these, and reports them as plain input.
    pub cache_write: u64,
    /// Includes `reasoning`.
    pub output: u64,
    pub reasoning: u64,
}

impl Tokens {
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }
}

/// By default it comes at once and reports 100 input and 10 output tokens.
#[derive(Debug, Clone)]
pub struct Answer {
    pub(crate) content: Content,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
    pub(crate) cut_after: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Model { text: String, calls: Vec<(String, Value)> },
    Raw(Wire),
}

/// An HTTP response.
#[derive(Debug, Clone)]
pub(crate) struct Wire {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub chunks: Vec<String>,
}

impl Answer {
    fn new(content: Content, tokens: Option<Tokens>) -> Self {
        Self { content, tokens, delay: Duration::ZERO, pace: Duration::ZERO, cut_after: None }
    }

    pub fn text(text: impl Into<String>) -> Self {
        let content = Content::Model { text: text.into(), calls: Vec::new() };
        Self::new(content, Some(Tokens::new(100, 10)))
    }

    /// On Responses, a string in place of an object of arguments makes a `custom_tool_call`.
    pub fn tool_call(name: &str, arguments: Value) -> Self {
        Self::text("").and_tool_call(name, arguments)
    }

    /// Runs `command` with whichever known shell tool the request offers.
    ///
    /// # Panics
    /// If it offers none.
    pub fn shell(request: &Request, command: &str) -> Self {
        let call = request.tools.iter().find_map(|name| {
            let arguments = match name.as_str() {
                "Bash" | "bash" | "shell" | "run_shell_command" => json!({"command": command}),
                "exec_command" => json!({"cmd": command}),
                "exec" => {
                    json!(format!("text(await tools.exec_command({}))", json!({"cmd": command})))
                }
                _ => return None,
            };
            Some(Self::tool_call(name, arguments))
        });
        call.unwrap_or_else(|| panic!("no shell tool among {:?}", request.tools))
    }

    pub fn error(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Self {
        Self::raw(status, headers, &[&body.to_string()])
    }

    /// Exactly these chunks, each written on its own. The ledger does not count it.
    pub fn raw(status: u16, headers: &[(&str, &str)], chunks: &[&str]) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let chunks = chunks.iter().map(|&chunk| chunk.into()).collect();
        Self::new(Content::Raw(Wire { status, headers, chunks }), None)
    }

    pub fn and_tool_call(mut self, name: &str, arguments: Value) -> Self {
        match &mut self.content {
            Content::Model { calls, .. } => calls.push((name.to_owned(), arguments)),
            Content::Raw(_) => panic!("a raw answer cannot take a tool call"),
        }
        self
    }

    pub fn usage(self, tokens: Tokens) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    pub fn without_usage(self) -> Self {
        Self { tokens: None, ..self }
    }

    /// Waits before the first byte.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits after each chunk.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Drops the connection after this many chunks.
    pub fn cut_after(self, chunks: usize) -> Self {
        Self { cut_after: Some(chunks), ..self }
    }
}
