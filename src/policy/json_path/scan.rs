//! The words of a path: names, strings and numbers. A [`Scanner`] never goes back over more than blanks.

use serde_json::Number;

use super::PathError;

/// The integers that the RFC allows, which are those that every JSON parser reads exactly.
const LARGEST_INTEGER: u64 = (1 << 53) - 1;
const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];

pub struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub fn expected(&self, what: &'static str) -> PathError {
        let read = &self.text[..self.text.len() - self.rest.len()];
        PathError::Syntax { expected: what, position: read.chars().count() + 1 }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches(BLANKS);
    }

    /// Takes `token` if it comes next.
    pub fn take(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    /// Takes `token` if only blanks come before it.
    pub fn take_after_blanks(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start_matches(BLANKS).strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    pub fn require(&mut self, token: &'static str) -> Result<(), PathError> {
        self.skip_blanks();
        if self.take(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn span(&self, belongs: impl Fn(char) -> bool) -> (&'a str, &'a str) {
        self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()))
    }

    /// A name without quotes.
    pub fn name(&mut self) -> Result<&'a str, PathError> {
        let (name, rest) = self.span(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii());
        if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(self.expected("a name that begins with a letter or _"));
        }
        self.rest = rest;
        Ok(name)
    }

    /// Gives None if no integer comes next.
    pub fn integer(&mut self) -> Result<Option<i64>, PathError> {
        self.skip_blanks();
        let (digits, rest) = self.span(|c| c.is_ascii_digit() || c == '-');
        if digits.is_empty() {
            return Ok(None);
        }
        let is_allowed = |number: &i64| number.unsigned_abs() <= LARGEST_INTEGER && number.to_string() == digits;
        let number = digits.parse().ok().filter(is_allowed).ok_or_else(|| self.expected("an index"))?;
        self.rest = rest;
        Ok(Some(number))
    }

    pub fn number(&mut self) -> Result<Number, PathError> {
        let (digits, rest) = self.span(|c| c.is_ascii_digit() || "+-.eE".contains(c));
        let number = digits.parse().map_err(|_| self.expected("a number"))?;
        self.rest = rest;
        Ok(number)
    }

    /// A string in either kind of quotes, one of which comes next.
    pub fn string(&mut self) -> Result<String, PathError> {
        let quote = self.next_char()?;
        let mut text = String::new();
        loop {
            match self.next_char()? {
                c if c == quote => return Ok(text),
                '\\' => text.push(self.escaped(quote)?),
                c if c < ' ' => return Err(self.expected("an escape in place of a control character")),
                c => text.push(c),
            }
        }
    }

    fn next_char(&mut self) -> Result<char, PathError> {
        let next = self.peek().ok_or_else(|| self.expected("a closing quote"))?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn escaped(&mut self, quote: char) -> Result<char, PathError> {
        match self.next_char()? {
            'b' => Ok('\u{8}'),
            'f' => Ok('\u{c}'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'u' => self.code_point(),
            c if c == quote || c == '/' || c == '\\' => Ok(c),
            _ => Err(self.expected(r"an escape such as \n, or \\ for a backslash")),
        }
    }

    fn code_point(&mut self) -> Result<char, PathError> {
        let mut units = vec![self.utf16_unit()?];
        if (0xd800..0xdc00).contains(&units[0]) && self.take(r"\u") {
            units.push(self.utf16_unit()?);
        }
        let decoded = char::decode_utf16(units).next().and_then(Result::ok);
        decoded.ok_or_else(|| self.expected("a whole surrogate pair"))
    }

    fn utf16_unit(&mut self) -> Result<u16, PathError> {
        let digits = self.rest.get(..4).filter(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or_else(|| self.expected("four hexadecimal digits"))?;
        self.rest = &self.rest[4..];
        Ok(unit)
    }
}
