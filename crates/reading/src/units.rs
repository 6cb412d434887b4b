//! Numbers with units, as engineers write them. The units themselves are in `data/units.txt`.
//! Not `uom`, whose dimensions are fixed when it is compiled.

mod expression;
pub(crate) mod number;
mod table;

use std::fmt::{self, Display};
use std::str::FromStr;

use trialrun_core::{Error, Result};

pub use self::table::{PREFIXES, UNITS};
use crate::text::quote;

/// Angle and level are dimensions of their own, so that degrees and decibels never pass for
/// percent, nor rpm for hertz.
const BASES: [&str; 9] = ["kg", "m", "s", "A", "K", "mol", "cd", "rad", "dB"];
/// Powers are counted in so many parts, which make thirds and thousandths exact.
const PARTS: i32 = 3000;
const MAX_POWER: f64 = 127.0;

/// The power of each base unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dimension([i32; BASES.len()]);

impl Dimension {
    pub const NONE: Self = Self([0; BASES.len()]);
    pub const TEMPERATURE: Self = Self::base(4);
    pub const ANGLE: Self = Self::base(7);
    pub const LEVEL: Self = Self::base(8);

    const fn base(index: usize) -> Self {
        let mut base = Self::NONE;
        base.0[index] = PARTS;
        base
    }

    /// This times a power of another, unless that is too large or too odd a fraction.
    pub fn times(mut self, other: Self, power: f64) -> Option<Self> {
        for (sum, part) in self.0.iter_mut().zip(other.0) {
            let exact = f64::from(*sum) + f64::from(part) * power;
            let fits = exact.abs() <= MAX_POWER * f64::from(PARTS);
            *sum = (fits && (exact - exact.round()).abs() < 1e-6).then(|| exact.round() as i32)?;
        }
        Some(self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Unit {
    pub dimension: Dimension,
    /// Its size in SI base units.
    pub factor: f64,
    /// How many of it lie between absolute zero and its own: 273.15 for `°C`, 0 for most.
    pub zero: f64,
    /// It measures only differences, as `deltaK` does.
    pub is_step: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// Absent for a bare number.
    pub unit: Option<Unit>,
}

impl Unit {
    pub const ONE: Self =
        Self { dimension: Dimension::NONE, factor: 1.0, zero: 0.0, is_step: false };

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
    pub fn times(self, other: Self, power: f64) -> Result<Self> {
        let extreme = || Error::new("a power in the unit is too large or too fine");
        let dimension = self.dimension.times(other.dimension, power).ok_or_else(extreme)?;
        // The standard library's powers differ between machines, and generated tasks must not.
        let factor = self.factor * libm::pow(other.factor, power);
        factor.is_normal().then_some(Self { dimension, factor, ..Self::ONE }).ok_or_else(extreme)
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
        if self.is_step && to.zero != 0.0 {
            return Err(Error::new("this is a difference, not a temperature"));
        }
        let zero = if to.is_step { 0.0 } else { self.zero };
        Ok(if self == to { value } else { (value + zero) * (self.factor / to.factor) - to.zero })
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
            PARTS => Some(base.to_string()),
            _ if power % 3 == 0 => Some(format!("{base}^{}", f64::from(power) / f64::from(PARTS))),
            _ => {
                let below = (3..=PARTS)
                    .find(|it| i64::from(power) * i64::from(*it) % i64::from(PARTS) == 0)?;
                Some(format!("{base}^({}/{below})", power / (PARTS / below)))
            }
        });
        let text = parts.collect::<Vec<_>>().join("·");
        f.write_str(if text.is_empty() { "that of a plain number" } else { &text })
    }
}
