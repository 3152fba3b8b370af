//! Prints results on stdout, and notes on stderr.

use std::io::{ErrorKind, Write};

use serde_json::Value;

use super::Failure;
use crate::text::printable;

/// The values of `-o`.
#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, value: &Value) -> Result<String, Failure> {
        match self {
            Self::Json => Ok(format!("{value:#}\n")),
            Self::Yaml => serde_saphyr::to_string(value).map_err(Failure::error),
        }
    }
}

/// Prints on stdout. The text must be printable already.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    match written {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Failure::PipeClosed),
        Err(error) => Err(Failure::Error(format!("the output can't be written: {error}"))),
    }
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
    match scope {
        Some(namespace) => note(&format!("No OnDelete sets in namespace {namespace}.")),
        None => note("No OnDelete sets in the cluster."),
    }
}

/// Breaks text between words. The first line begins with `lead`, and the others are indented as far.
pub fn wrap(lead: &str, text: &str) -> Vec<String> {
    const WIDTH: usize = 110;
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(format!("{}{word}", " ".repeat(lead.len()))),
            None => lines.push(format!("{lead}{word}")),
        }
    }
    lines
}
