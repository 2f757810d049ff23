//! The loop: look for changes, give the queued files their turns, and send what they cut.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::files::{Files, SIMULTANEOUS};
use crate::followed::{Followed, Key};
use crate::link::{Check, Link, Origin, Outcome};
use crate::patterns::original;
use crate::reader::{Context, Shipment, Turn, Wait};
use crate::sources::{Change, Scope, Sources};
use crate::timeouts::Timeouts;
use crate::{Destination, Failure, Limits, Notice, Step, TICK, Totals, elapsed, labels};

/// Parcels go together, so that many small files share the node's syncs.
const ROUND_TURNS: usize = 128;

#[derive(Debug, Clone)]
pub struct Options {
    /// Files, folders and globs.
    pub patterns: Vec<PathBuf>,
    /// Keeps this machine's sources apart from those of others with the same content.
    pub host: String,
    /// Stop at the end of what is there.
    pub once: bool,
    /// How many files to keep open. A file that is open can be read to its end after it is deleted.
    pub open_files: usize,
}

pub struct Tailer<D> {
    link: Link<D>,
    sources: Sources,
    files: Files,
    once: bool,
    next_look: SystemTime,
    /// The last body's buffer, while there is more to send.
    spare: Cell<Vec<u8>>,
    pub(crate) limits: Limits,
}

/// The parcels that will be sent together.
#[derive(Default)]
struct Round {
    shipments: Vec<(Key, Lane, Box<Shipment>)>,
    logs: HashSet<PathBuf>,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Live,
    Backlog,
}

impl<D: Destination> Tailer<D> {
    pub fn new(destination: D, options: &Options) -> Self {
        Self {
            link: Link::new(destination),
            sources: Sources::new(&options.host),
            files: Files::new(options),
            once: options.once,
            next_look: SystemTime::UNIX_EPOCH,
            spare: Cell::default(),
            limits: Limits::default(),
        }
    }

