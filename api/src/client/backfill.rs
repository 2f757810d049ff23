//! The client's calls about a backfill from files.

use cougar_engine::{BackfillReport, BackfillRequest, Delivery, Labels, Receipt, SourceReport};
use ureq::http::Method;

use super::{Client, ClientError, Pace, escape};
use crate::wire::SourcesReply;

/// A backfill that has begun. Nothing changes until it is committed.
#[derive(Clone)]
pub struct Backfill {
    client: Client,
    path: String,
}

impl Backfill {
    pub fn begin(client: &Client, asked: &BackfillRequest) -> Result<Self, ClientError> {
        let body = serde_json::to_vec(asked).expect("it is plain data");
        let reply = client.send(client.request(Method::POST, "/v1/backfills"), body, Pace::Slow)?;
        let BackfillReport { id, .. } = client.json(reply)?;
        Ok(Self { client: client.clone(), path: format!("/v1/backfills/{}", escape(&id)) })
    }

    /// What it has read so far.
    pub fn report(&self) -> Result<BackfillReport, ClientError> {
        self.client.get(&self.path)
    }

    pub fn sources(&self) -> Result<Vec<SourceReport>, ClientError> {
        Ok(self.client.get::<SourcesReply>(&format!("{}/sources", self.path))?.sources)
    }

    /// As [`Client::ingest_labelled`].
    pub fn add(
        &self,
        body: &[u8],
        delivery: &Delivery,
        labels: &Labels,
    ) -> Result<Receipt, ClientError> {
        self.client.send_lines(&format!("{}/lines", self.path), body, delivery, labels)
    }

    pub fn commit(self) -> Result<BackfillReport, ClientError> {
        let request = self.client.request(Method::POST, &format!("{}/commit", self.path));
        self.client.json(self.client.send(request, "", Pace::Slow)?)
    }

    pub fn cancel(self) -> Result<(), ClientError> {
        self.client.send(self.client.request(Method::DELETE, &self.path), (), Pace::Quick).map(drop)
    }
}
