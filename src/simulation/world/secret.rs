//! The Secret that a set's main container reads when it starts.

use jiff::Timestamp;

use super::pod::MAIN_CONTAINER;
use crate::model::{ResourceReading, SetReading};
use crate::simulation::history::Template;
use crate::simulation::seconds;

/// A kubelet's copy of a Secret is this far behind.
const KUBELET_LAG_SECONDS: i64 = 2;

/// Content is told apart, and makes pods fail, just as a template does.
pub type Content = Template;

#[derive(Clone)]
pub struct Secret {
    /// All that it has held and since when, the oldest first. An index into this is a *version*.
    versions: Vec<(Timestamp, Content)>,
    /// It has been deleted, and no pod starts until it is back.
    pub is_missing: bool,
    /// Counts the writes to it.
    pub writes: usize,
}

impl Secret {
    pub fn new() -> Self {
        Self { versions: vec![(Timestamp::MIN, Content::INITIAL)], is_missing: false, writes: 0 }
    }

    pub fn version(&self) -> usize {
        self.versions.len() - 1
    }

    pub fn content_of(&self, version: usize) -> Content {
        self.versions[version].1
    }

    pub fn content(&self) -> Content {
        self.content_of(self.version())
    }

    /// The version that a container gets if it starts at this moment.
    pub fn version_at(&self, moment: Timestamp) -> usize {
        self.versions.iter().rposition(|(since, _)| *since <= moment - seconds(KUBELET_LAG_SECONDS)).unwrap_or(0)
    }

    pub fn write(&mut self, content: Content, now: Timestamp) {
        self.writes += 1;
        if content != self.content() {
            self.versions.push((now, content));
        }
    }

    pub fn take_back(&mut self, now: Timestamp) {
        self.write(self.content_of(self.version().saturating_sub(1)), now);
    }

    pub fn set_missing(&mut self, is_missing: bool) {
        self.writes += 1;
        self.is_missing = is_missing;
    }

    /// What a live read finds.
    pub fn reading(&self, set: &str) -> SetReading {
        let resource = ResourceReading {
            kind: "Secret".into(),
            name: "login".into(),
            key: None,
            containers: vec![MAIN_CONTAINER.into()],
            version: Some(if self.is_missing { String::new() } else { self.writes.to_string() }),
            digest: (!self.is_missing).then(|| format!("{:?}", self.content())),
        };
        let missing = self.is_missing.then(|| "Secret login".into());
        SetReading { name: set.to_owned(), missing, resources: Some(vec![resource]), ..SetReading::default() }
    }
}