    /// Does a few MiB of work at most. `now` must never go back.
    pub fn step(&mut self, now: SystemTime) -> Result<Step, Failure> {
        let is_tick = now >= self.next_look;
        if is_tick {
            self.next_look = now + TICK;
            self.files.look(now, &mut self.link.notices);
        }
        match self.link.check(now)? {
            Check::Down => return Ok(Step::Idle),
            Check::Unchanged => {}
            Check::Positions { positions, renewed } => match self.sources.replace(positions) {
                Change::MovedBack => {
                    self.link.notices.push(Notice::MovedBack);
                    self.files.wake_all();
                }
                // The node may have lost the source, and another tailer refilled it with other bytes.
                Change::Longer if renewed => self.files.wake_all(),
                Change::Longer | Change::None => {}
            },
        }

        self.files.date(self.link.decoder().expect("the link was checked"), now);
        let mut round = Round::default();
        self.fill(&mut round, Lane::Live, now);
        self.fill(&mut round, Lane::Backlog, now);
        self.deliver(round, now)?;
        if is_tick {
            let (files, notices) = (&mut self.files, &mut self.link.notices);
            Timeouts { files, sources: &self.sources, notices, once: self.once, now }.apply();
        }

        let is_over = |file: &Followed| {
            matches!(file.wait, Some(Wait::CaughtUp | Wait::Stranger | Wait::Failed { .. }))
        };
        Ok(if !self.files.live.is_empty() || !self.files.backlog.is_empty() {
            Step::Busy
        } else if self.once && self.files.all.values().all(is_over) {
            Step::Done
        } else {
            self.spare.take();
            Step::Idle
        })
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.link.notices)
    }

    pub fn totals(&self) -> Totals {
        self.link.totals
    }

    /// About how many bytes on disk are still to be read.
    pub fn unread_bytes(&self) -> u64 {
        let queued =
            self.files.live.iter().chain(&self.files.backlog).map(|key| &self.files.all[key]);
        queued.map(|file| file.stamp.size.saturating_sub(file.reader.disk_offset())).sum()
    }

    /// How many of the paths asked for are missing or cannot be read in full.
    pub fn failures(&self) -> usize {
        let failed =
            |file: &&Followed| file.wanted && matches!(file.wait, Some(Wait::Failed { .. }));
        self.files.all.values().filter(failed).count()
            + self.files.problems.len()
            + self.files.missing()
    }

    fn queue(&mut self, lane: Lane) -> &mut VecDeque<Key> {
        match lane {
            Lane::Live => &mut self.files.live,
            Lane::Backlog => &mut self.files.backlog,
        }
    }

    /// The backlog gets one turn however full the round is, so that it is never starved.
    fn fill(&mut self, round: &mut Round, lane: Lane, now: SystemTime) {
        let (mut held_back, mut earliest) = (Vec::new(), None);
        for _ in 0..ROUND_TURNS {
            let Some(key) = self.queue(lane).pop_front() else { break };
            // A round's parcels arrive in any order, so a later file of the backlog waits for the next.
            let first_event = self.files.all[&key].first_event.filter(|_| lane == Lane::Backlog);
            if earliest
                .zip(first_event)
                .is_some_and(|(since, it)| elapsed(since, it) > SIMULTANEOUS)
            {
                held_back.push(key);
                break;
            }
            // Two files of one log go one after the other, to keep their events in order.
            let path = &self.files.all[&key].path;
            let log = original(path).unwrap_or_else(|| path.clone());
            let turn = if round.logs.contains(&log) { Turn::Again } else { self.turn(key, now) };
            let has_more = match turn {
                Turn::Rest(wait) => {
                    self.rest(key, wait, now);
                    false
                }
                Turn::Send(shipment)
                    if round
                        .shipments
                        .iter()
                        .all(|(.., other)| other.source.id != shipment.source.id) =>
                {
                    let has_more = shipment.then.is_none();
                    earliest = earliest.or(first_event);
                    round.logs.insert(log);
                    round.bytes += shipment.parcel.body.len();
                    round.shipments.push((key, lane, shipment));
                    has_more
                }
                Turn::Send(_) | Turn::Again => {
                    held_back.push(key);
                    true
                }
            };
            if (has_more && lane == Lane::Backlog) || round.bytes >= 2 * self.limits.body_bytes {
                break;
            }
        }
        held_back.into_iter().for_each(|key| self.requeue(key, lane));
    }

    fn turn(&mut self, key: Key, now: SystemTime) -> Turn {
        let turn = self.files.open(key).and_then(|handle| {
            let file = self.files.get(key);
            file.observe(&handle.metadata()?, now);
            let decoder = self.link.decoder().expect("the link was checked");
            let scope = labels::reads_paths(decoder).then(|| Scope::of(&file.folder));
            let context = Context {
                decoder,
                scope: &scope.unwrap_or_default(),
                sources: &self.sources,
                limits: self.limits,
                path: &file.path,
                wanted: file.wanted,
                may_be_export: file.may_be_export,
                finish: file.finish.as_ref(),
                spare: &self.spare,
            };
            let turn = file.reader.turn(&handle, file.stamp, &context);
            file.wanted |= file.reader.holds().is_some();
            turn
        });
        // Once a new source has begun here, a later run would not know to look for the old one's rest.
        let file = &self.files.all[&key];
        if matches!(turn, Ok(Turn::Send(_) | Turn::Rest(Wait::CaughtUp)))
            && file.reader.holds().is_none()
            && let Some(earlier) = self.sources.last_at(&file.path)
            && file.succeeds.as_ref() != Some(earlier)
            && !self.files.all.values().any(|it| it.holds(earlier) && it.wait.is_some())
        {
            return Turn::Rest(Wait::Succeeds(earlier.clone()));
        }
        turn.unwrap_or_else(|error| {
            Turn::Rest(match error.kind() {
                io::ErrorKind::NotFound => Wait::Misplaced,
                _ => Wait::Failed {
                    reason: error.to_string(),
                    retry: error.raw_os_error().is_some(),
                },
            })
        })
    }

    fn deliver(&mut self, round: Round, now: SystemTime) -> Result<(), Failure> {
        if round.shipments.is_empty() {
            return Ok(());
        }
        let parcels = round.shipments.iter().map(|(key, _, shipment)| {
            let origin =
                Origin { path: &self.files.all[key].path, lines_before: shipment.lines_before };
            (&shipment.parcel, origin)
        });
        let outcomes = self.link.send(&parcels.collect::<Vec<_>>(), now)?;
        for ((key, lane, shipment), outcome) in round.shipments.into_iter().zip(outcomes).rev() {
            let Shipment { source, fingerprint, mut then, parcel, .. } = *shipment;
            self.spare.set(parcel.body);
            match outcome {
                Outcome::Counted => {
                    if parcel.offset == 0 {
                        self.report_replacement(key, &source.id);
                        self.files.get(key).may_be_export = true;
                    }
                    let file = self.files.get(key);
                    file.reader.search.conclude(source.id.clone(), fingerprint);
                    self.sources.insert(source);
                    if self.once
                        && !file.reader.is_archive()
                        && file.reader.disk_offset() >= file.first_size
                    {
                        then = Some(Wait::CaughtUp);
                    }
                }
                Outcome::Unknown => then = None,
                Outcome::Refused(reason) => then = Some(Wait::Failed { reason, retry: true }),
            }
            match then {
                Some(wait) => self.rest(key, wait, now),
                None => self.requeue(key, lane),
            }
        }
        Ok(())
    }

    /// For a file that has begun a source. Rotation would have left the old bytes in some other file.
    fn report_replacement(&mut self, key: Key, source: &str) {
        let Followed { path, rotated, .. } = &self.files.all[&key];
        let Some(earlier) = self.sources.last_at(path).filter(|_| !rotated) else { return };
        let all = || self.files.all.values();
        let Some(old) = all().find(|it| it.holds(earlier) && !it.stamp.deleted) else {
            return self.link.notices.push(Notice::Replaced { path: path.clone() });
        };
        let log = original(&old.path);
        // A log may start with the same banner each time that it is rotated.
        if log.is_none() && self.sources.start_alike(source, earlier) {
            self.link.notices.push(Notice::Edited { path: path.clone() });
        }
        let is_between = |it: &&Followed| {
            !it.wanted
                && it.stamp.modified > old.stamp.modified
                && original(&it.path).is_some_and(|name| name == *path || Some(name) == log)
        };
        let passed =
            all().filter(is_between).map(|it| Notice::PassedOver { path: it.path.clone() });
        self.link.notices.extend(passed);
    }

    fn requeue(&mut self, key: Key, lane: Lane) {
        let file = self.files.get(key);
        match lane {
            Lane::Backlog => self.files.backlog.push_front(key),
            Lane::Live if file.reader.is_archive() => {
                file.reader.pause(file.stamp);
                self.files.backlog.push_back(key);
            }
            Lane::Live => self.files.live.push_back(key),
        }
    }

    fn rest(&mut self, key: Key, wait: Wait, now: SystemTime) {
        self.files.rescan |= wait == Wait::Misplaced;
        self.files.unsettled.insert(key);
        let file = self.files.get(key);
        let is_stale = file.reader.pause(file.stamp);
        (file.rested, file.finish) = (now, None);
        file.may_be_export &= wait != Wait::CaughtUp;
        if file.reader.is_archive() {
            file.second_look = is_stale;
        }
        let needs_no_handle = file.reader.is_archive() || wait == Wait::Stranger;
        match wait {
            Wait::Failed { reason, retry } => file.fail(reason, retry, &mut self.link.notices),
            wait => (file.wait, file.reported) = (Some(wait), None),
        }
        if needs_no_handle && !file.gone {
            self.files.close(key);
        }
    }
}
