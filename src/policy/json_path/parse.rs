//! Reads a path by recursive descent. Each choice is made on the next word, so the time is linear in the text.

use super::scan::Scanner;
use super::syntax::{Comparison, Operand, Query, Segment, Selector, Slice, Test};
use crate::policy::json::Json;
use crate::policy::pattern::{LARGEST_PATTERN, Pattern, PatternError};

/// The schema allows less. The rest is for the values of variables.
const LONGEST_PATH: usize = 16 << 10;
const DEEPEST_PATH: usize = 8;
const MOST_PATTERNS: usize = 8;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

/// Why text is not a path that can be used. None quotes the text, which may hold the values of variables.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PathError {
    #[error("is not an RFC 9535 JSONPath: expected {expected} at character {position}")]
    Syntax { expected: &'static str, position: usize },
    #[error("is longer than the limit of {} KiB, with its variables filled in", LONGEST_PATH >> 10)]
    TooLong,
    #[error("nests too deep: a JSONPath may nest {DEEPEST_PATH} deep at most")]
    TooDeep,
    #[error("has more than the limit of {MOST_PATTERNS} calls of match and search; join their patterns with |")]
    TooManyPatterns,
    #[error("takes a regular expression from the reply; give match and search their pattern in quotes")]
    PatternFromReply,
    #[error("has too much in match and search: {0}")]
    Pattern(PatternError),
}

type Parsed<T> = Result<T, PathError>;

struct Parser<'a> {
    scanner: Scanner<'a>,
    depth: usize,
    patterns: usize,
    pattern_bytes: usize,
}

/// Gives the path, and the memory that its patterns keep.
pub fn path(text: &str) -> Parsed<(Query, usize)> {
    if text.len() > LONGEST_PATH {
        return Err(PathError::TooLong);
    }
    let mut parser = Parser { scanner: Scanner::new(text), depth: 0, patterns: 0, pattern_bytes: 0 };
    if !text.starts_with('$') {
        return Err(parser.scanner.expected("$"));
    }
    let query = parser.query()?;
    if parser.scanner.peek().is_some() {
        return Err(parser.scanner.expected(". or ["));
    }
    Ok((query, parser.pattern_bytes))
}

