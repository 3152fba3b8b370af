//! When each container of a pod last started, which is when it read its configuration.

use jiff::{SignedDuration, Timestamp};

/// Every pod in the cache has this, so it is one short string: each name, with the seconds since the pod's creation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Starts(pub Box<str>);

impl Starts {
    pub fn of<'s>(created: Timestamp, starts: impl Iterator<Item = (&'s str, Timestamp)>) -> Self {
        let entry = |(name, at): (&str, Timestamp)| format!("{name}={}", at.duration_since(created).as_secs());
        Self(starts.map(entry).collect::<Vec<String>>().join(" ").into())
    }

    pub fn iter(&self, created: Timestamp) -> impl Iterator<Item = (&str, Timestamp)> {
        self.0.split(' ').filter_map(move |entry| {
            let (name, seconds) = entry.split_once('=')?;
            Some((name, created.checked_add(SignedDuration::from_secs(seconds.parse().ok()?)).ok()?))
        })
    }
}
