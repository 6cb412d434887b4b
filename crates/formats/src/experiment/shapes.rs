//! Values that may be written in more than one way, and are checked where they stand.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use trialrun_core::{Error, Model};

/// A list; one string counts as a list of one.
#[derive(Debug)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct List<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_unit<E>(self) -> Result<Vec<T>, E> {
                Ok(Vec::new())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|one| vec![one])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }
        deserializer.deserialize_any(List(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for Many<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Many_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string"], "items": generator.subschema_for::<T>() })
    }
}

/// Written as on the command line.
#[derive(Debug, JsonSchema)]
#[schemars(with = "String", inline, description = "", bound = "")]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = Error>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map(Self).map_err(|error| de::Error::custom(error.message))
    }
}

#[derive(Debug, JsonSchema)]
#[schemars(inline, extend("exclusiveMinimum" = 0))]
pub struct Dollars(pub f64);

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = Some(f64::deserialize(deserializer)?).filter(|it| it.is_finite() && *it > 0.0);
        amount
            .map(Self)
            .ok_or_else(|| de::Error::custom("expected an amount above 0, such as 2.50"))
    }
}

/// An agent's name or path, alone or with a model of its own.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(rename = "Agent", extend("type" = ["string", "object"]))]
pub struct AgentEntry {
    /// A built-in name, or a path.
    pub agent: String,
    /// As `PROVIDER/MODEL`.
    pub model: Option<Parsed<Model>>,
}

impl<'de> Deserialize<'de> for AgentEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entry;
        impl<'de> Visitor<'de> for Entry {
            type Value = AgentEntry;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an agent's name or path, or a table with `agent` and `model`")
            }

            fn visit_str<E>(self, text: &str) -> Result<AgentEntry, E> {
                Ok(AgentEntry { agent: text.into(), model: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<AgentEntry, A::Error> {
                AgentEntry::deserialize(MapAccessDeserializer::new(keys))
            }
        }
        deserializer.deserialize_any(Entry)
    }
}
