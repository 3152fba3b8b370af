//! Sets up the log, which goes to stderr as text or as JSON.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args, Debug)]
pub struct LogOptions {
    /// The format of log lines
    #[arg(long, env = "ONDELETE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
    /// error, warn, info, debug or trace
    #[arg(long, env = "ONDELETE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    /// Sets the logger of the whole process.
    pub fn install(&self) {
        // Libraries are silent at every level: they log bodies, which may be Secrets.
        let own = Targets::new().with_target("ondelete", self.log_level);
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let colour = std::io::stderr().is_terminal() && !no_colour;
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(colour).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(own).init();
    }
}
