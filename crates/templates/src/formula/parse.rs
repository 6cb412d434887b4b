//! Reads a formula and checks its dimensions, in one pass.
//! The crates that know units are calculators; this checks a formula before it has values.

use trialrun_core::{Error, Result};
use trialrun_formats::document::suggestion;
use trialrun_reading::units::{Dimension, Unit};

use super::functions::add;
use super::tokens::{Token, tokens};
use super::{Comparison, Formula, Kind, Node, Table, Type, Uses, Words};

const MAX_BYTES: usize = 2000;
const MAX_DEPTH: usize = 40;
pub const UNITS_HINT: &str =
    "give a constant its unit, as in 9.81[m/s^2], or divide by one, as in D / 1[mm]";

const COMPARISONS: [(&str, Comparison); 6] = [
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    (">=", Comparison::AtLeast),
    (">", Comparison::Greater),
];

/// The names that a formula may use.
pub struct Scope<'a> {
    pub variables: &'a [(String, Type)],
    pub tables: &'a [Table],
    pub words: &'a mut Words,
}

pub struct Parser<'a, 's> {
    text: &'a str,
    tokens: Vec<(Token<'a>, usize, usize)>,
    at: usize,
    depth: usize,
    pub scope: Scope<'s>,
    pub locals: Vec<(&'a str, Type)>,
    /// The tables whose columns were named, and that no call has yet gone through.
    pub open: Vec<usize>,
    pub uses: Uses,
}

/// A part of a formula.
pub struct Term<'a> {
    pub node: Node,
    pub kind: Kind,
    pub is_exact: bool,
    pub text: &'a str,
}

pub fn parse(text: &str, scope: Scope) -> Result<Formula> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > MAX_BYTES {
        return Err(Error::new(format!("it is over {MAX_BYTES} bytes")).hint("split it into steps"));
    }
    let (locals, open, uses) = Default::default();
    let tokens = tokens(&text)?;
    let mut parser = Parser { text: &text, tokens, at: 0, depth: 0, scope, locals, open, uses };
    let Term { node, kind, is_exact, .. } = parser.any()?;
    if parser.peek() != Token::End {
        return Err(parser.unexpected("an operator"));
    }
    if let Some(table) = parser.open.first() {
        let name = &parser.scope.tables[*table].name;
        return Err(Error::new(format!("nothing says which row of `{name}` is meant"))
            .hint("name a column only inside lookup, pick, interpolate or total"));
    }
    let uses = parser.uses;
    Ok(Formula { text, node, of: Type { kind, is_exact }, uses })
}

impl Term<'_> {
    pub fn dimension(&self) -> Result<Dimension> {
        self.kind.dimension().ok_or_else(|| self.is_not("a number"))
    }

    pub fn is_not(&self, wanted: &str) -> Error {
        Error::new(format!("`{}` is {}, where {wanted} is needed", self.text, self.kind))
            .hint(UNITS_HINT)
    }

    pub fn plain(self) -> Result<Self> {
        match self.kind.dimension() {
            Some(Dimension::NONE) => Ok(self),
            _ => Err(self.is_not("a plain number")),
        }
    }

    pub fn condition(self) -> Result<Node> {
        match self.kind {
            Kind::Truth => Ok(self.node),
            _ => Err(self.is_not("a condition").hint("compare it, as in x > 0")),
        }
    }

    /// What both are.
    pub fn like(&self, other: &Term) -> Result<Kind> {
        self.kind.or(&other.kind).ok_or_else(|| {
            let (a, b) = (self, other);
            Error::new(format!("`{}` is {}, but `{}` is {}", a.text, a.kind, b.text, b.kind))
                .hint(UNITS_HINT)
        })
    }

    /// Its dimension to a power.
    pub fn raised(&self, base: Dimension, power: f64) -> Result<Kind> {
        base.times(self.dimension()?, power).map(Kind::Number).ok_or_else(|| {
            Error::new(format!("`{}` is {}, which has no power {power}", self.text, self.kind))
                .hint(UNITS_HINT)
        })
    }
}

