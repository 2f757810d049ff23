//! How scans share their memory, and how one is stopped.
//!
//! Scans start side by side in a small shared pool. One that outgrows it lets go of everything, waits for
//! its turn at the large pool, and starts again there. So large scans take turns without deadlock, and small
//! ones never wait for them.
//!
//! A tenant's scan may take only a part of the large pool. It takes all of that at once and passes the turn on,
//! so neither its work nor a slow reader of its reply holds up anyone else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::{QueryError, REMEDY};
use crate::memory::{Pool, Reservation};
use crate::tenant::Tenant;
use crate::turns::{Turn, Turns};

/// Reserving ahead keeps the shared counter out of the loop over rows.
const STEP_BYTES: usize = 64 << 10;
/// Neither a cancellation nor a reply's last byte wakes those who wait, so they look this often.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// One of a tenant's scans takes this part of the large pool, and all its scans and replies twice that.
const TENANT_SHARE: usize = 4;

/// Tells work that nobody wants its result any more. Clones share the flag.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<(), QueryError> {
        match self.0.load(Relaxed) {
            true => Err(QueryError::Unavailable("the query was cancelled".into())),
            false => Ok(()),
        }
    }
}

pub struct ScanMemory {
    shared: Pool,
    large: Pool,
    /// At the large pool.
    turns: Turns,
    /// What each tenant that has any of the large pool has of it.
    tenants: Mutex<BTreeMap<Tenant, Pool>>,
}

impl ScanMemory {
    /// One scan may take `limit_bytes`, and all of them a quarter more.
    pub fn new(limit_bytes: usize) -> Self {
        let (shared, large) = (Pool::new(limit_bytes / 4), Pool::new(limit_bytes));
        Self { shared, large, turns: Turns::new(1), tenants: Mutex::default() }
    }

    pub fn used(&self) -> usize {
        self.shared.used() + self.large.used()
    }

    /// For small buffers that belong to no one scan.
    pub fn shared(&self) -> &Pool {
        &self.shared
    }

    /// Runs `work`, and once more in its turn if it needs the large pool.
    pub fn run<T, E: From<QueryError>>(
        &self,
        cancellation: &Cancellation,
        work: impl FnMut(&mut Allowance<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.run_for(None, cancellation, work)
    }

    /// As [`run`](Self::run), within the share of a tenant, if there is one.
    pub fn run_for<T, E: From<QueryError>>(
        &self,
        tenant: Option<&Tenant>,
        cancellation: &Cancellation,
        mut work: impl FnMut(&mut Allowance<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let reservation = self.shared.reservation();
        let mut allowance = Allowance {
            memory: self,
            tenant,
            share: None,
            cancellation,
            reservation,
            turn: None,
            stage: Stage::Trying,
        };
        let outcome = work(&mut allowance);
        if allowance.stage != Stage::Refused {
            return outcome;
        }
        drop(outcome);
        allowance.reservation.force(0);
        allowance.take_turn()?;
        work(&mut allowance)
    }
}

/// One scan's memory.
pub struct Allowance<'a> {
    memory: &'a ScanMemory,
    tenant: Option<&'a Tenant>,
    /// Of the tenant's pool, once it has had its turn.
    share: Option<Reservation>,
    cancellation: &'a Cancellation,
    reservation: Reservation,
    turn: Option<Turn<'a>>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Trying,
    /// The shared pool was too small, so the work is to start again.
    Refused,
    /// The work cannot start again.
    Committed,
}

impl Allowance<'_> {
    pub fn limit(&self) -> usize {
        self.memory.large.limit() / self.tenant.map_or(1, |_| TENANT_SHARE)
    }

    /// Makes sure that it covers `bytes`, and that the scan is still wanted. Call it before allocating.
    pub fn hold(&mut self, bytes: usize) -> Result<(), QueryError> {
        self.cancellation.check()?;
        if bytes <= self.reservation.bytes() {
            return Ok(());
        } else if bytes > self.limit() {
            let share = self.limit() >> 20;
            return Err(QueryError::TooLarge(format!(
                "the query needs more than its {share} MiB share of --memory; {REMEDY}"
            )));
        }
        let bytes = bytes.next_multiple_of(STEP_BYTES).min(self.limit());
        if self.turn.is_none() {
            // Half of the shared pool is kept for the smallest.
            let shared = &self.memory.shared;
            let room =
                if bytes <= shared.limit() / 16 { shared.limit() } else { shared.limit() / 2 };
            if shared.used() - self.reservation.bytes() + bytes <= room {
                self.reservation.force(bytes);
                return Ok(());
            } else if self.stage != Stage::Committed {
                self.stage = Stage::Refused;
                return Err(QueryError::Unavailable("the query has to wait its turn".into()));
            }
            self.take_turn()?;
        }
        self.grow_to(bytes)
    }

