//! Numbers with units, as engineers write them. The units themselves are in `data/units.txt`.

mod expression;
pub(crate) mod number;
mod table;

use std::fmt::{self, Display};
use std::str::FromStr;

use trialrun_core::{Error, Result};

use crate::text::quote;

/// Angle is a dimension of its own, so that degrees never pass for percent, nor rpm for hertz.
const BASES: [&str; 8] = ["kg", "m", "s", "A", "K", "mol", "cd", "rad"];

/// The power of each base unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dimension([i8; BASES.len()]);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Unit {
    pub dimension: Dimension,
    /// Its size in SI base units.
    pub factor: f64,
    /// How many of it lie between absolute zero and its own: 273.15 for `°C`, 0 for most.
    pub zero: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// Absent for a bare number.
    pub unit: Option<Unit>,
}

impl Unit {
    pub const ONE: Self = Self { dimension: Dimension([0; BASES.len()]), factor: 1.0, zero: 0.0 };

    /// Like `parse`, but settles ambiguous spellings (`lb`, `C`, `W/m·K`) in favour of `wanted`.
    pub fn parse_as(text: &str, wanted: Dimension) -> Result<Self> {
        let usual = expression::parse(text, expression::LOOSE)?;
        if usual.dimension == wanted {
            return Ok(usual);
        }
        let other = expression::parse(text, expression::OTHER_MEANINGS).ok();
        Ok(other.filter(|other| other.dimension == wanted).unwrap_or(usual))
    }

    /// This unit times a power of another. Temperatures become differences.
    pub fn times(self, other: Self, power: i8) -> Result<Self> {
        let extreme = || Error::new("a power in the unit is too large");
        let mut dimension = self.dimension;
        for (sum, part) in dimension.0.iter_mut().zip(other.dimension.0) {
            *sum =
                part.checked_mul(power).and_then(|it| it.checked_add(*sum)).ok_or_else(extreme)?;
        }
        let factor = self.factor * other.factor.powi(power.into());
        factor.is_normal().then_some(Self { dimension, factor, zero: 0.0 }).ok_or_else(extreme)
    }

    /// The unit of a difference between two values: a step of 1 °C is 1 K.
    pub fn difference(self) -> Self {
        Self { zero: 0.0, ..self }
    }

    pub fn convert(self, value: f64, to: Self) -> Result<f64> {
        if self.dimension != to.dimension {
            let (found, wanted) = (self.dimension, to.dimension);
            return Err(Error::new(format!("the dimension is {found}, not {wanted}")));
        }
        Ok(if self == to {
            value
        } else {
            (value + self.zero) * (self.factor / to.factor) - to.zero
        })
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        expression::parse(text, expression::STRICT)
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (value, rest) = number::read(text.trim())?;
        let unit = (!rest.is_empty()).then(|| rest.parse()).transpose();
        let unit = unit.map_err(|error: Error| error.during(format!("in {}", quote(text))))?;
        Ok(Self { value, unit })
    }
}

impl Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = BASES.iter().zip(self.0).filter_map(|(base, power)| match power {
            0 => None,
            1 => Some(base.to_string()),
            _ => Some(format!("{base}^{power}")),
        });
        let text = parts.collect::<Vec<_>>().join("·");
        f.write_str(if text.is_empty() { "that of a plain number" } else { &text })
    }
}
