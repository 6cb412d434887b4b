//! Formulas. Their dimensions are checked once, as they are read, and what is left is arithmetic.
//!
//! Every value is an `f64`: a quantity in SI units, a truth as 0 or 1, a word as its number.

mod calls;
mod eval;
mod functions;
mod parse;
#[cfg(any(test, feature = "fuzzing"))]
pub mod sample;
mod tokens;
mod types;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use eval::{Machine, Refusal};
pub use functions::{FUNCTIONS, is_reserved};
pub use parse::{Scope, parse};
pub use types::{Kind, Type};

use crate::template::Measure;

pub struct Formula {
    /// As written, on one line. The instruction prints this very text.
    pub text: String,
    pub node: Node,
    pub of: Type,
    pub uses: Uses,
}

#[derive(Default)]
pub struct Uses {
    pub variables: BTreeSet<usize>,
    pub tables: BTreeSet<usize>,
    pub functions: BTreeSet<&'static str>,
}

pub struct Table {
    pub name: String,
    pub about: String,
    pub columns: Vec<Column>,
    /// As printed.
    pub rows: Vec<Vec<String>>,
}

pub struct Column {
    pub name: String,
    pub measure: Measure,
    pub kind: Kind,
    pub cells: Vec<f64>,
}

#[derive(Default)]
pub struct Words(Vec<String>);

impl Words {
    pub fn number(&mut self, word: &str) -> usize {
        self.find(word).unwrap_or_else(|| {
            self.0.push(word.into());
            self.0.len() - 1
        })
    }

    pub fn find(&self, word: &str) -> Option<usize> {
        self.0.iter().position(|it| it == word)
    }

    pub fn get(&self, number: usize) -> &str {
        &self.0[number]
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Up,
    Down,
    Nearest,
}

/// A `margin` scales the template's, and is 0 where nothing inexact can cause a flip.
pub enum Node {
    Number(f64),
    Variable(usize),
    /// The unknown of a `solve` or the counter of a `sum`, from the outermost.
    Local(usize),
    /// In the table's current row.
    Cell {
        table: usize,
        column: usize,
    },
    Unary(fn(f64) -> f64, Box<Node>),
    Binary(fn(f64, f64) -> f64, Box<[Node; 2]>),
    Compare {
        how: Comparison,
        sides: Box<[Node; 2]>,
        margin: f64,
    },
    /// Condition, then, else.
    If(Box<[Node; 3]>),
    /// Value and step.
    Round {
        how: Rounding,
        parts: Box<[Node; 2]>,
        margin: f64,
    },
    /// Value and condition.
    Pick {
        table: usize,
        parts: Box<[Node; 2]>,
    },
    /// Value and condition.
    Total {
        table: usize,
        parts: Box<[Node; 2]>,
    },
    /// The rows' y and x, the x wanted, and a condition.
    Interpolate {
        table: usize,
        parts: Box<[Node; 4]>,
    },
    /// Low, high, and the two sides.
    Solve(Box<[Node; 4]>),
    /// First, last and term.
    Sum(Box<[Node; 3]>),
}

impl Node {
    fn binary(apply: fn(f64, f64) -> f64, left: Self, right: Self) -> Self {
        match (left, right) {
            (Self::Number(a), Self::Number(b)) => Self::Number(apply(a, b)),
            (left, right) => Self::Binary(apply, Box::new([left, right])),
        }
    }

    fn choice(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::If(Box::new([condition, then, otherwise]))
    }
}
