//! The tailer's destination: a node over HTTP, the one in this process, or a backfill.

use std::sync::Arc;

use cougar_api::{Backfill, Client, ClientError};
use cougar_engine::{Body, Delivery, Error, ErrorKind, Labels, Service, SourceRange};
use cougar_tail::{Counted, Destination, Failure, Parcel, Position, StreamState};

/// Requests in flight together share one sync of the node's log.
const SENDERS: usize = 16;

#[derive(Clone)]
pub struct Target {
    node: Node,
    stream: String,
    /// For every line. They win over those of its path.
    pub labels: Labels,
}

#[derive(Clone)]
enum Node {
    Remote(Client),
    Local(Arc<dyn Service>),
    Backfill(Backfill),
}

impl Target {
    pub fn remote(client: Client, stream: String) -> Self {
        Self { node: Node::Remote(client), stream, labels: Labels::new() }
    }

    pub fn local(service: Arc<dyn Service>, stream: String) -> Self {
        Self { node: Node::Local(service), stream, labels: Labels::new() }
    }

    pub fn backfill(backfill: Backfill) -> Self {
        Self { node: Node::Backfill(backfill), stream: String::new(), labels: Labels::new() }
    }

    fn send_each(&self, parcels: &[&Parcel]) -> Vec<Result<Counted, Failure>> {
        let mut outage = None;
        let send = |parcel: &&Parcel| {
            // After one outage the other parcels fail at once. Each would otherwise wait out its own
            // time-out.
            let reply = outage.clone().map_or_else(|| self.send_one(parcel), Err);
            outage =
                reply.as_ref().err().filter(|it| matches!(it, Failure::Unavailable(_))).cloned();
            reply
        };
        parcels.iter().map(send).collect()
    }

    fn send_one(&self, parcel: &Parcel) -> Result<Counted, Failure> {
        let delivery = Delivery::Source(SourceRange {
            id: parcel.source.clone(),
            offset: parcel.offset,
            end: None,
            note: Some(parcel.note.clone()),
            size: Some(parcel.size),
            discard: parcel.discard.map(String::from),
        });
        let labels = &parcel.labels.clone().into_iter().chain(self.labels.clone()).collect();
        let receipt = match &self.node {
            Node::Remote(client) => client
                .ingest_labelled(&self.stream, &parcel.body, &delivery, labels)
                .map_err(remote),
            Node::Local(service) => {
                let pieces = [&parcel.body[..]];
                service
                    .ingest_body(&self.stream, Body { labels, ..Body::of_lines(&pieces) }, delivery)
                    .map_err(local)
            }
            Node::Backfill(backfill) => {
                backfill.add(&parcel.body, &delivery, labels).map_err(of_backfill)
            }
        }?;
        if receipt.duplicate {
            return Err(Failure::Misplaced);
        }
        Ok(Counted {
            accepted: receipt.accepted,
            rejected: receipt.rejected,
            skipped: receipt.skipped,
            rejects: receipt.errors.into_iter().map(|error| (error.line, error.reason)).collect(),
        })
    }
}

impl Destination for Target {
    fn stream(&mut self) -> Result<StreamState, Failure> {
        let stream = match &self.node {
            Node::Remote(client) => client.stream(&self.stream).map_err(remote)?,
            Node::Local(service) => {
                let streams = service.streams().map_err(local)?;
                let stream = streams.into_iter().find(|stream| stream.name == self.stream);
                stream.ok_or_else(|| local(Error::not_found("stream", &self.stream, [])))?
            }
            Node::Backfill(backfill) => {
                let it = backfill.report().map_err(of_backfill)?;
                let lines = it.accepted + it.outside + it.rejected + it.skipped;
                return Ok(StreamState { sql: it.sql, id: 0, epoch: 0, lines });
            }
        };
        let lines = stream.accepted + stream.rejected + stream.skipped;
        Ok(StreamState { sql: stream.sql, id: stream.id, epoch: stream.epoch, lines })
    }

    fn positions(&mut self) -> Result<Vec<Position>, Failure> {
        let mut sources = match &self.node {
            Node::Remote(client) => client.sources(&self.stream).map_err(remote),
            Node::Local(service) => service.sources(&self.stream).map_err(local),
            Node::Backfill(backfill) => backfill.sources().map_err(of_backfill),
        }?;
        sources.sort_by_cached_key(|it| it.updated.parse::<jiff::Timestamp>().ok());
        let positions = sources.into_iter();
        Ok(positions
            .map(|it| Position { source: it.id, offset: it.offset, note: it.note })
            .collect())
    }

    fn send(&mut self, parcels: &[&Parcel]) -> Vec<Result<Counted, Failure>> {
        let target = &*self;
        // A backfill has no log, and reads one body at a time.
        let senders = if matches!(self.node, Node::Backfill(_)) { 1 } else { SENDERS };
        let mut shares = parcels.chunks(parcels.len().div_ceil(senders).max(1));
        let own_share = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let others: Vec<_> =
                shares.map(|share| scope.spawn(|| target.send_each(share))).collect();
            let mut replies = target.send_each(own_share);
            for other in others {
                replies
                    .extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            replies
        })
    }
}

fn remote(error: ClientError) -> Failure {
    let message = error.to_string();
    match error {
        _ if error.is_passing() => Failure::Unavailable(message),
        ClientError::WrongOffset { .. } => Failure::Misplaced,
        ClientError::Refused { status: 401 | 403, .. } => Failure::Denied(message),
        ClientError::Refused { status: 404, .. } => Failure::NoStream(message),
        ClientError::Refused { .. } => Failure::Refused(message),
        _ => Failure::Unusable(message),
    }
}

/// A backfill does not outlive its node, so there is nothing to wait for once either has gone.
fn of_backfill(error: ClientError) -> Failure {
    let is_gone = matches!(error, ClientError::Unreachable(_));
    match remote(error) {
        Failure::NoStream(message) => Failure::Unusable(message),
        Failure::Unavailable(message) if is_gone => Failure::Unusable(message),
        other => other,
    }
}

fn local(Error { kind, message }: Error) -> Failure {
    match kind {
        ErrorKind::WrongOffset { .. } => Failure::Misplaced,
        ErrorKind::NotFound => Failure::NoStream(message),
        ErrorKind::Unavailable | ErrorKind::Damaged | ErrorKind::Fatal => {
            Failure::Unavailable(message)
        }
        _ => Failure::Refused(message),
    }
}