    /// The replies of earlier turns may still be on their way out.
    fn grow_to(&mut self, bytes: usize) -> Result<(), QueryError> {
        while bytes > self.reservation.bytes() && !self.reservation.resize(bytes) {
            self.cancellation.check()?;
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// From now on the scan has effects, so it waits for its turn where it stands.
    pub fn commit(&mut self) {
        self.stage = Stage::Committed;
    }

    /// Hands `bytes` of it on to a result that outlives the scan.
    pub fn keep(&mut self, bytes: usize) -> Reservation {
        self.reservation.force(bytes);
        if let Some(mut share) = self.share.take() {
            share.force(bytes);
            self.reservation.link(share);
        }
        std::mem::replace(&mut self.reservation, self.memory.shared.reservation())
    }

    fn take_turn(&mut self) -> Result<(), QueryError> {
        let Some(tenant) = self.tenant else { return self.queue_up() };
        self.share = Some(self.await_share(tenant)?);
        self.queue_up()?;
        self.grow_to(self.limit())?;
        self.turn = None;
        Ok(())
    }

    /// Outside the queue, since it waits only for the tenant's own scans and replies.
    fn await_share(&self, tenant: &Tenant) -> Result<Reservation, QueryError> {
        loop {
            let mut all = self.memory.tenants.lock();
            all.retain(|_, pool| pool.used() > 0);
            let pool = all.entry(tenant.identity()).or_insert_with(|| Pool::new(2 * self.limit()));
            let mut share = pool.reservation();
            if share.resize(self.limit()) {
                return Ok(share);
            }
            drop(all);
            self.cancellation.check()?;
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn queue_up(&mut self) -> Result<(), QueryError> {
        self.stage = Stage::Committed;
        self.turn = self.memory.turns.take(|| self.cancellation.check().is_ok());
        self.cancellation.check()?;
        let mut large = self.memory.large.reservation();
        large.force(self.reservation.bytes());
        self.reservation = large;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_tenants_scans_and_unsent_replies_hold_up_only_its_own() {
        let (memory, wanted) = (ScanMemory::new(64 * MIB), Cancellation::default());
        let take = |name: &str, bytes| {
            let tenant = Tenant { views: vec![name.into()], ..Tenant::default() };
            memory.run_for(Some(&tenant), &wanted, |it| it.hold(bytes).map(|()| it.keep(bytes)))
        };
        assert!(matches!(take("a", 17 * MIB), Err(QueryError::TooLarge(_))));
        let unsent = [(); 2].map(|()| take("a", 15 * MIB).unwrap());
        std::thread::scope(|scope| {
            let third = scope.spawn(|| take("a", 15 * MIB).map(drop));
            // One runs from start to end while another is under way.
            let during = memory.run_for(Some(&Tenant::default()), &wanted, |it| {
                it.hold(15 * MIB).and_then(|()| take("b", 15 * MIB))
            });
            assert!(during.is_ok() && !third.is_finished());
            drop(unsent);
            assert!(third.join().unwrap().is_ok());
        });
        assert_eq!((memory.used(), memory.turns.queued()), (0, 0));
    }

    #[test]
    fn large_scans_take_turns_and_a_small_one_passes_them() {
        let (memory, wanted) = (ScanMemory::new(64 * MIB), Cancellation::default());
        let take = |bytes, cancellation: &Cancellation| {
            memory.run(cancellation, |it| it.hold(bytes).map(|()| it.keep(bytes)))
        };
        let unsent = take(60 * MIB, &wanted).unwrap();
        std::thread::scope(|scope| {
            let abandoned = Cancellation::default();
            let gone = abandoned.clone();
            let waiting =
                Vec::from_iter((0..3).map(|_| scope.spawn(|| take(40 * MIB, &wanted).map(drop))));
            let leaving = scope.spawn(move || take(40 * MIB, &gone).map(drop));
            while memory.turns.queued() < 4 {
                std::thread::yield_now();
            }
            assert_eq!(take(MIB, &wanted).map(|it| it.bytes()), Ok(MIB));
            abandoned.cancel();
            assert!(matches!(leaving.join().unwrap(), Err(QueryError::Unavailable(_))));
            assert_eq!(memory.used(), 60 * MIB);
            drop(unsent);
            assert!(waiting.into_iter().all(|scan| scan.join().unwrap().is_ok()));
        });
        assert!(matches!(take(65 * MIB, &wanted), Err(QueryError::TooLarge(_))));
        assert_eq!((memory.used(), memory.turns.queued()), (0, 0));
    }
}
