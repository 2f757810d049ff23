//! How a command ends: its error message and its exit code. `cougar --help` lists the codes.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use cougar_api::ClientError;

use crate::{logging, terminal};

pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A broken pipe is no failure: the reader, such as `head`, has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if logging::is_json() {
        tracing::error!("{error:#}");
    } else {
        terminal::note("error", &format!("{error:#}"));
    }
    ExitCode::from(match error.downcast_ref::<ClientError>() {
        Some(ClientError::Refused { status: 401 | 403, .. }) => 5,
        Some(ClientError::Unreachable(_) | ClientError::Unavailable { .. }) => 4,
        Some(ClientError::Refused { .. } | ClientError::WrongOffset { .. }) => 3,
        _ => 1,
    })
}
