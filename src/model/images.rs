//! The images of a pod or a template, for the history.

use std::sync::Arc;

use crate::text::excerpt;

const LONGEST_IMAGE: usize = 256;

/// A line `container=image` for each ordinary container. It is one allocation, which alike pods share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Images(Arc<str>);

impl Images {
    pub fn of<'a>(containers: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let line = |(name, image): (&str, &str)| format!("{name}={}\n", excerpt(image, LONGEST_IMAGE));
        Self(containers.map(line).collect::<String>().into())
    }

    /// Each container's name and image, in the order of the spec.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('='))
    }

    pub fn get(&self, container: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == container).map(|(_, image)| image)
    }
}
