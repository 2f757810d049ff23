//! A store in memory with all of HBase's faults: a write may fail having done nothing, part or all,
//! or land at any later time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use bytes::Bytes;
use cougar_checkpoint::store::{Store, StoreError};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::pause::Pause;

/// What the store holds, whoever is connected.
#[derive(Clone, Default)]
pub struct Server(pub Arc<Mutex<Held>>);

#[derive(Default)]
pub struct Held {
    pub pages: BTreeMap<String, Bytes>,
    pub manifest: Option<Bytes>,
    /// Counts the writes that could take something from the checkpoint: swaps and deletes.
    pub risks: u64,
    /// The pages that have been read since this was last cleared.
    pub read: BTreeSet<String>,
    /// Swaps apply whatever the manifest is.
    pub unfenced: bool,
    late: Vec<Write>,
    names_used: BTreeSet<String>,
}

enum Write {
    Put(String, Bytes),
    Delete(String),
    Swap { expected: Option<Bytes>, new: Bytes },
}

impl Held {
    /// Whether it applied.
    fn apply(&mut self, write: Write) -> bool {
        self.risks += u64::from(!matches!(write, Write::Put(..)));
        match write {
            Write::Put(name, page) => drop(self.pages.insert(name, page)),
            Write::Delete(name) => drop(self.pages.remove(&name)),
            Write::Swap { expected, new } if expected == self.manifest || self.unfenced => {
                self.manifest = Some(new)
            }
            Write::Swap { .. } => return false,
        }
        true
    }

    /// Lands one of the writes that were given up on, and says whether there was one.
    pub fn land_late_write(&mut self, random: &mut Rng) -> bool {
        let write = random.choice(0..self.late.len()).map(|place| self.late.swap_remove(place));
        write.map(|write| self.apply(write)).is_some()
    }
}

impl Server {
    /// A connection that works until it is told otherwise.
    pub fn connect(&self, seed: u64, pause: &Pause) -> Arc<Connection> {
        let faults = Faults { random: Rng::with_seed(seed), percent: 0, calls_left: None };
        Arc::new(Connection { server: self.clone(), pause: pause.clone(), faults: faults.into() })
    }

    pub fn connect_plainly(&self) -> Arc<Connection> {
        self.connect(0, &Pause::default())
    }
}

/// One process's way to the store.
pub struct Connection {
    server: Server,
    pause: Pause,
    pub faults: Mutex<Faults>,
}

pub struct Faults {
    random: Rng,
    /// Of calls that fail.
    pub percent: u32,
    /// The process dies in the call that takes this below zero.
    pub calls_left: Option<i32>,
}

enum Fate {
    Works,
    Fails,
    NeverSent,
}

impl Connection {
    pub fn has_crashed(&self) -> bool {
        self.faults.lock().calls_left.is_some_and(|left| left < 0)
    }

    fn begin_call(&self) -> Fate {
        self.pause.at_store();
        let Faults { random, percent, calls_left } = &mut *self.faults.lock();
        if *percent > 0 && random.u8(..4) == 0 {
            self.server.0.lock().land_late_write(random);
        }
        *calls_left = calls_left.map(|left| left - 1);
        match calls_left {
            Some(..-1) => Fate::NeverSent,
            Some(-1) => Fate::Fails,
            _ if random.u32(..100) < *percent => Fate::Fails,
            _ => Fate::Works,
        }
    }

    fn read<T>(&self, read: impl FnOnce(&mut Held) -> T) -> Result<T, StoreError> {
        match self.begin_call() {
            Fate::Works => Ok(read(&mut self.server.0.lock())),
            Fate::Fails | Fate::NeverSent => Err(failure()),
        }
    }

    fn write(&self, writes: Vec<Write>) -> Result<bool, StoreError> {
        let fate = self.begin_call();
        let (random, mut held) = (&mut self.faults.lock().random, self.server.0.lock());
        let is_swap = matches!(writes[..], [Write::Swap { .. }]);
        let mut applied = true;
        for write in writes {
            match (&fate, random.u8(..3)) {
                (Fate::Works, _) | (Fate::Fails, 0) => applied &= held.apply(write),
                (Fate::Fails, 1) => held.late.push(write),
                _ => {}
            }
        }
        match fate {
            Fate::Works => Ok(applied),
            // A gateway that repeats a swap by itself is refused by its own first try.
            Fate::Fails if is_swap && random.bool() => Ok(false),
            _ => Err(failure()),
        }
    }
}

fn failure() -> StoreError {
    StoreError("simulated time-out".into())
}

impl Store for Connection {
    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError> {
        for (name, _) in pages {
            assert!(self.server.0.lock().names_used.insert(name.clone()), "{name} is used twice");
        }
        let writes = pages.iter().map(|(name, page)| Write::Put(name.clone(), page.clone()));
        self.write(writes.collect()).map(drop)
    }

    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.read(|held| {
            held.read.extend(names.iter().cloned());
            names.iter().map(|name| held.pages.get(name).cloned()).collect()
        })
    }

    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.read(|held| {
            let later = held.pages.range::<str, _>((Excluded(after), Unbounded));
            later.take(limit).map(|(name, _)| name.clone()).collect()
        })
    }

    fn delete(&self, names: &[String]) -> Result<(), StoreError> {
        self.write(names.iter().cloned().map(Write::Delete).collect()).map(drop)
    }

    fn manifest(&self) -> Result<Option<Bytes>, StoreError> {
        self.read(|held| held.manifest.clone())
    }

    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError> {
        let (expected, new) = (expected.map(Bytes::copy_from_slice), Bytes::copy_from_slice(new));
        self.write(vec![Write::Swap { expected, new }])
    }
}
