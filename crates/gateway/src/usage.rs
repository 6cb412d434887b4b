//! Token counts as each protocol reports them, brought to one convention.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use trialrun_core::Usage;

use crate::{Protocol, list, string};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Tokens {
    /// Includes `cached` and `cache_write`.
    pub input: u64,
    pub cached: u64,
    /// Includes `cache_write_1h`.
    pub cache_write: u64,
    pub cache_write_1h: u64,
    /// Includes `reasoning`.
    pub output: u64,
    pub reasoning: u64,
    pub web_searches: u64,
    pub tier: Option<String>,
}

impl Tokens {
    /// One call's usage.
    pub fn usage(&self, complete: bool, cost_usd: Option<f64>) -> Usage {
        Usage {
            calls: 1,
            input_tokens: self.input,
            cached_tokens: self.cached,
            cache_write_tokens: self.cache_write,
            output_tokens: self.output,
            reasoning_tokens: self.reasoning,
            unmetered_calls: u64::from(!complete),
            cost_usd: cost_usd.filter(|_| complete),
        }
    }
}

/// Gathers the counts of one answer from its events, or from its whole body as a single event.
pub(crate) struct Meter {
    protocol: Protocol,
    reported: Map<String, Value>,
    tier: Option<String>,
    web_searches: u64,
    /// The counts so far are the last word, not those of a stream under way.
    pub complete: bool,
}

impl Meter {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, reported: Map::new(), tier: None, web_searches: 0, complete: false }
    }

    pub fn read(&mut self, event: &Value) {
        let opening = event["type"] == "message_start";
        let holder =
            if opening { &event["message"] } else { event.get("response").unwrap_or(event) };
        self.web_searches = self.web_searches.max(searches(holder));
        let usage = holder.get("usageMetadata").unwrap_or(&holder["usage"]);
        let Some(fields) = usage.as_object().filter(|fields| !fields.is_empty()) else { return };
        // Counts in a stream are running totals, and a later event may leave some out.
        let given = fields.iter().filter(|(_, value)| !value.is_null());
        self.reported.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        let speed = usage["speed"].as_str().filter(|speed| *speed != "standard");
        if let Some(tier) = speed.or(holder["service_tier"].as_str()) {
            self.tier = Some(tier.to_owned());
        }
        self.complete = match self.protocol {
            Protocol::Gemini => {
                let candidates = list(&event["candidates"]);
                candidates.is_empty()
                    || candidates.iter().any(|one| !string(&one["finishReason"]).is_empty())
                    || self.complete
            }
            _ => !opening,
        };
    }

    /// Notes that the answer ended as it should.
    pub fn finish(&mut self) {
        self.complete |= self.protocol == Protocol::Gemini && !self.reported.is_empty();
    }

    pub fn tokens(&self) -> Tokens {
        let usage = Value::Object(self.reported.clone());
        let at = |pointer| count(&usage, pointer);
        let mut tokens = match self.protocol {
            Protocol::Chat => Tokens {
                input: at("/prompt_tokens"),
                // Some compatible servers have these counts at the top.
                cached: at("/prompt_tokens_details/cached_tokens").max(at("/cached_tokens")),
                cache_write: at("/prompt_tokens_details/cache_write_tokens")
                    .max(at("/cache_creation_input_tokens")),
                // Some leave reasoning out of the completion but not out of the total.
                output: at("/completion_tokens")
                    .max(at("/total_tokens").saturating_sub(at("/prompt_tokens"))),
                reasoning: at("/completion_tokens_details/reasoning_tokens"),
                ..Tokens::default()
            },
            Protocol::Responses => Tokens {
                input: at("/input_tokens"),
                cached: at("/input_tokens_details/cached_tokens"),
                cache_write: at("/input_tokens_details/cache_write_tokens"),
                output: at("/output_tokens"),
                reasoning: at("/output_tokens_details/reasoning_tokens"),
                web_searches: self.web_searches,
                ..Tokens::default()
            },
            Protocol::Messages => messages_tokens(&usage),
            Protocol::Gemini => Tokens {
                input: at("/promptTokenCount") + at("/toolUsePromptTokenCount"),
                cached: at("/cachedContentTokenCount"),
                output: at("/candidatesTokenCount") + at("/thoughtsTokenCount"),
                reasoning: at("/thoughtsTokenCount"),
                web_searches: self.web_searches,
                ..Tokens::default()
            },
        };
        tokens.tier = self.tier.clone();
        tokens
    }
}

/// Those that are charged for, where the usage leaves them out. OpenAI charges nothing to open or
/// look through a page. Google charges for each query, but before Gemini 3 for the whole call.
fn searches(answer: &Value) -> u64 {
    let calls = list(&answer["output"]).iter().filter(|item| {
        item["type"] == "web_search_call"
            && matches!(string(&item["action"]["type"]), "" | "search")
    });
    let queries = list(&answer["candidates"][0]["groundingMetadata"]["webSearchQueries"]);
    let queries: BTreeSet<_> = queries.iter().map(string).filter(|it| !it.is_empty()).collect();
    let most = if string(&answer["modelVersion"]).contains("gemini-2") { 1 } else { usize::MAX };
    (calls.count() + queries.len().min(most)) as u64
}

/// Clamped, so that no sum of a server's figures can overflow.
fn count(usage: &Value, pointer: &str) -> u64 {
    usage.pointer(pointer).and_then(Value::as_f64).map_or(0, |count| u64::from(count as u32))
}

/// Here the input leaves out the cache, and the totals leave out compaction.
fn messages_tokens(usage: &Value) -> Tokens {
    let compactions = list(&usage["iterations"]).iter().filter(|step| step["type"] == "compaction");
    let at = |pointer| compactions.clone().chain([usage]).map(|part| count(part, pointer)).sum();
    let (cached, cache_write) =
        (at("/cache_read_input_tokens"), at("/cache_creation_input_tokens"));
    Tokens {
        input: at("/input_tokens") + cached + cache_write,
        cached,
        cache_write,
        cache_write_1h: at("/cache_creation/ephemeral_1h_input_tokens"),
        output: at("/output_tokens"),
        reasoning: at("/output_tokens_details/thinking_tokens"),
        web_searches: at("/server_tool_use/web_search_requests"),
        tier: None,
    }
}
