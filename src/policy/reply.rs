//! A [`Reply`] is what a probe has brought back, and a [`Verdict`] is what its [`Reading`] makes of that.

use std::cell::OnceCell;

use super::json::Json;
use super::{Mismatch, Reading};
use crate::api::Variables;

/// How a request or a command ended.
#[derive(Clone, Copy, Debug)]
pub enum Code {
    Http(i32),
    Exit(i32),
}

/// Its text is parsed once, and only if a path needs that.
pub struct Reply<'a> {
    pub code: Code,
    pub text: &'a str,
    json: OnceCell<Option<Json>>,
}

/// It holds nothing of the reply but what a path has picked.
#[derive(Debug)]
pub struct Verdict {
    /// What was captured, if the reply meets `expect`.
    pub expected: Result<Variables, Mismatch>,
    /// Whether it meets `deny`. An error if that can't be told.
    pub denied: Result<bool, Mismatch>,
}

impl<'a> Reply<'a> {
    pub fn new(code: Code, text: &'a str) -> Self {
        Self { code, text, json: OnceCell::new() }
    }

    pub fn json(&self) -> Result<&Json, Mismatch> {
        self.json.get_or_init(|| Json::parse(self.text)).as_ref().ok_or(Mismatch::NotJson)
    }
}

impl Reading {
    /// Whether the verdict depends on more than the code.
    pub fn reads_text(&self) -> bool {
        self.patterns().next().is_some() || self.paths().next().is_some()
    }

    pub fn judge(&self, code: Code, text: &str, variables: &Variables) -> Verdict {
        let reply = Reply::new(code, text);
        let expected = self.expect.judge(&reply, variables).and_then(|()| self.captures.take(&reply, variables));
        let denied = match self.deny.as_ref().map(|deny| deny.judge(&reply, variables)) {
            Some(Ok(())) => Ok(true),
            Some(Err(unknown @ Mismatch::Exhausted(_))) => Err(unknown),
            Some(Err(_)) | None => Ok(false),
        };
        Verdict { expected, denied }
    }
}
