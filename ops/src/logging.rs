//! The process's own log, on standard error.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// The least that is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(ValueEnum, Clone, Copy)]
enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    /// Only the first call in a process has an effect.
    pub fn start(&self) {
        let log = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_max_level(self.log_level)
            // Reporting a failed write to standard error, there, would panic.
            .log_internal_errors(false)
            .with_target(false);
        // These clients report every attempt to connect. The node says once what that means for it.
        let is_debugging = self.log_level >= LevelFilter::DEBUG;
        let calm = filter_fn(move |event| {
            let clients = ["librdkafka", "rdkafka", "zookeeper_client"];
            is_debugging || !clients.iter().any(|client| event.target().starts_with(client))
        });
        let _ = match self.log_format {
            LogFormat::Text => log
                .with_ansi(crate::terminal::wants_colour(io::stderr().is_terminal()))
                .finish()
                .with(calm)
                .try_init(),
            LogFormat::Json => {
                IS_JSON.store(self.log_level != LevelFilter::OFF, Ordering::Relaxed);
                log.json().flatten_event(true).finish().with(calm).try_init()
            }
        };
    }
}

/// Whether a program reads standard error, and expects only JSON there.
pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}
