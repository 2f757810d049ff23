//! A node's rules for positions over the real decoder, with a checkpoint and faults.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use cougar_ingest::format::Decoder;
use cougar_sql::value::Value;

use crate::link::decoder_for;
use crate::{Counted, Destination, Failure, Parcel, Position, StreamState};

#[derive(Clone)]
pub struct FakeNode(pub Rc<RefCell<Inner>>);

pub struct Inner {
    sql: String,
    decoder: Decoder,
    pub epoch: u64,
    pub state: State,
    pub checkpoint: State,
    pub down: bool,
    /// How many of the next bodies count without the sender hearing of it.
    pub replies_to_lose: u32,
    pub listings: u32,
    pub largest_body: usize,
}

#[derive(Clone, Default)]
pub struct State {
    /// The first column of every accepted event.
    pub ids: Vec<i128>,
    pub rejects: Vec<String>,
    pub lines: u64,
    /// Of each body that counted: its source, and its label `path`.
    pub bodies: Vec<(String, Option<String>)>,
    /// Each source's position, and what its last body left for the decoder.
    pub sources: BTreeMap<String, (Position, Option<String>)>,
}

impl FakeNode {
    pub fn new(options: &str) -> Self {
        Self::of(format!("CREATE STREAM s (id BIGINT, text TEXT, ts TIMESTAMP) WITH ({options})"))
    }

    pub fn of(sql: String) -> Self {
        Self(Rc::new(RefCell::new(Inner {
            decoder: decoder_for(&sql).unwrap(),
            sql,
            epoch: 1,
            state: State::default(),
            checkpoint: State::default(),
            down: false,
            replies_to_lose: 0,
            listings: 0,
            largest_body: 0,
        })))
    }

    pub fn checkpoint(&self) {
        let node = &mut *self.0.borrow_mut();
        node.checkpoint = node.state.clone();
    }

    pub fn lose_disk(&self) {
        let node = &mut *self.0.borrow_mut();
        (node.state, node.epoch) = (node.checkpoint.clone(), node.epoch + 1);
    }

    pub fn ids(&self) -> Vec<i128> {
        let mut ids = self.0.borrow().state.ids.clone();
        ids.sort_unstable();
        ids
    }

    pub fn rejects(&self) -> Vec<String> {
        self.0.borrow().state.rejects.clone()
    }
}

impl Inner {
    fn reachable(&self) -> Result<(), Failure> {
        if self.down { Err(Failure::Unavailable("down".into())) } else { Ok(()) }
    }

    fn ingest(&mut self, parcel: &Parcel) -> Result<Counted, Failure> {
        self.reachable()?;
        assert!(!parcel.body.is_empty() && parcel.note.len() <= 1024);
        self.largest_body = self.largest_body.max(parcel.body.len());
        let known = self.state.sources.get(&parcel.source);
        if known.map_or(0, |(position, _)| position.offset) != parcel.offset {
            return Err(Failure::Misplaced);
        }
        let mut decoder_state = known.and_then(|(_, decoder_state)| decoder_state.clone());
        let mut counted = Counted::default();
        match parcel.discard {
            Some("") => {}
            Some(reason) => (counted.rejected, counted.rejects) = (1, vec![(1, reason.into())]),
            None => {
                let ids = &mut self.state.ids;
                let decoded =
                    self.decoder.decode(&parcel.body, 0, decoder_state.as_deref(), &mut |batch| {
                        ids.extend((0..batch.times.len()).map(|row| {
                            match batch.columns[0].value(row) {
                                Value::Int(id) => id,
                                _ => -1,
                            }
                        }));
                    });
                let decoded = decoded.map_err(|error| Failure::Refused(error.to_string()))?;
                let rejects =
                    decoded.rejects.into_iter().map(|reject| (reject.line, reject.reason));
                let (accepted, rejected, skipped) =
                    (decoded.accepted, decoded.rejected, decoded.skipped);
                counted = Counted { accepted, rejected, skipped, rejects: rejects.collect() };
                decoder_state = decoded.decoder_state;
            }
        }
        self.state.lines += counted.accepted + counted.rejected + counted.skipped;
        self.state.rejects.extend(counted.rejects.iter().map(|(_, reason)| reason.clone()));
        let (source, note) = (parcel.source.clone(), Some(parcel.note.clone()));
        let position = Position { source, offset: parcel.offset + parcel.body.len() as u64, note };
        self.state.sources.insert(parcel.source.clone(), (position, decoder_state));
        self.state.bodies.push((parcel.source.clone(), parcel.labels.get("path").cloned()));
        if self.replies_to_lose > 0 {
            self.replies_to_lose -= 1;
            return Err(Failure::Unavailable("no reply".into()));
        }
        Ok(counted)
    }
}

impl Destination for FakeNode {
    fn stream(&mut self) -> Result<StreamState, Failure> {
        let node = self.0.borrow();
        node.reachable()?;
        Ok(StreamState { sql: node.sql.clone(), id: 1, epoch: node.epoch, lines: node.state.lines })
    }

    fn positions(&mut self) -> Result<Vec<Position>, Failure> {
        let mut node = self.0.borrow_mut();
        node.reachable()?;
        node.listings += 1;
        let mut all = Vec::from_iter(node.state.sources.values().map(|(it, _)| it.clone()));
        all.sort_by_cached_key(|it| node.state.bodies.iter().rposition(|(id, _)| *id == it.source));
        Ok(all)
    }

    fn send(&mut self, parcels: &[&Parcel]) -> Vec<Result<Counted, Failure>> {
        // Backwards, as concurrent requests may arrive.
        let replies = parcels.iter().rev().map(|parcel| self.0.borrow_mut().ingest(parcel));
        Vec::from_iter(replies).into_iter().rev().collect()
    }
}
