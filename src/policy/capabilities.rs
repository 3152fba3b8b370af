//! The actions that the operator may take only if a flag allows them.

use std::fmt;

/// What the operator was started with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capabilities {
    pub exec: bool,
    pub jobs: bool,
    pub prometheus: bool,
    pub admission: bool,
    pub reload: bool,
}

/// One field of [`Capabilities`]. It displays as the advice to give when it is missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capability {
    Exec,
    Jobs,
    Prometheus,
    Admission,
    Reload,
}

impl Capabilities {
    /// For code that runs no step, or does not know how the operator was started.
    pub const ALL: Self = Self { exec: true, jobs: true, prometheus: true, admission: true, reload: true };

    pub fn has(self, capability: Capability) -> bool {
        match capability {
            Capability::Exec => self.exec,
            Capability::Jobs => self.jobs,
            Capability::Prometheus => self.prometheus,
            Capability::Admission => self.admission,
            Capability::Reload => self.reload,
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exec => "exec needs the operator to run with --allow-exec",
            Self::Jobs => "job needs the operator to run with --allow-jobs",
            Self::Prometheus => "prometheus needs the operator to run with --prometheus-url",
            Self::Admission => "covering Drains or ScaleDowns needs the operator to run with --admission-listen",
            Self::Reload => "covering Config needs the operator to run with --reload",
        })
    }
}
