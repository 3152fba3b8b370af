//! Results go to stdout and failures to stderr, with their exit codes.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::cluster::{ApiError, ConnectError};
use crate::text::printable;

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
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::No(message) => (message, 1),
            Self::Error(message) => (format!("error: {message}"), 2),
            Self::PipeClosed => return ExitCode::SUCCESS,
        };
        message.lines().for_each(note);
        ExitCode::from(code)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::Error(error.to_string())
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

/// The text must be printable already.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::PipeClosed,
        _ => format!("the output can't be written: {error}").into(),
    })
}

/// One line of a result. A reader that has gone does not stop the work, nor change the exit code.
pub fn line(text: &str) -> Result<(), Failure> {
    match print(&format!("{}\n", printable(text))) {
        Err(Failure::PipeClosed) => Ok(()),
        other => other,
    }
}

/// One line on stderr.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}

/// A mistyped namespace must not pass for a clean one.
pub fn note_no_sets(scope: Option<&str>) {
    note(&format!("No OnDelete sets in {}.", scope.map_or("the cluster".into(), |name| format!("namespace {name}"))));
}
