//! JSONPath, as in RFC 9535, at a cost that is known.
//!
//! `parse` reads the text into the tree of `syntax`, in one pass. `cost` refuses a path whose work would outgrow the
//! reply. `select` walks a reply, keeps no list of values, and counts its `Effort`.
//!
//! The crates for this hide their tree or backtrack on it, compile a regular expression again for each value, and can't
//! be stopped. The tests compare each result with that of `serde_json_path`.

mod compare;
mod cost;
mod parse;
mod scan;
mod select;
mod syntax;
#[cfg(test)]
pub mod tests;

use std::sync::Arc;

use super::effort::{Effort, Exhausted};
use super::json::Json;
pub use cost::Costly;
pub use parse::PathError;
use select::Selection;
use syntax::Query;

#[derive(Clone, Debug)]
pub struct JsonPath {
    query: Arc<Query>,
    pattern_bytes: usize,
}

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, PathError> {
        let (query, pattern_bytes) = parse::path(text)?;
        Ok(Self { query: Arc::new(query), pattern_bytes })
    }

    /// Fails unless its work is about linear in the size of any reply.
    pub fn check_cost(&self) -> Result<(), Costly> {
        cost::check(&self.query)
    }

    /// The memory that its regular expressions keep.
    pub fn pattern_bytes(&self) -> usize {
        self.pattern_bytes
    }

    /// Shows each value that it yields to `visit`, in order.
    pub fn select<'a>(
        &'a self,
        root: &'a Json,
        effort: &mut Effort,
        mut visit: impl FnMut(&'a Json, &mut Effort) -> Result<(), Exhausted>,
    ) -> Result<(), Exhausted> {
        let mut selection = Selection::new(root, effort);
        selection.run(&self.query, root, &mut |selection, value| visit(value, selection.effort))
    }
}
