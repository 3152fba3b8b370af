//! Lists the pods of many sets in few requests.
//!
//! A label selector can't say "or", but it can give a label several values. So sets whose selectors differ only in
//! their values share one list. That list may hold other pods too, and the caller tells them apart by owner or UID.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::de::DeserializeOwned;

use super::resource::PODS;
use super::{ApiError, Cluster};
use crate::model::SetView;

/// In bytes, before escaping. A proxy in front of the API server may refuse a URL past 8 KiB.
const LONGEST_SELECTOR: usize = 5000;
/// A page is held whole while it is decoded, so this bounds memory.
const PAGE_SIZE: u32 = 500;

/// What the selectors of one list have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'s> {
    /// The labels that must have a certain value.
    keys: Vec<&'s str>,
    /// The other requirements, as they are written.
    rest: String,
}

/// The selector of one list, in the making.
struct Union<'s> {
    /// For each key of its shape.
    values: Vec<BTreeSet<&'s str>>,
    length: usize,
}

/// At least the pods of these sets, which are all in one namespace. A pod may come more than once.
pub async fn pods_of<T: DeserializeOwned>(cluster: &Cluster, sets: &[&SetView]) -> Result<Vec<T>, ApiError> {
    let Some(first) = sets.first() else { return Ok(Vec::new()) };
    let selectors = unite(sets.iter().map(|set| set.selector.as_str()));
    let address = |selector: &String| PODS.within(Some(&first.namespace)).labelled(selector);
    let lists = selectors.iter().map(|selector| cluster.list_in_pages_of::<T>(PAGE_SIZE, address(selector)));
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}

/// Gives selectors that together match all that these do.
fn unite<'s>(selectors: impl Iterator<Item = &'s str>) -> Vec<String> {
    let mut by_shape: BTreeMap<Shape, Vec<Union>> = BTreeMap::new();
    for selector in selectors {
        let (shape, values) = split(selector);
        let unions = by_shape.entry(shape).or_default();
        if unions.last().is_none_or(|union| union.length + selector.len() > LONGEST_SELECTOR) {
            unions.push(Union { values: vec![BTreeSet::new(); values.len()], length: selector.len() });
        }
        if let Some(union) = unions.last_mut() {
            union.add(&values);
        }
    }
    by_shape.iter().flat_map(|(shape, unions)| unions.iter().map(|union| union.text(shape))).collect()
}

/// No key or value of a label can hold a comma or an equals sign.
fn split(selector: &str) -> (Shape<'_>, Vec<&str>) {
    let mut keys: Vec<&str> = Vec::new();
    let mut values: Vec<&str> = Vec::new();
    let mut rest: Vec<&str> = Vec::new();
    for part in selector.split(',') {
        match part.split_once('=') {
            Some((key, value)) if !key.ends_with('!') && !value.is_empty() => {
                keys.push(key);
                values.push(value);
            }
            _ => rest.push(part),
        }
    }
    (Shape { keys, rest: rest.join(",") }, values)
}

impl<'s> Union<'s> {
    fn add(&mut self, values: &[&'s str]) {
        for (known, value) in self.values.iter_mut().zip(values) {
            if known.insert(value) {
                self.length += value.len() + 1;
            }
        }
    }

    fn text(&self, shape: &Shape) -> String {
        let mut requirements: Vec<String> = Vec::new();
        for (key, values) in shape.keys.iter().zip(&self.values) {
            let values: Vec<&str> = values.iter().copied().collect();
            requirements.push(match values.as_slice() {
                [value] => format!("{key}={value}"),
                _ => format!("{key} in ({})", values.join(",")),
            });
        }
        if !shape.rest.is_empty() {
            requirements.push(shape.rest.clone());
        }
        requirements.join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_selectors_that_differ_in_their_values_share_a_list() {
        let cases: [(&[&str], &[&str]); 7] = [
            (&["app=db"], &["app=db"]),
            (&["app=db,zone=a", "app=db,zone=b"], &["app=db,zone in (a,b)"]),
            (&["app=db", "name=db"], &["app=db", "name=db"]),
            (&["app=a,tier in (x,y),!old", "app=b,tier in (x,y),!old"], &["app in (a,b),tier in (x,y),!old"]),
            (&["app=a,tier notin (x)", "app=b"], &["app=b", "app=a,tier notin (x)"]),
            (&["app!=a", "app!=b"], &["app!=a", "app!=b"]),
            (&["app=a,canary=", "app=b,canary=yes"], &["app=a,canary=", "app=b,canary=yes"]),
        ];
        for (selectors, expected) in cases {
            assert_eq!(unite(selectors.iter().copied()), expected);
        }
    }

    #[test]
    fn a_long_selector_is_split_and_loses_no_set() {
        let selectors: Vec<String> = (0..300).map(|number| format!("app={number:063}")).collect();
        let united = unite(selectors.iter().map(String::as_str));
        assert_eq!(united.len(), 4);
        assert!(united.iter().all(|selector| selector.len() <= LONGEST_SELECTOR));
        assert!((0..300).all(|number| united.concat().contains(&format!("{number:063}"))));
    }
}
