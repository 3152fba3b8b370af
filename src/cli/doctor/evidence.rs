//! What has been read about one workload, and how a command line names its objects.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::cli::report::Report;
use crate::reload::source::{Source, SourceId};
use crate::reload::wishes::Wishes;
use crate::reload::workload::{Workload, WorkloadId};

/// All that the checks go by.
pub struct Evidence<'a> {
    pub id: &'a WorkloadId,
    pub workload: &'a Workload,
    /// What the workload's annotations ask for.
    pub wishes: Wishes,
    pub sources: BTreeMap<SourceId, SourceState>,
    /// When each running pod started.
    pub pod_starts: Vec<Timestamp>,
    /// Only an OnDelete set has one.
    pub report: Option<Report>,
}

/// What came of reading a ConfigMap or Secret.
pub enum SourceState {
    Present(Box<Source>),
    Missing,
    Forbidden { access: String },
}

impl Evidence<'_> {
    /// The workload, as kubectl and ondelete both take it.
    pub fn workload_args(&self) -> String {
        let kind = self.id.kind.resource().kind.to_lowercase();
        format!("{kind}/{} -n {}", self.id.name, self.id.namespace)
    }

    /// A source, as kubectl takes it.
    pub fn source_args(&self, id: &SourceId) -> String {
        format!("{}/{} -n {}", id.kind.lower_case(), id.name, self.id.namespace)
    }

    /// The sources that exist and could be read.
    pub fn present_sources(&self) -> impl Iterator<Item = (&SourceId, &Source)> {
        self.sources.iter().filter_map(|(id, state)| match state {
            SourceState::Present(source) => Some((id, source.as_ref())),
            SourceState::Missing | SourceState::Forbidden { .. } => None,
        })
    }

    /// The report, if the set's policy covers `Config`. Its annotations then opt in to nothing.
    pub fn covered(&self) -> Option<&Report> {
        self.report.as_ref().filter(|report| report.covers_config())
    }

    /// Whether some source could not be read.
    pub fn is_incomplete(&self) -> bool {
        self.sources.values().any(|state| matches!(state, SourceState::Forbidden { .. }))
    }
}
