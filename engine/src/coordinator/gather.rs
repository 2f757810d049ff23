//! Takes an operation to partitions' owners, and follows partitions that move.
//!
//! A partition is asked of one node at a time, and is struck off when a response names it. So each is in
//! exactly one response, or else among the missing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::scan::Cancellation;
use serde::de::DeserializeOwned;

use super::host::{Host, Remotes};
use super::request::{Local, Operation, Request, Response, to_json};
use super::spool::Spool;
use crate::{CallError, Error, Saved, Sink, Tasks, no_thread};

/// How long after a change of owners a partition without one is taken to be on its way.
const MOVE_TIME: Duration = Duration::from_secs(5);

pub struct Gathered<T> {
    pub responses: Vec<(Response<T>, Spool)>,
    /// The partitions that no node answered for, each with the reason.
    pub missing: BTreeMap<u32, String>,
}

pub fn all_partitions(host: &dyn Host) -> std::ops::Range<u32> {
    0..host.remotes().map_or(1, Remotes::partitions)
}

pub(super) fn gather<O: Operation>(
    host: &dyn Host,
    partitions: impl IntoIterator<Item = u32>,
    operation: &O,
    body: &[&[u8]],
) -> Result<Gathered<O::Output>, Error> {
    gather_until(host, partitions, operation, body, &Cancellation::default())
}

pub(super) fn gather_until<O: Operation>(
    host: &dyn Host,
    partitions: impl IntoIterator<Item = u32>,
    operation: &O,
    body: &[&[u8]],
    cancellation: &Cancellation,
) -> Result<Gathered<O::Output>, Error> {
    let Some(remotes) = host.remotes() else {
        let mut spool = Spool::new(&host.config().data, host.query_memory().shared());
        let response = Local::new(host, &[0], 0, body)
            .until(cancellation)
            .run(operation, &mut |piece| spool.write(piece))?;
        return Ok(Gathered { responses: vec![(response, spool)], missing: BTreeMap::new() });
    };
    let ask = |(address, partitions): (&String, &Vec<u32>)| {
        let (mut spool, version) = (
            Spool::new(&host.config().data, host.query_memory().shared()),
            host.known_catalog().version(),
        );
        // A node that is still working sends an empty piece each second. Failing then hangs up on it.
        let bulk = &mut |piece: &[u8]| {
            cancellation.check()?;
            spool.write(piece)
        };
        let response = if address == remotes.address() {
            Local::new(host, partitions, version, body)
                .until(cancellation)
                .run(operation, bulk)
                .map_err(CallError::Failed)
        } else {
            let request = Request::new(O::NAME, operation, partitions.clone(), version);
            // The coordinator joins a body's pieces before it comes here.
            call(remotes, address, &request, body.first().copied().unwrap_or_default(), bulk)
        };
        response.map(|response| (response, spool))
    };
    let no_owner = |partition| (partition, "it has no owner at present".to_owned());
    let mut missing: BTreeMap<u32, String> = partitions.into_iter().map(no_owner).collect();
    let (mut responses, mut silent, began, mut seen) =
        (Vec::new(), BTreeSet::new(), Instant::now(), 0);
    loop {
        let (mut calls, mut is_moving) = (BTreeMap::<String, Vec<u32>>::new(), false);
        for partition in missing.keys() {
            match remotes.owner(*partition) {
                Some(address) if silent.contains(&address) => {}
                Some(address) => calls.entry(address).or_default().push(*partition),
                None => is_moving |= remotes.since_owners_changed() < MOVE_TIME,
            }
        }
        let answers = in_parallel(&calls, ask)?;
        for ((address, asked), answer) in calls.into_iter().zip(answers) {
            let cause = match answer {
                Ok((response, bulk)) => {
                    missing.retain(|partition, _| !response.partitions.contains(partition));
                    is_moving |= response.partitions.len() < asked.len();
                    responses.push((response, bulk));
                    "it is between owners".to_owned()
                }
                Err(CallError::Failed(error)) => return Err(error),
                Err(CallError::NoAnswer(cause)) if !O::IS_REPEATABLE => {
                    return Err(Error::unavailable(format!("{cause}; the request may yet count")));
                }
                Err(CallError::NoAnswer(cause)) => {
                    // It may have handed its partitions over just before it went.
                    is_moving = true;
                    silent.insert(address);
                    cause
                }
            };
            for partition in asked {
                missing.entry(partition).and_modify(|known| known.clone_from(&cause));
            }
        }
        if missing.is_empty() || !is_moving || began.elapsed() > MOVE_TIME {
            return Ok(Gathered { responses, missing });
        }
        remotes.await_owners(&mut seen, Duration::from_millis(100));
    }
}

fn call<T: DeserializeOwned>(
    remotes: &dyn Remotes,
    address: &str,
    request: &Request,
    body: &[u8],
    bulk: Sink<'_>,
) -> Result<Response<T>, CallError> {
    let response = remotes.call(address, &to_json(request), body, bulk)?;
    serde_json::from_slice(&response)
        .map_err(|cause| CallError::NoAnswer(format!("no answer from {address}: {cause}")))
}

/// Does the work for the first item on this thread, and for each other on a thread of its own.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Result<Vec<T>, Error> {
    std::thread::scope(|scope| {
        let (mut items, work) = (items.into_iter(), &work);
        let first = items.next();
        let spawn = |item| Tasks::builder("call").spawn_scoped(scope, move || work(item));
        let threads: Vec<_> = items.map(spawn).collect::<Result<_, _>>().map_err(no_thread)?;
        let others = threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(first.map(work).into_iter().chain(others).collect())
    })
}

impl<T> Gathered<Vec<T>> {
    /// One output from each partition that answered.
    pub fn outputs(&mut self) -> Vec<T> {
        self.responses.drain(..).flat_map(|(response, _)| response.output).collect()
    }

    /// One output from each partition, or an error.
    pub fn all(mut self) -> Result<Vec<T>, Error> {
        match self.missing.first_key_value() {
            Some((partition, cause)) => Err(Error::unavailable(format!(
                "cannot reach partition {partition}: {cause}; try again"
            ))),
            None => Ok(self.outputs()),
        }
    }

    /// The output of the one partition that was asked.
    pub fn one(self) -> Result<T, Error> {
        self.all()?.pop().ok_or_else(|| Error::unavailable("the partition's owner said nothing"))
    }

    /// One output from each partition that has ever had an owner: the owner's, or else its checkpoint's.
    pub fn or_saved(
        mut self,
        host: &dyn Host,
        read: impl Fn(&Saved) -> T,
    ) -> Result<Vec<T>, Error> {
        let mut outputs = self.outputs();
        for partition in self.missing.into_keys() {
            outputs.extend(with_saved(host, partition, |saved| Ok(read(&saved)))?);
        }
        Ok(outputs)
    }
}

/// `None` if the partition has never had an owner.
pub fn with_saved<T>(
    host: &dyn Host,
    partition: u32,
    work: impl FnMut(Saved) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let Some(remotes) = host.remotes() else { return Ok(None) };
    Saved::with_newest(&Arc::new(remotes.reader(partition)), work)
}
