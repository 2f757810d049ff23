//! The cluster's report, and one node's call to another.

use std::io::{BufReader, Read};

use cougar_engine::{CallError, ClusterReport, Connection, Error, Sink};
use ureq::SendBody;
use ureq::http::{Method, header};

use super::{Client, ClientError};
use crate::frames::{ASK_PATH, FORWARD_PATH, Frame, LONGEST_SILENCE};

impl Connection for Client {
    fn address(&self) -> &str {
        self.url()
    }

    fn call(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, CallError> {
        self.call_member(call, body, bulk).map_err(CallError::NoAnswer)?.map_err(CallError::Failed)
    }
}

impl Client {
    pub fn cluster(&self) -> Result<ClusterReport, ClientError> {
        self.get("/v1/cluster")
    }

    /// What the node's [`Member::answer`](cougar_engine::Member::answer) gives, or why that is not
    /// known. The client's token is the cluster's secret, and `call` has no line break.
    pub fn call_member(
        &self,
        call: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
    ) -> Result<Result<Vec<u8>, Error>, String> {
        let mut bytes = call.chain(&b"\n"[..]).chain(body);
        let request = self
            .request(Method::POST, if body.is_empty() { ASK_PATH } else { FORWARD_PATH })
            .header(header::CONTENT_LENGTH, call.len() + 1 + body.len())
            .body(SendBody::from_reader(&mut bytes))
            .map_err(|cause| cause.to_string())?;
        let request = (self.agent.configure_request(request))
            .proxy(None)
            .timeout_connect(Some(LONGEST_SILENCE))
            .timeout_per_read(Some(LONGEST_SILENCE))
            .timeout_per_write(Some(LONGEST_SILENCE));
        let reply = self.agent.run(request.build()).map_err(|cause| cause.to_string())?;
        if !reply.status().is_success() {
            return Err(ClientError::from_reply(&self.url, reply).to_string());
        }
        let mut frames = BufReader::new(reply.into_body().into_reader());
        loop {
            match Frame::read(&mut frames).map_err(|cause| cause.to_string())? {
                Frame::Bulk(bytes) => {
                    if let Err(error) = bulk(&bytes) {
                        return Ok(Err(error));
                    }
                }
                Frame::Outcome(outcome) => {
                    // Only a connection that has been read to its end is used again.
                    frames.bytes().next();
                    return Ok(outcome);
                }
            }
        }
    }
}
