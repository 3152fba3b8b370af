//! The ways in which a command fails, with their exit codes and remedies.

use std::fmt::Display;
use std::process::ExitCode;

use super::output;
use crate::cluster::ApiError;

/// Why a command ended early.
#[derive(Debug)]
pub enum Failure {
    /// The answer is no: not verified, stalled, timed out or refused.
    No(String),
    /// Wrong usage, not found, or the cluster could not be asked. The cause, then maybe a line with the remedy.
    Error(String),
    /// The reader has gone, as `head` does. That ends the command, and is no failure.
    PipeClosed,
}

impl Failure {
    /// A failure with exit code 2.
    pub fn error(cause: impl Display) -> Self {
        Self::Error(cause.to_string())
    }

    /// Prints the failure on stderr, and returns its exit code.
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::No(message) => (message, 1),
            Self::Error(message) => (format!("error: {message}"), 2),
            Self::PipeClosed => return ExitCode::SUCCESS,
        };
        for line in message.lines() {
            output::note(line);
        }
        ExitCode::from(code)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let remedy = match &error {
            ApiError::Forbidden(access) if access.ends_with("cluster") => {
                "\nask for that permission, or use -n in place of -A"
            }
            ApiError::Forbidden(_) => "\nask for that permission, or choose another namespace with -n",
            ApiError::Unreachable(_) => {
                "\ncheck the server's address in the kubeconfig, or choose another with --context"
            }
            ApiError::Refused { code: 401, .. } => {
                "\nthe credentials in the kubeconfig were not accepted; log in again"
            }
            _ => "",
        };
        Self::Error(format!("{error}{remedy}"))
    }
}