impl<'a> Parser<'a, '_> {
    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.at].0
    }

    pub fn eat(&mut self, token: Token) -> bool {
        let is_next = self.peek() == token;
        self.at += usize::from(is_next);
        is_next
    }

    pub fn expect(&mut self, sign: &str) -> Result<()> {
        let is_there = self.eat(Token::Sign(sign));
        if is_there { Ok(()) } else { Err(self.unexpected(&format!("`{sign}`"))) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.peek() else { return Err(self.unexpected("a name")) };
        self.at += 1;
        Ok(name)
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let error = match &self.text[self.tokens[self.at].1..] {
            "" => Error::new(format!("{wanted} is missing at the end")),
            rest => Error::new(format!("{wanted} is missing before `{rest:.30}`")),
        };
        error.hint("write each product with *, and each unit in brackets, as in 2 * 9.81[m/s^2]")
    }

    /// The term that began at the token `start` and has just ended.
    pub fn term(&self, start: usize, node: Node, kind: Kind, is_exact: bool) -> Term<'a> {
        let text = &self.text[self.tokens[start].1..self.tokens[self.at - 1].2];
        Term { node, kind, is_exact, text }
    }

    fn nested(&mut self, read: fn(&mut Self) -> Result<Term<'a>>) -> Result<Term<'a>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let error = Error::new(format!("it nests too deeply, over {MAX_DEPTH} levels"));
            return Err(error.hint("split it into steps"));
        }
        read(self).inspect(|_| self.depth -= 1)
    }

    pub fn any(&mut self) -> Result<Term<'a>> {
        let (start, mut left) = (self.at, self.nested(Self::conjunction)?);
        while self.eat(Token::Name("or")) {
            let right = self.conjunction()?.condition()?;
            let node = Node::choice(left.condition()?, Node::Number(1.0), right);
            left = self.term(start, node, Kind::Truth, true);
        }
        Ok(left)
    }

    fn conjunction(&mut self) -> Result<Term<'a>> {
        let (start, mut left) = (self.at, self.comparison()?);
        while self.eat(Token::Name("and")) {
            let right = self.comparison()?.condition()?;
            let node = Node::choice(left.condition()?, right, Node::Number(0.0));
            left = self.term(start, node, Kind::Truth, true);
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Term<'a>> {
        let start = self.at;
        if self.eat(Token::Name("not")) {
            let inner = self.nested(Self::comparison)?.condition()?;
            return Ok(self.term(
                start,
                Node::Unary(|it| 1.0 - it, inner.into()),
                Kind::Truth,
                true,
            ));
        }
        let left = self.sum()?;
        let Some(&(_, how)) = COMPARISONS.iter().find(|it| self.eat(Token::Sign(it.0))) else {
            return Ok(left);
        };
        let right = self.sum()?;
        let node = compare(how, left, right)?;
        Ok(self.term(start, node, Kind::Truth, true))
    }

    pub fn sum(&mut self) -> Result<Term<'a>> {
        let (start, mut left) = (self.at, self.product()?);
        while let Token::Sign(sign @ ("+" | "-")) = self.peek() {
            self.at += 1;
            let right = self.product()?;
            let (_, kind) = (left.dimension()?, left.like(&right)?);
            let is_exact = left.is_exact && right.is_exact;
            let apply = if sign == "+" { add } else { |a, b: f64| add(a, -b) };
            left = self.term(start, Node::binary(apply, left.node, right.node), kind, is_exact);
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Term<'a>> {
        let (start, mut left) = (self.at, self.power()?);
        while let Token::Sign(sign @ ("*" | "/")) = self.peek() {
            self.at += 1;
            let (right, divides) = (self.power()?, sign == "/");
            let kind = right.raised(left.dimension()?, if divides { -1.0 } else { 1.0 })?;
            let is_exact = left.is_exact && right.is_exact;
            let apply = if divides { |a, b| a / b } else { |a, b| a * b };
            left = self.term(start, Node::binary(apply, left.node, right.node), kind, is_exact);
        }
        Ok(left)
    }

    fn power(&mut self) -> Result<Term<'a>> {
        let start = self.at;
        if self.eat(Token::Sign("-")) {
            // -5[degC] is five degrees of frost, not the negative of 278.15 K.
            if let Token::Number(value, Some(unit)) = self.peek()
                && unit.parse::<Unit>()?.zero != 0.0
            {
                self.tokens[self.at].0 = Token::Number(-value, Some(unit));
                return self.nested(Self::power);
            }
            let inner = self.nested(Self::power)?;
            inner.dimension()?;
            let node = Node::binary(|a, b| a - b, Node::Number(0.0), inner.node);
            return Ok(self.term(start, node, inner.kind, inner.is_exact));
        }
        let base = self.atom()?;
        if !self.eat(Token::Sign("^")) {
            return Ok(base);
        }
        let exponent = self.nested(Self::power)?.plain()?;
        let kind = match exponent.node {
            _ if base.dimension()? == Dimension::NONE => Kind::PLAIN,
            Node::Number(power) => base.raised(Dimension::NONE, power)?,
            _ => return Err(base.is_not("a plain number, since its power varies,")),
        };
        Ok(self.term(start, Node::binary(libm::pow, base.node, exponent.node), kind, false))
    }

    fn atom(&mut self) -> Result<Term<'a>> {
        let (start, token) = (self.at, self.peek());
        if matches!(token, Token::End | Token::Sign(_)) && token != Token::Sign("(") {
            return Err(self.unexpected("a value"));
        }
        self.at += 1;
        let (node, kind, is_exact) = match token {
            Token::Number(0.0, None) => (Node::Number(0.0), Kind::Zero, true),
            Token::Number(value, unit) => {
                let unit = unit.map_or(Ok(Unit::ONE), str::parse)?;
                let node = Node::Number((value + unit.zero) * unit.factor);
                (node, Kind::Number(unit.dimension), true)
            }
            Token::Word(word) => {
                let number = self.scope.words.number(word);
                (Node::Number(number as f64), Kind::Word([number].into()), true)
            }
            Token::Name("pi") => (Node::Number(std::f64::consts::PI), Kind::PLAIN, false),
            Token::Name(name) if self.eat(Token::Sign("(")) => self.call(name)?,
            Token::Name(name) if self.eat(Token::Sign(".")) => self.cell(name)?,
            Token::Name(name) => self.variable(name)?,
            Token::Sign(_) | Token::End => {
                let inner = self.any()?;
                self.expect(")")?;
                (inner.node, inner.kind, inner.is_exact)
            }
        };
        Ok(self.term(start, node, kind, is_exact))
    }

    fn variable(&mut self, name: &str) -> Result<(Node, Kind, bool)> {
        if let Some(index) = self.locals.iter().rposition(|it| it.0 == name) {
            let of = &self.locals[index].1;
            return Ok((Node::Local(index), of.kind.clone(), of.is_exact));
        }
        let all = self.scope.variables;
        let index = find(name, all.iter().map(|it| &*it.0), "a parameter or an earlier step")?;
        self.uses.variables.insert(index);
        Ok((Node::Variable(index), all[index].1.kind.clone(), all[index].1.is_exact))
    }

    fn cell(&mut self, name: &str) -> Result<(Node, Kind, bool)> {
        let table = find(name, self.scope.tables.iter().map(|it| &*it.name), "a table")?;
        let columns = &self.scope.tables[table].columns;
        let what = format!("a column of `{name}`");
        let column = find(self.name()?, columns.iter().map(|it| &*it.name), &what)?;
        self.open.push(table);
        self.uses.tables.insert(table);
        Ok((Node::Cell { table, column }, columns[column].kind.clone(), true))
    }
}

pub fn find<'n>(
    name: &str,
    known: impl Iterator<Item = &'n str> + Clone,
    what: &str,
) -> Result<usize> {
    let missing = || Error::new(format!("`{name}` is not {what}"));
    let found = known.clone().position(|it| it == name);
    found.ok_or_else(|| missing().hint(suggestion(name, known)))
}

pub fn compare(how: Comparison, left: Term, right: Term) -> Result<Node> {
    let kind = left.like(&right)?;
    if !matches!(how, Comparison::Equal | Comparison::Unequal) {
        left.dimension()?;
    }
    if let (Kind::Word(a), Kind::Word(b)) = (&left.kind, &right.kind)
        && a.is_disjoint(b)
    {
        return Err(Error::new(format!("`{}` is never {}", left.text, right.text))
            .hint("spell the word as it is in the choices or the table"));
    }
    let margin = match kind {
        _ if left.is_exact && right.is_exact => 0.0,
        // 1% of an absolute temperature would be 3 K.
        Kind::Number(Dimension::TEMPERATURE) => 0.1,
        _ => 1.0,
    };
    Ok(Node::Compare { how, sides: Box::new([left.node, right.node]), margin })
}
