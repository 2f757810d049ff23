//! A caller's end of a call: it asks partitions' owners, and follows partitions that move.
//!
//! A partition is asked of one node at a time, and is struck off when a reply names it. So each is in
//! exactly one reply, or else among the missing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_api::Client;
use cougar_checkpoint::tools::Reader;
use cougar_engine::{Error, Saved};
use serde::de::DeserializeOwned;

use crate::answer::{Call, Question, Reply, json};
use crate::shared::Shared;
use crate::spool::Spool;
use crate::{no_thread, unavailable};

/// How long after a change of owners a partition without one is taken to be on its way.
const MOVE_TIME: Duration = Duration::from_secs(5);
const MAX_CLIENTS: usize = 4_096;
/// A checkpoint is read a block at a time, and this saves fetching a page for each.
const SAVED_CACHE_BYTES: usize = 4 << 20;

pub struct Gathered<T> {
    pub replies: Vec<(Reply<T>, Spool)>,
    /// The partitions that no node answered for, each with the reason.
    pub missing: BTreeMap<u32, String>,
}

/// The node's reply, or why none came.
pub type Heard<T> = Result<(Reply<T>, Spool), String>;

impl Shared {
    pub fn gather<T: DeserializeOwned + Send>(
        &self,
        partitions: impl IntoIterator<Item = u32>,
        question: &Question,
        body: &[u8],
    ) -> Result<Gathered<T>, Error> {
        let (began, mut rings) = (Instant::now(), 0);
        let no_owner = |partition| (partition, "it has no owner at present".to_owned());
        let mut missing: BTreeMap<u32, String> = partitions.into_iter().map(no_owner).collect();
        let (mut replies, mut silent) = (Vec::new(), BTreeSet::new());
        loop {
            let (mut calls, mut is_moving) = (BTreeMap::<String, Vec<u32>>::new(), false);
            for partition in missing.keys() {
                match self.directory.owner(*partition) {
                    Some((url, _)) if silent.contains(&url) => {}
                    Some((url, _)) => calls.entry(url).or_default().push(*partition),
                    None => is_moving |= self.directory.owners_changed().elapsed() < MOVE_TIME,
                }
            }
            let heard = self.call_all(&calls, question, body)?;
            for ((url, asked), heard) in calls.into_iter().zip(heard) {
                let cause = match heard {
                    Ok((reply, bulk)) => {
                        missing.retain(|partition, _| !reply.partitions.contains(partition));
                        is_moving |= reply.partitions.len() < asked.len();
                        replies.push((reply, bulk));
                        "it is between owners".to_owned()
                    }
                    Err(cause) if matches!(question, Question::Ingest { .. }) => {
                        return Err(unavailable(format!("{cause}; the request may yet count")));
                    }
                    Err(cause) => {
                        // It may have handed its partitions over just before it went.
                        is_moving = true;
                        silent.insert(url);
                        cause
                    }
                };
                for partition in asked {
                    missing.entry(partition).and_modify(|known| known.clone_from(&cause));
                }
            }
            if missing.is_empty() || !is_moving || began.elapsed() > MOVE_TIME {
                return Ok(Gathered { replies, missing });
            }
            self.directory.bell.wait(&mut rings, Duration::from_millis(100));
        }
    }

    /// One answer from each of these partitions, or an error.
    pub fn ask_owners<T: DeserializeOwned + Send>(
        &self,
        partitions: impl IntoIterator<Item = u32>,
        question: &Question,
        body: &[u8],
    ) -> Result<Vec<T>, Error> {
        let Gathered { replies, missing } = self.gather::<Vec<T>>(partitions, question, body)?;
        match missing.first_key_value() {
            Some((partition, cause)) => {
                Err(unavailable(format!("cannot reach partition {partition}: {cause}; try again")))
            }
            None => Ok(replies.into_iter().flat_map(|(reply, _)| reply.answer).collect()),
        }
    }

    pub fn ask_owner<T: DeserializeOwned + Send>(
        &self,
        partition: u32,
        question: &Question,
        body: &[u8],
    ) -> Result<T, Error> {
        let answer = self.ask_owners([partition], question, body)?.pop();
        answer
            .ok_or_else(|| unavailable(format!("the owner of partition {partition} said nothing")))
    }

    /// One answer from each partition: its owner's, or else what its checkpoint says.
    pub fn ask_owners_or_store<T: DeserializeOwned + Send + Default>(
        &self,
        question: &Question,
        read: impl Fn(&Saved) -> T,
    ) -> Result<Vec<T>, Error> {
        let Gathered { replies, missing } =
            self.gather::<Vec<T>>(self.partitions(), question, &[])?;
        let mut answers: Vec<T> = replies.into_iter().flat_map(|(reply, _)| reply.answer).collect();
        for partition in missing.into_keys() {
            answers.push(self.with_saved(partition, |saved| Ok(read(&saved)))?.unwrap_or_default());
        }
        Ok(answers)
    }

    /// `None` if the partition has never had an owner.
    pub fn with_saved<T>(
        &self,
        partition: u32,
        work: impl FnMut(Saved) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let store = self.stores[partition as usize].clone();
        Saved::with_newest(&Arc::new(Reader::new(store, SAVED_CACHE_BYTES)), work)
    }

    /// Calls these nodes at once, each about its partitions.
    pub fn call_all<T: DeserializeOwned + Send>(
        &self,
        calls: &BTreeMap<String, Vec<u32>>,
        question: &Question,
        body: &[u8],
    ) -> Result<Vec<Heard<T>>, Error> {
        let catalog_version = self.directory.catalog().version();
        let call = |(url, partitions): (&String, &Vec<u32>)| {
            let (partitions, question) = (partitions.clone(), question.clone());
            self.call(url, &Call { partitions, catalog_version, question }, body)
        };
        std::thread::scope(|scope| {
            let mut calls = calls.iter();
            let first = calls.next();
            let spawn = |each| crate::thread("call").spawn_scoped(scope, move || call(each));
            let threads: Vec<_> = calls.map(spawn).collect::<Result<_, _>>().map_err(no_thread)?;
            let others = threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            first.map(call).into_iter().chain(others).collect()
        })
    }

    fn call<T: DeserializeOwned>(
        &self,
        url: &str,
        call: &Call,
        body: &[u8],
    ) -> Result<Heard<T>, Error> {
        let mut spool = Spool::new(&self.config.data, &self.queries);
        let bulk = &mut |piece: &[u8]| spool.write(piece);
        let reply = if url == self.url {
            Ok(self.answer(call, body, bulk))
        } else {
            self.client(url).and_then(|client| client.call_member(&json(call), body, bulk))
        };
        let reply = match reply {
            Ok(reply) => serde_json::from_slice(&reply?).map_err(|cause| cause.to_string()),
            Err(cause) => Err(cause),
        };
        Ok(reply
            .map(|reply| (reply, spool))
            .map_err(|cause| format!("no answer from {url}: {cause}")))
    }

    fn client(&self, url: &str) -> Result<Client, String> {
        let (key, mut clients) = ((url.to_owned(), self.directory.secret()), self.clients.lock());
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let client = Client::new(url, Some(&key.1), self.ca_file.as_deref());
        Ok(clients.entry(key).or_insert(client.map_err(|cause| cause.to_string())?).clone())
    }
}
