//! The tree of a parsed path. The names are those of the RFC.

use crate::policy::json::Json;
use crate::policy::pattern::Pattern;

#[derive(Debug)]
pub struct Query {
    /// It starts at `$`, and not at `@`.
    pub absolute: bool,
    /// It has only single names and indices, so it yields one value at most.
    pub singular: bool,
    pub segments: Vec<Segment>,
}

#[derive(Debug)]
pub struct Segment {
    /// It follows `..`.
    pub descends: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Debug)]
pub enum Selector {
    Name(String),
    Index(i64),
    Wildcard,
    Slice(Slice),
    Filter(Test),
}

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub step: i64,
}

/// What a filter asks of a value.
#[derive(Debug)]
pub enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Exists(Query),
    Compare(Operand, Comparison, Operand),
    /// `match` or `search`. A pattern that is no regular expression is None, and matches nothing.
    Matches(Operand, Option<Pattern>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// One value, or nothing.
#[derive(Debug)]
pub enum Operand {
    Literal(Json),
    /// A singular query, or `value` of any query.
    Value(Query),
    Count(Query),
    Length(Box<Operand>),
}

impl Query {
    pub fn new(absolute: bool, segments: Vec<Segment>) -> Self {
        let is_singular = |segment: &Segment| {
            !segment.descends && matches!(segment.selectors[..], [Selector::Name(_) | Selector::Index(_)])
        };
        Self { absolute, singular: segments.iter().all(is_singular), segments }
    }
}

impl Operand {
    /// Whether it names the same one value, whichever value the filter is testing.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Literal(_) => true,
            Self::Value(query) | Self::Count(query) => query.absolute && query.singular,
            Self::Length(operand) => operand.is_fixed(),
        }
    }
}
