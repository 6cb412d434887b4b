//! A trial's calls, kept as one blob: a zstd frame for each, holding a line of JSON.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};
use trialrun_core::{Blobs, Context, Digest, Error, Model, Result, Timestamp, Usage};

use crate::delta::{Decoder, Encoder, Piece};
use crate::{Endpoint, Exceeded};

/// Of one trial's recording, as stored.
const MAX_STORED_BYTES: usize = 128 << 20;
/// Of all its requests and answers, written out in full.
const MAX_EXPANDED_BYTES: usize = 2 << 30;
const DAMAGED: &str = "it is damaged";

/// A request and what the agent was given for it. Retries are not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// From 1, in the order that the calls began.
    pub number: u32,
    pub endpoint: Endpoint,
    pub model: Model,
    pub started: Timestamp,
    pub duration_ms: f64,
    /// JSON.
    pub request: String,
    pub status: u16,
    /// JSON, or server-sent events if `streamed`.
    pub answer: String,
    pub streamed: bool,
    pub usage: Usage,
    /// The budget that refused this call.
    pub over_budget: Option<Exceeded>,
    /// What the harness made it for, if it is beside the agent's main conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Under best-of-k.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of_try: Option<Try>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Try {
    /// From 1.
    pub number: u32,
    pub kept: bool,
}

/// Which try is kept is known only after its calls are recorded, so this has a line of its own.
#[derive(Serialize, Deserialize)]
struct Tries {
    last_calls: Vec<u32>,
    kept: u32,
}

impl Tries {
    fn of(&self, call: &Call) -> Option<Try> {
        let number = self.last_calls.iter().position(|last| call.number <= *last)? as u32 + 1;
        let is_between = call.role.as_deref() == Some(crate::Aside::SELECTOR);
        (!is_between).then_some(Try { number, kept: number == self.kept })
    }
}

/// A call whose request and answer have been moved into pieces.
#[derive(Default, Serialize, Deserialize)]
struct Line {
    call: Option<Call>,
    request: Vec<Piece>,
    answer: Vec<Piece>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tries: Option<Tries>,
}

#[derive(Default)]
pub(crate) struct Recorder {
    encoder: Encoder,
    frames: Vec<u8>,
    expanded: usize,
    stopped: Option<Error>,
}

impl Recorder {
    pub fn add(&mut self, mut call: Call) {
        if self.stopped.is_some() {
            return;
        }
        self.expanded += call.request.len() + call.answer.len();
        if self.frames.len() > MAX_STORED_BYTES || self.expanded > MAX_EXPANDED_BYTES {
            let why = format!("the recording reached its size limit at call {}", call.number);
            self.stopped = Some(Error::new(why));
            return;
        }
        let request = self.encoder.encode_growing(std::mem::take(&mut call.request));
        let answer = self.encoder.encode(&std::mem::take(&mut call.answer));
        self.write(&Line { call: Some(call), request, answer, tries: None });
    }

    pub fn add_tries(&mut self, last_calls: Vec<u32>, kept: u32) {
        if last_calls.last().is_some_and(|last| *last > 0) {
            self.write(&Line { tries: Some(Tries { last_calls, kept }), ..Line::default() });
        }
    }

    fn write(&mut self, line: &Line) {
        let mut line = serde_json::to_vec(line).expect("plain data");
        line.push(b'\n');
        match zstd::bulk::compress(&line, 1).context("cannot record a call") {
            Ok(frame) => self.frames.extend(frame),
            Err(error) => self.stopped = Some(error),
        }
    }

    /// The recording, and why it is short or missing.
    pub fn store(&self, blobs: &dyn Blobs) -> (Option<Digest>, Option<Error>) {
        match (!self.frames.is_empty()).then(|| blobs.put(&self.frames)).transpose() {
            Ok(digest) => (digest, self.stopped.clone()),
            Err(error) => (None, Some(error)),
        }
    }
}

pub fn recorded_calls(blobs: &dyn Blobs, recording: Digest) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    each_call(blobs, recording, |call| calls.push(call)).map(|()| calls)
}

/// By number. Each request repeats the conversation so far, so few are in memory at once.
pub(crate) fn each_call(
    blobs: &dyn Blobs,
    recording: Digest,
    mut take: impl FnMut(Call),
) -> Result<()> {
    let action = format!("cannot read the recording {}", recording.short());
    let text = zstd::Decoder::new(blobs.open(recording)?).context(&action)?;
    let text = BufReader::new(text.take(2 * MAX_EXPANDED_BYTES as u64));
    let (mut calls, mut texts, mut tries) = (Vec::new(), Decoder::new(MAX_EXPANDED_BYTES), None);
    for line in text.split(b'\n') {
        let line: Line = serde_json::from_slice(&line.context(&action)?).context(&action)?;
        tries = line.tries.or(tries);
        let Some(call) = line.call else { continue };
        for pieces in [line.request, line.answer] {
            texts.add(pieces).ok_or(DAMAGED).context(&action)?;
        }
        calls.push(call);
    }
    // They were recorded in the order that they ended.
    let mut order = Vec::from_iter(0..calls.len());
    order.sort_by_key(|it| calls[*it].number);
    let (mut order, mut early) = (order.into_iter().peekable(), HashMap::new());
    for (place, mut call) in calls.into_iter().enumerate() {
        let mut next = || texts.decode().ok_or(DAMAGED).context(&action);
        (call.request, call.answer) = (next()?, next()?);
        call.of_try = tries.as_ref().and_then(|it| it.of(&call));
        early.insert(place, call);
        while let Some(due) = order.peek().and_then(|it| early.remove(it)) {
            order.next();
            take(due);
        }
    }
    Ok(())
}

/// Every blob that a recording needs, itself included.
pub fn recording_blobs(_blobs: &dyn Blobs, recording: Digest) -> Result<Vec<Digest>> {
    Ok(vec![recording])
}
