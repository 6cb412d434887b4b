//! What tokens cost. The table is exported from genai-prices by `scripts/refresh-prices`.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};
use trialrun_core::Model;

use crate::route::Provider;
use crate::usage::Tokens;

const TABLE: &str = include_str!("../data/prices.tsv");

/// USD per million tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// By default, as `input`.
    pub cache_read: Option<f64>,
    /// By default, as `input`.
    pub cache_write: Option<f64>,
    /// For writes that are kept an hour. By default, as `cache_write`.
    pub cache_write_1h: Option<f64>,
    /// By default, as `output`.
    pub reasoning: Option<f64>,
    /// USD per thousand searches made by the provider.
    pub web_searches: Option<f64>,
    /// The price of a whole call whose input has more tokens than the key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub long_prompts: BTreeMap<u64, Price>,
    /// By the service tier or speed that the answer names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub service_tiers: BTreeMap<String, Price>,
}

impl Price {
    pub(crate) fn cost(&self, tokens: &Tokens) -> f64 {
        let price = tokens.tier.as_ref().and_then(|tier| self.service_tiers.get(tier));
        let price = price.unwrap_or(self);
        let price = price.long_prompts.range(..tokens.input).next_back().map_or(price, |row| row.1);
        let cache_write = price.cache_write.unwrap_or(price.input);
        let parts = [
            (tokens.input.saturating_sub(tokens.cached + tokens.cache_write), price.input),
            (tokens.cached, price.cache_read.unwrap_or(price.input)),
            (tokens.cache_write.saturating_sub(tokens.cache_write_1h), cache_write),
            (tokens.cache_write_1h, price.cache_write_1h.unwrap_or(cache_write)),
            (tokens.output.saturating_sub(tokens.reasoning), price.output),
            (tokens.reasoning, price.reasoning.unwrap_or(price.output)),
            (tokens.web_searches * 1000, price.web_searches.unwrap_or(0.0)),
        ];
        parts.into_iter().map(|(count, rate)| count as f64 * rate).sum::<f64>() / 1e6
    }

    pub(crate) fn is_valid(&self) -> bool {
        let optional = [
            self.cache_read,
            self.cache_write,
            self.cache_write_1h,
            self.reasoning,
            self.web_searches,
        ];
        let mut rates = optional.into_iter().flatten().chain([self.input, self.output]);
        rates.all(|rate| rate.is_finite() && rate >= 0.0)
            && self.long_prompts.values().chain(self.service_tiers.values()).all(Self::is_valid)
    }

    pub(crate) fn listed(model: &Model) -> Option<Self> {
        let name = model.name.to_lowercase();
        match Provider::built_in(&model.provider) {
            Some(provider) if provider.makers_prices => {
                name.split_once('/').and_then(|(maker, name)| find(maker, name))
            }
            Some(provider) if provider.name == "azure" => {
                find("azure", &name).or_else(|| find("openai", &name))
            }
            Some(provider) => find(&provider.name, &name),
            None => find(&model.provider, &name),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Is(String),
    Starts(String),
    Ends(String),
    Has(String),
    Regex(String),
    Not(Box<Rule>),
    Any(Vec<Rule>),
    All(Vec<Rule>),
}

impl Rule {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Is(text) => name == text,
            Self::Starts(text) => name.starts_with(text),
            Self::Ends(text) => name.ends_with(text),
            Self::Has(text) => name.contains(text),
            Self::Regex(pattern) => Regex::new(pattern).expect("a valid pattern").is_match(name),
            Self::Not(rule) => !rule.matches(name),
            Self::Any(rules) => rules.iter().any(|rule| rule.matches(name)),
            Self::All(rules) => rules.iter().all(|rule| rule.matches(name)),
        }
    }
}

/// Provider, rule and price. Rows stay text until they are needed.
fn rows() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    TABLE.lines().filter_map(|line| {
        let mut cells = line.split('\t');
        Some((cells.next()?, cells.next()?, cells.next()?))
    })
}

fn find(provider: &str, name: &str) -> Option<Price> {
    let matches = |rule| serde_json::from_str::<Rule>(rule).expect("a valid rule").matches(name);
    let (_, _, price) = rows().find(|&(owner, rule, _)| owner == provider && matches(rule))?;
    serde_json::from_str(price).expect("a valid price")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_the_table_loads() {
        fn try_all(rule: &Rule) {
            match rule {
                Rule::Any(rules) | Rule::All(rules) => rules.iter().for_each(try_all),
                _ => _ = rule.matches(""),
            }
        }
        assert!(rows().count() > 1000);
        for (_, rule, price) in rows() {
            try_all(&serde_json::from_str(rule).unwrap());
            let parsed: Option<Price> = serde_json::from_str(price).unwrap();
            assert!(parsed.is_none_or(|price| price.is_valid()), "{price}");
        }
    }

    #[test]
    fn names_find_their_rows() {
        let price = |model: &str| Price::listed(&model.parse().unwrap());
        let sonnet = price("anthropic/claude-sonnet-4-5");
        assert!(sonnet.is_some());
        assert_eq!(price("anthropic/claude-sonnet-4-5-20250929"), sonnet);
        assert_eq!(price("vercel/anthropic/claude-sonnet-4.5"), sonnet);
        assert!(price("gemini/gemini-2.5-pro").is_some());
        assert!(price("azure/GPT-5.5").is_some());
        assert_eq!(price("openai/my-local-model"), None);
    }

    #[test]
    fn a_long_prompt_or_a_service_tier_reprices_the_whole_call() {
        let price: Price = serde_json::from_str(
            r#"{"input": 1, "output": 2, "long_prompts": {"1000": {"input": 3, "output": 4}},
                "service_tiers": {"priority": {"input": 10, "output": 20}}}"#,
        )
        .unwrap();
        let cost = |input, tier: &str| {
            price.cost(&Tokens { input, output: 100, tier: Some(tier.into()), ..Tokens::default() })
        };
        assert_eq!(cost(1000, "default"), 0.0012);
        assert_eq!(cost(1001, "default"), 0.003403);
        assert_eq!(cost(1000, "priority"), 0.012);
    }
}
