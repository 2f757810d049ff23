//! The wait for sources after an outage. Until they have sent their backlog, recent buckets are short, which would
//! fire every alert about silence and resolve the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_sql::value::MICROS_PER_SECOND;
use jiff::Timestamp;

use crate::{Error, SourceReport};

const MAX_WAIT: Duration = Duration::from_secs(300);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A source was sending if it did so this shortly before the outage.
const SENDING_MICROS: i64 = 15 * MICROS_PER_SECOND;

/// By stream id, what is waited for, in words.
pub type Awaited = BTreeMap<u64, String>;

#[derive(Default)]
pub struct CatchUp {
    pub awaited: Arc<Awaited>,
    outage: Option<Outage>,
}

struct Outage {
    /// The last time at which all was known to be well, and a time since which a source can only have sent anew.
    before_micros: i64,
    during_micros: i64,
    ended: Instant,
    looked: Option<Instant>,
    /// By stream id, once it has been asked: the sources that have yet to catch up.
    behind: BTreeMap<u64, BTreeSet<String>>,
}

impl CatchUp {
    pub fn note_outage(&mut self, before_micros: i64, now_micros: i64) {
        let known = self.outage.take().map(|it| (it.before_micros, it.during_micros));
        let (before_micros, during_micros) = known.unwrap_or((before_micros, now_micros));
        let (ended, behind) = (Instant::now(), BTreeMap::new());
        self.outage = Some(Outage { before_micros, during_micros, ended, looked: None, behind });
    }

    /// When the outage began, while its sources are waited for.
    pub fn outage_micros(&self) -> Option<i64> {
        self.outage.as_ref().map(|outage| outage.before_micros)
    }

    pub fn look(
        &mut self,
        catalog: &Catalog,
        sources_of: impl Fn(&str) -> Result<Vec<SourceReport>, Error>,
    ) {
        let Some(outage) = &mut self.outage else { return };
        if outage.looked.is_some_and(|looked| looked.elapsed() < LOOK_EVERY) {
            return;
        }
        let mut awaited = Awaited::new();
        let is_over = outage.ended.elapsed() >= MAX_WAIT;
        for stream in catalog.streams().filter(|it| !is_over && catalog.rule(&it.name).is_none()) {
            let known = outage.behind.get(&stream.id);
            if known.is_some_and(BTreeSet::is_empty) {
                continue;
            }
            let cause = match sources_of(&stream.name) {
                Err(error) => error.message,
                Ok(mut sources) => {
                    sources.retain(|it| {
                        known.is_none_or(|known| known.contains(&it.id)) && outage.awaits(it)
                    });
                    let count = sources.len();
                    outage.behind.insert(stream.id, sources.into_iter().map(|it| it.id).collect());
                    match count {
                        0 => continue,
                        _ => format!("{count} of those that were sending have yet to catch up"),
                    }
                }
            };
            let wait = format!(
                "it waits up to 5 minutes for the sources of stream {}: {cause}",
                stream.name
            );
            awaited.insert(stream.id, wait);
        }
        outage.looked = Some(Instant::now());
        self.outage.take_if(|_| awaited.is_empty());
        self.awaited = Arc::new(awaited);
    }
}

impl Outage {
    fn awaits(&self, source: &SourceReport) -> bool {
        let updated = source.updated.parse().map_or(0, Timestamp::as_microsecond);
        updated >= self.before_micros - SENDING_MICROS
            && (updated < self.during_micros || source.lag.is_some_and(|lag| lag > 0))
    }
}
