//! The tailer's connection to the node: outages, the stream's definition, and when to list positions
//! again.

use std::path::Path;
use std::time::{Duration, SystemTime};

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::format::{Decoder, Formats};

use crate::{Counted, Destination, Failure, Notice, Parcel, Position, StreamState, Totals};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(400);
/// Keeps two tailers that race on one file from listing positions without pause.
const RELIST_AFTER: Duration = Duration::from_millis(50);
/// A single refusal is ordinary backpressure, and is not reported.
const FAILURES_WORTH_NOTICE: u32 = 2;

pub struct Link<D> {
    destination: D,
    stream: Option<(StreamState, Decoder)>,
    next_check: SystemTime,
    /// Positions must be listed before anything more is sent.
    in_doubt: bool,
    /// The node has started again, or the stream was made again, since they were last listed.
    renewed: bool,
    failures: u32,
    pub notices: Vec<Notice>,
    pub totals: Totals,
}

pub enum Check {
    Down,
    Unchanged,
    /// These replace all that the caller knew. Unless `renewed`, sources can only have grown.
    Positions {
        positions: Vec<Position>,
        renewed: bool,
    },
}

pub enum Outcome {
    Counted,
    /// The parcel may or may not have counted. The next listing of positions will show which.
    Unknown,
    Refused(String),
}

/// The file and line number that a parcel starts at, for messages.
pub struct Origin<'a> {
    pub path: &'a Path,
    pub lines_before: u64,
}

impl<D: Destination> Link<D> {
    pub fn new(destination: D) -> Self {
        Self {
            destination,
            stream: None,
            next_check: SystemTime::UNIX_EPOCH,
            in_doubt: true,
            renewed: true,
            failures: 0,
            notices: Vec::new(),
            totals: Totals::default(),
        }
    }

    /// It is `Some` after any check that was not [`Check::Down`].
    pub fn decoder(&self) -> Option<&Decoder> {
        self.stream.as_ref().map(|(_, decoder)| decoder)
    }

    pub fn check(&mut self, now: SystemTime) -> Result<Check, Failure> {
        if now < self.next_check {
            return Ok(if self.in_doubt { Check::Down } else { Check::Unchanged });
        }
        match self.ask() {
            Ok(check) => {
                self.next_check = now + CHECK_EVERY;
                Ok(check)
            }
            Err(failure) => self.failed(failure, now).map(|()| Check::Down),
        }
    }

    fn ask(&mut self) -> Result<Check, Failure> {
        self.compare_stream()?;
        if !self.in_doubt {
            self.recovered();
            return Ok(Check::Unchanged);
        }
        let positions = self.destination.positions()?;
        self.in_doubt = false;
        Ok(Check::Positions { positions, renewed: std::mem::take(&mut self.renewed) })
    }

    fn compare_stream(&mut self) -> Result<(), Failure> {
        let state = self.destination.stream()?;
        match &mut self.stream {
            Some((known, _)) if known.sql == state.sql => {
                // A node that has lost its data can repeat a stream's id and epoch, but its count of
                // lines goes down.
                self.renewed |=
                    (state.id, state.epoch) != (known.id, known.epoch) || state.lines < known.lines;
                *known = state;
            }
            _ => {
                let decoder = decoder_for(&state.sql).map_err(|reason| {
                    Failure::Unusable(format!(
                        "cannot read the stream's definition: {reason}; \
                         use the same version of cougar as the node"
                    ))
                })?;
                self.stream = Some((state, decoder));
                self.renewed = true;
            }
        }
        self.in_doubt |= self.renewed;
        Ok(())
    }

    pub fn send(
        &mut self,
        parcels: &[(&Parcel, Origin)],
        now: SystemTime,
    ) -> Result<Vec<Outcome>, Failure> {
        let bare: Vec<_> = parcels.iter().map(|(parcel, _)| *parcel).collect();
        // The node accepts a first body under any unused id, so it cannot detect that the id was chosen
        // from stale positions.
        if bare.iter().any(|parcel| parcel.offset == 0) {
            let failure = self.compare_stream().err();
            if let Some(failure) = failure.or(self.in_doubt.then_some(Failure::Misplaced)) {
                self.failed(failure, now)?;
                return Ok(bare.iter().map(|_| Outcome::Unknown).collect());
            }
        }
        let mut trouble = None;
        let mut outcomes = Vec::new();
        for (reply, (parcel, origin)) in self.destination.send(&bare).into_iter().zip(parcels) {
            outcomes.push(match reply {
                Ok(counted) => {
                    self.count(parcel, origin, counted);
                    Outcome::Counted
                }
                Err(Failure::Refused(reason)) => Outcome::Refused(reason),
                Err(failure) => {
                    trouble = Some(failure);
                    Outcome::Unknown
                }
            });
        }
        match trouble {
            Some(failure) => self.failed(failure, now)?,
            None => self.recovered(),
        }
        Ok(outcomes)
    }

    fn count(&mut self, parcel: &Parcel, origin: &Origin, counted: Counted) {
        self.totals.accepted += counted.accepted;
        self.totals.rejected += counted.rejected;
        self.totals.bytes += parcel.body.len() as u64;
        if let Some((known, _)) = &mut self.stream {
            known.lines += counted.accepted + counted.rejected + counted.skipped;
        }
        self.notices.extend(counted.rejects.into_iter().map(|(line, reason)| Notice::Rejected {
            path: origin.path.to_owned(),
            line: origin.lines_before + line,
            reason,
        }));
    }

    fn failed(&mut self, failure: Failure, now: SystemTime) -> Result<(), Failure> {
        self.in_doubt = true;
        match failure {
            Failure::Misplaced => self.next_check = now + RELIST_AFTER,
            Failure::Refused(_) | Failure::Denied(_) | Failure::Unusable(_) => return Err(failure),
            Failure::NoStream(_) if self.stream.is_none() => return Err(failure),
            Failure::NoStream(reason) | Failure::Unavailable(reason) => {
                self.next_check = now + RETRY_AFTER;
                self.failures = self.failures.saturating_add(1);
                if self.failures == FAILURES_WORTH_NOTICE {
                    self.notices.push(Notice::NodeDown { reason });
                }
            }
        }
        Ok(())
    }

    fn recovered(&mut self) {
        if std::mem::take(&mut self.failures) >= FAILURES_WORTH_NOTICE {
            self.notices.push(Notice::NodeBack);
        }
    }
}

pub fn decoder_for(sql: &str) -> Result<Decoder, String> {
    let applied = Catalog::default().apply(sql, &Formats).map_err(|error| error.to_string())?;
    let stream = applied.catalog.streams().next().ok_or("it defines no stream")?;
    Decoder::new(stream)
}
