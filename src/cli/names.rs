//! Parses the names that people type.

use std::fmt;
use std::str::FromStr;

use crate::api::SetKind;

pub const HELP: &str = "A StatefulSet, as NAME or sts/NAME, a DaemonSet, as ds/NAME, or a policy, as rop/NAME";

pub const HELP_WITH_DEPLOYMENTS: &str = "A StatefulSet, as NAME or sts/NAME; or ds/NAME, deploy/NAME or rop/NAME";

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Set(SetKind, String),
    Deployment(String),
    Policy(String),
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("sts", text));
        let valid =
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.split('.').all(|label| is_label(label, 253));
        if !valid || name.len() > 253 {
            return Err("a name has at most 253 lower-case letters, digits, dashes and dots".into());
        }
        let kind = kind.to_lowercase();
        match kind.split_once('.').unwrap_or((&kind, "")) {
            ("sts" | "statefulset" | "statefulsets", "" | "apps" | "v1.apps") => {
                Ok(Self::Set(SetKind::StatefulSet, name.into()))
            }
            ("ds" | "daemonset" | "daemonsets", "" | "apps" | "v1.apps") => {
                Ok(Self::Set(SetKind::DaemonSet, name.into()))
            }
            ("deploy" | "deployment" | "deployments", "" | "apps" | "v1.apps") => Ok(Self::Deployment(name.into())),
            ("rop" | "rolloutpolicy" | "rolloutpolicies", "" | "ondelete.dev" | "v1.ondelete.dev") => {
                Ok(Self::Policy(name.into()))
            }
            _ => Err("expected NAME, sts/NAME, ds/NAME, deploy/NAME or rop/NAME".into()),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(kind, name) => write!(f, "{kind:?} {name}"),
            Self::Deployment(name) => write!(f, "Deployment {name}"),
            Self::Policy(name) => write!(f, "RolloutPolicy {name}"),
        }
    }
}

/// Empty stands for the default.
pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    is_label(name, 63)
        .then(|| name.to_owned())
        .ok_or("a namespace has at most 63 lower-case letters, digits and dashes".into())
}

fn is_label(text: &str, longest: usize) -> bool {
    text.len() <= longest && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_spellings_are_understood() {
        for text in ["db", "sts/db", "StatefulSet/db", "statefulsets.apps/db", "statefulset.v1.apps/db"] {
            assert_eq!(text.parse(), Ok(Name::Set(SetKind::StatefulSet, "db".into())));
        }
        assert_eq!("rolloutpolicy.ondelete.dev/db".parse(), Ok(Name::Policy("db".into())));
        for text in ["", "..", "pod/db", "sts/", "sts/a/b", "DB", "db?watch"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}
