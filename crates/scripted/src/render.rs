//! A model's answer in each protocol's own form.

use serde_json::{Value, json};

use crate::answer::Wire;
use crate::{Protocol, Request, Tokens};

pub(crate) struct Completion<'a> {
    pub request: &'a Request,
    pub text: &'a str,
    pub calls: &'a [(String, Value)],
    pub tokens: Option<Tokens>,
}

impl Completion<'_> {
    pub fn wire(&self) -> Wire {
        let (whole, events) = match self.request.protocol {
            Protocol::Chat => self.chat(),
            Protocol::Responses => self.responses(),
            Protocol::Messages => self.messages(),
            Protocol::Gemini => self.gemini(),
        };
        if !self.request.stream {
            return Wire { status: 200, headers: Vec::new(), chunks: vec![whole.to_string()] };
        }
        let frame = |event: &Value| match (self.request.protocol, event["type"].as_str()) {
            (Protocol::Gemini, _) => format!("data: {event}\r\n\r\n"),
            (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
            (_, None) => format!("data: {event}\n\n"),
        };
        let mut chunks: Vec<_> = events.iter().map(frame).collect();
        if self.request.protocol == Protocol::Chat {
            chunks.push("data: [DONE]\n\n".into());
        }
        let headers = vec![("content-type".into(), "text/event-stream".into())];
        Wire { status: 200, headers, chunks }
    }

    fn id(&self, prefix: &str, index: usize) -> String {
        format!("{prefix}_{}_{index}", self.request.number)
    }

    fn chat(&self) -> (Value, Vec<Value>) {
        let envelope = |object: &str, choices: Value| {
            json!({"id": self.id("chatcmpl", 0), "object": object, "created": 1,
                "model": self.request.model, "choices": choices})
        };
        let chunk = |delta: Value, finish: Value| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
            envelope("chat.completion.chunk", json!([choice]))
        };
        let mut events = vec![chunk(json!({"role": "assistant", "content": ""}), Value::Null)];
        events.extend(halves(self.text).map(|text| chunk(json!({"content": text}), Value::Null)));
        let mut calls = Vec::new();
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let (id, arguments) = (self.id("call", index), as_text(arguments));
            let opening = json!({"index": index, "id": id, "type": "function",
                "function": {"name": name, "arguments": ""}});
            let rest = halves(&arguments)
                .map(|half| json!({"index": index, "function": {"arguments": half}}));
            for delta in [opening].into_iter().chain(rest) {
                events.push(chunk(json!({"tool_calls": [delta]}), Value::Null));
            }
            calls.push(json!({"id": id, "type": "function",
                "function": {"name": name, "arguments": arguments}}));
        }
        let mut message = json!({"role": "assistant", "content": self.text});
        let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        events.push(chunk(json!({}), finish.into()));
        let choice = json!({"index": 0, "message": message, "finish_reason": finish});
        let mut whole = envelope("chat.completion", json!([choice]));
        if let Some(tokens) = self.tokens {
            whole["usage"] = json!({
                "prompt_tokens": tokens.input,
                "prompt_tokens_details":
                    {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write},
                "completion_tokens": tokens.output,
                "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
                "total_tokens": tokens.input + tokens.output,
            });
            if self.request.body["stream_options"]["include_usage"] == true {
                let mut last = envelope("chat.completion.chunk", json!([]));
                last["usage"] = whole["usage"].clone();
                events.push(last);
            }
        }
        (whole, events)
    }

    fn responses(&self) -> (Value, Vec<Value>) {
        let mut whole = json!({"id": self.id("resp", 0), "object": "response", "created_at": 1,
            "model": self.request.model, "status": "in_progress", "output": [], "error": null});
        let mut events = vec![json!({"type": "response.created", "response": whole})];
        let mut output = Vec::new();
        // Each item is announced with `field` empty, filled in by steps, and sent again whole.
        let mut add = |item: Value, field: &str, empty: Value, steps: Vec<Value>| {
            let mut opening = item.clone();
            opening[field] = empty;
            opening["status"] = "in_progress".into();
            let added = json!({"type": "response.output_item.added", "item": opening});
            let done = json!({"type": "response.output_item.done", "item": item});
            for mut event in [added].into_iter().chain(steps).chain([done]) {
                event["output_index"] = output.len().into();
                event["item_id"] = item["id"].clone();
                events.push(event);
            }
            output.push(item);
        };
        if self.has_text() {
            let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
            let mut steps = vec![json!({"type": "response.content_part.added", "part": part("")})];
            steps.extend(deltas("response.output_text.delta", self.text));
            steps.push(json!({"type": "response.output_text.done", "text": self.text}));
            steps.push(json!({"type": "response.content_part.done", "part": part(self.text)}));
            steps.iter_mut().for_each(|step| step["content_index"] = 0.into());
            let item = json!({"id": self.id("msg", 0), "type": "message", "role": "assistant",
                "status": "completed", "content": [part(self.text)]});
            add(item, "content", json!([]), steps);
        }
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let (kind, field) = match arguments {
                Value::String(_) => ("custom_tool_call", "input"),
                _ => ("function_call", "arguments"),
            };
            let arguments = as_text(arguments);
            let mut steps = deltas(&format!("response.{kind}_{field}.delta"), &arguments);
            steps.push(json!({"type": format!("response.{kind}_{field}.done"), field: arguments}));
            let mut item = json!({"id": self.id("fc", index), "type": kind, "status": "completed",
                "call_id": self.id("call", index), "name": name, field: arguments});
            if let Some(namespace) = self.request.namespace_of(name) {
                item["namespace"] = namespace.clone();
            }
            add(item, field, json!(""), steps);
        }
        whole["status"] = "completed".into();
        whole["output"] = output.into();
        if let Some(tokens) = self.tokens {
            whole["usage"] = json!({
                "input_tokens": tokens.input,
                "input_tokens_details":
                    {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write},
                "output_tokens": tokens.output,
                "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
                "total_tokens": tokens.input + tokens.output,
            });
        }
        events.push(json!({"type": "response.completed", "response": whole}));
        for (number, event) in events.iter_mut().enumerate() {
            event["sequence_number"] = number.into();
        }
        (whole, events)
    }

    fn messages(&self) -> (Value, Vec<Value>) {
        let mut whole = json!({"id": self.id("msg", 0), "type": "message", "role": "assistant",
            "model": self.request.model, "content": [], "stop_reason": null, "stop_sequence": null});
        let stop = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        let mut ending =
            json!({"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": null}});
        if let Some(tokens) = self.tokens {
            whole["usage"] = json!({
                "input_tokens": tokens.input - tokens.cached - tokens.cache_write,
                "cache_read_input_tokens": tokens.cached,
                "cache_creation_input_tokens": tokens.cache_write,
                "output_tokens": 1,
            });
            ending["usage"] = json!({"output_tokens": tokens.output,
                "output_tokens_details": {"thinking_tokens": tokens.reasoning}});
        }
        let mut events = vec![json!({"type": "message_start", "message": whole})];
        let mut content = Vec::new();
        let mut add = |block: Value, field: &str, empty: Value, deltas: Vec<Value>| {
            let (index, mut opening) = (content.len(), block.clone());
            opening[field] = empty;
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": opening}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
            content.push(block);
        };
        if self.has_text() {
            let deltas = halves(self.text).map(|text| json!({"type": "text_delta", "text": text}));
            add(json!({"type": "text", "text": self.text}), "text", json!(""), deltas.collect());
        }
        for (index, (name, input)) in self.calls.iter().enumerate() {
            let text = input.to_string();
            let deltas =
                halves(&text).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            let block = json!({"type": "tool_use", "id": self.id("toolu", index), "name": name,
                "input": input});
            add(block, "input", json!({}), deltas.collect());
        }
        whole["content"] = content.into();
        whole["stop_reason"] = stop.into();
        for (key, value) in ending["usage"].as_object().into_iter().flatten() {
            whole["usage"][key] = value.clone();
        }
        events.extend([ending, json!({"type": "message_stop"})]);
        (whole, events)
    }

    fn gemini(&self) -> (Value, Vec<Value>) {
        let chunk = |parts: &[Value], last: bool| {
            let mut chunk = json!({
                "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
                "modelVersion": self.request.model,
                "responseId": self.id("response", 0),
            });
            if last {
                chunk["candidates"][0]["finishReason"] = "STOP".into();
            }
            match self.tokens {
                Some(tokens) if last => {
                    chunk["usageMetadata"] = json!({
                        "promptTokenCount": tokens.input,
                        "cachedContentTokenCount": tokens.cached,
                        "candidatesTokenCount": tokens.output - tokens.reasoning,
                        "thoughtsTokenCount": tokens.reasoning,
                        "totalTokenCount": tokens.input + tokens.output,
                    });
                }
                Some(tokens) => chunk["usageMetadata"] = json!({"promptTokenCount": tokens.input}),
                None => {}
            }
            chunk
        };
        let mut parts: Vec<_> = halves(self.text).map(|text| json!({"text": text})).collect();
        let text_parts = parts.len();
        parts.extend(self.calls.iter().map(|(name, args)| {
            json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2lnbmVk"})
        }));
        let mut joined = parts[text_parts..].to_vec();
        if self.has_text() {
            joined.insert(0, json!({"text": self.text}));
        }
        let (early, late) =
            if text_parts == 2 { parts.split_at(1) } else { (&[][..], &joined[..]) };
        let mut events: Vec<_> = early.chunks(1).map(|part| chunk(part, false)).collect();
        events.push(chunk(late, true));
        (chunk(&joined, true), events)
    }

    fn has_text(&self) -> bool {
        !self.text.is_empty() || self.calls.is_empty()
    }
}

/// Streams come in two pieces, so that a reader has to join them.
fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}

fn deltas(kind: &str, text: &str) -> Vec<Value> {
    halves(text).map(|half| json!({"type": kind, "delta": half})).collect()
}

fn as_text(arguments: &Value) -> String {
    arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
}
