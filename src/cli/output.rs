//! Results go to stdout and failures to stderr, with their exit codes.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::text::printable;

#[derive(Debug)]
pub enum Failure {
    /// Wrong usage, not found, or the cluster could not be asked. The cause, then maybe a line with the remedy.
    Error(String),
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let Self::Error(message) = self;
        let lines: Vec<String> = message.lines().map(printable).collect();
        let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
        ExitCode::from(2)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

/// A reader that has gone, as `head` does, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("the output can't be written: {error}").into())
        }
        _ => Ok(()),
    }
}
