//! Reads server-sent events.

use std::io::{BufRead, BufReader, Lines};

use ureq::BodyReader;

use super::ClientError;
use crate::wire::ErrorReply;

/// The JSON text of each event, until the node ends the stream.
pub struct Events(Lines<BufReader<BodyReader<'static>>>);

impl Events {
    pub(super) fn new(body: BodyReader<'static>) -> Self {
        Self(BufReader::new(body).lines())
    }
}

pub(super) fn broke_off(error: &std::io::Error) -> ClientError {
    ClientError::Unreachable(format!("the node's stream of events broke off: {error}"))
}

/// The message in an event that reports a problem.
pub(super) fn problem(data: &str) -> String {
    serde_json::from_str(data)
        .map_or_else(|_| data.to_owned(), |reply: ErrorReply| reply.error.message)
}

impl Iterator for Events {
    type Item = Result<String, ClientError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut is_error = false;
        loop {
            let line = match self.0.next()? {
                Ok(line) => line,
                Err(error) => return Some(Err(broke_off(&error))),
            };
            is_error |= line == "event: error";
            // A node writes each event's data on one line.
            let Some(data) = line.strip_prefix("data: ") else { continue };
            if !is_error {
                return Some(Ok(data.to_owned()));
            }
            return Some(Err(ClientError::Failed(problem(data))));
        }
    }
}
