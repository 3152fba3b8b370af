//! The comparisons of a filter. None looks at more than the smaller of its two values.

use std::cmp::Ordering;

use super::syntax::Comparison;
use crate::policy::effort::{Effort, Exhausted};
use crate::policy::json::Json;

impl Comparison {
    /// None is a value that is absent. Two of those are equal. The RFC lets them meet `<=` and `>=` too, but a gate
    /// must not pass on a reply that has neither number.
    pub fn holds(self, left: Option<&Json>, right: Option<&Json>, effort: &mut Effort) -> Result<bool, Exhausted> {
        let (Some(left), Some(right)) = (left, right) else {
            let both_absent = left.is_none() && right.is_none();
            return Ok(self == if both_absent { Self::Equal } else { Self::NotEqual });
        };
        let order = order_of(left, right, effort)?;
        Ok(match self {
            Self::Equal => order == Some(Ordering::Equal),
            Self::NotEqual => order != Some(Ordering::Equal),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        })
    }
}

/// Only numbers and strings have an order. Other values are equal, or give None.
fn order_of(left: &Json, right: &Json, effort: &mut Effort) -> Result<Option<Ordering>, Exhausted> {
    effort.spend(1)?;
    let equal = match (left, right) {
        (Json::Number(left), Json::Number(right)) => return Ok(left.as_f64().partial_cmp(&right.as_f64())),
        (Json::Text(left), Json::Text(right)) => return order_of_texts(left, right, effort).map(Some),
        (Json::Null, Json::Null) => true,
        (Json::Bool(left), Json::Bool(right)) => left == right,
        (Json::List(ours), Json::List(theirs)) => ours.len() == theirs.len() && children_agree(left, right, effort)?,
        (Json::Object(ours), Json::Object(theirs)) => {
            names_agree(ours, theirs, effort)? && children_agree(left, right, effort)?
        }
        _ => false,
    };
    Ok(equal.then_some(Ordering::Equal))
}

fn order_of_texts(left: &str, right: &str, effort: &mut Effort) -> Result<Ordering, Exhausted> {
    effort.spend_on_text(left.len().min(right.len()))?;
    Ok(left.cmp(right))
}

fn names_agree(left: &[(Box<str>, Json)], right: &[(Box<str>, Json)], effort: &mut Effort) -> Result<bool, Exhausted> {
    if left.len() != right.len() {
        return Ok(false);
    }
    for ((ours, _), (theirs, _)) in left.iter().zip(right) {
        if order_of_texts(ours, theirs, effort)?.is_ne() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn children_agree(left: &Json, right: &Json, effort: &mut Effort) -> Result<bool, Exhausted> {
    for (ours, theirs) in left.children().zip(right.children()) {
        if order_of(ours, theirs, effort)? != Some(Ordering::Equal) {
            return Ok(false);
        }
    }
    Ok(true)
}