impl Parser<'_> {
    /// Reads what follows an opening bracket, and the closing one.
    fn enclosed<T>(&mut self, closing: &'static str, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        if self.depth > DEEPEST_PATH {
            return Err(PathError::TooDeep);
        }
        let inside = read(self)?;
        self.scanner.require(closing)?;
        self.depth -= 1;
        Ok(inside)
    }

    fn separated<T>(&mut self, separator: &str, read: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = vec![read(self)?];
        while self.scanner.take_after_blanks(separator) {
            all.push(read(self)?);
        }
        Ok(all)
    }

    fn query(&mut self) -> Parsed<Query> {
        let absolute = self.scanner.take_after_blanks("$");
        if !absolute && !self.scanner.take_after_blanks("@") {
            return Err(self.scanner.expected("$ or @"));
        }
        let mut segments = Vec::new();
        while let Some(segment) = self.segment()? {
            segments.push(segment);
        }
        Ok(Query::new(absolute, segments))
    }

    fn segment(&mut self) -> Parsed<Option<Segment>> {
        let descends = self.scanner.take_after_blanks("..");
        let in_brackets = if descends { self.scanner.take("[") } else { self.scanner.take_after_blanks("[") };
        let selectors = if in_brackets {
            self.enclosed("]", |parser| parser.separated(",", Self::selector))?
        } else if !descends && !self.scanner.take_after_blanks(".") {
            return Ok(None);
        } else if self.scanner.take("*") {
            vec![Selector::Wildcard]
        } else {
            vec![Selector::Name(self.scanner.name()?.to_owned())]
        };
        Ok(Some(Segment { descends, selectors }))
    }

    fn selector(&mut self) -> Parsed<Selector> {
        self.scanner.skip_blanks();
        if self.scanner.take("*") {
            return Ok(Selector::Wildcard);
        }
        if self.scanner.take("?") {
            return Ok(Selector::Filter(self.alternatives()?));
        }
        if matches!(self.scanner.peek(), Some('\'' | '"')) {
            return Ok(Selector::Name(self.scanner.string()?));
        }
        let start = self.scanner.integer()?;
        if !self.scanner.take_after_blanks(":") {
            let expected = || self.scanner.expected("a name in quotes, an index, a slice, * or a filter");
            return start.map(Selector::Index).ok_or_else(expected);
        }
        let end = self.scanner.integer()?;
        let step = if self.scanner.take_after_blanks(":") { self.scanner.integer()? } else { None };
        Ok(Selector::Slice(Slice { start, end, step: step.unwrap_or(1) }))
    }

    fn alternatives(&mut self) -> Parsed<Test> {
        let conjunction = |parser: &mut Self| Ok(joined(parser.separated("&&", Self::test)?, Test::All));
        Ok(joined(self.separated("||", conjunction)?, Test::Any))
    }

    fn test(&mut self) -> Parsed<Test> {
        let negated = self.scanner.take_after_blanks("!");
        self.scanner.skip_blanks();
        let test = if self.scanner.take("(") {
            self.enclosed(")", Self::alternatives)?
        } else if self.scanner.take("match(") {
            self.enclosed(")", |parser| parser.matches(|pattern| format!("(?R)^({pattern})$")))?
        } else if self.scanner.take("search(") {
            self.enclosed(")", |parser| parser.matches(|pattern| format!("(?R)({pattern})")))?
        } else if negated {
            Test::Exists(self.query()?)
        } else {
            self.comparison_or_query()?
        };
        Ok(if negated { Test::Not(Box::new(test)) } else { test })
    }

    fn comparison_or_query(&mut self) -> Parsed<Test> {
        if !matches!(self.scanner.peek(), Some('$' | '@')) {
            let left = self.operand()?;
            let comparison = self.comparison().ok_or_else(|| self.scanner.expected("a comparison such as =="))?;
            return Ok(Test::Compare(left, comparison, self.operand()?));
        }
        let query = self.query()?;
        match self.comparison() {
            Some(comparison) => Ok(Test::Compare(self.one_value(query)?, comparison, self.operand()?)),
            None => Ok(Test::Exists(query)),
        }
    }

    fn comparison(&mut self) -> Option<Comparison> {
        let found = COMPARISONS.into_iter().find(|(token, _)| self.scanner.take_after_blanks(token));
        found.map(|(_, comparison)| comparison)
    }

    fn one_value(&self, query: Query) -> Parsed<Operand> {
        if !query.singular {
            return Err(self.scanner.expected("a query for one value, with only names and indices,"));
        }
        Ok(Operand::Value(query))
    }

    fn operand(&mut self) -> Parsed<Operand> {
        self.scanner.skip_blanks();
        match self.scanner.peek() {
            Some('$' | '@') => self.query().and_then(|query| self.one_value(query)),
            Some('\'' | '"') => Ok(Operand::Literal(Json::Text(self.scanner.string()?.into()))),
            Some('-' | '0'..='9') => Ok(Operand::Literal(Json::Number(self.scanner.number()?))),
            _ if self.scanner.take("true") => Ok(Operand::Literal(Json::Bool(true))),
            _ if self.scanner.take("false") => Ok(Operand::Literal(Json::Bool(false))),
            _ if self.scanner.take("null") => Ok(Operand::Literal(Json::Null)),
            _ if self.scanner.take("length(") => Ok(Operand::Length(Box::new(self.enclosed(")", Self::operand)?))),
            _ if self.scanner.take("count(") => Ok(Operand::Count(self.enclosed(")", Self::query)?)),
            _ if self.scanner.take("value(") => Ok(Operand::Value(self.enclosed(")", Self::query)?)),
            _ => Err(self.scanner.expected("a query, a function, a number or text in quotes")),
        }
    }

    /// The arguments of `match` or `search`. `complete` turns the pattern into the function's regular expression.
    fn matches(&mut self, complete: fn(&str) -> String) -> Parsed<Test> {
        let subject = self.operand()?;
        self.scanner.require(",")?;
        let Operand::Literal(written) = self.operand()? else { return Err(PathError::PatternFromReply) };
        self.patterns += 1;
        if self.patterns > MOST_PATTERNS {
            return Err(PathError::TooManyPatterns);
        }
        let Some(text) = written.as_str() else { return Ok(Test::Matches(subject, None)) };
        let (compiled, bytes) = Pattern::compile_and_weigh(&complete(text));
        self.pattern_bytes += bytes;
        if self.pattern_bytes > LARGEST_PATTERN {
            return Err(PathError::Pattern(PatternError::TooLarge));
        }
        let pattern = match compiled {
            Ok(pattern) => Some(pattern),
            Err(PatternError::Syntax(_)) => None,
            Err(error) => return Err(PathError::Pattern(error)),
        };
        Ok(Test::Matches(subject, pattern))
    }
}

fn joined(mut tests: Vec<Test>, join: fn(Vec<Test>) -> Test) -> Test {
    if tests.len() == 1 { tests.remove(0) } else { join(tests) }
}
