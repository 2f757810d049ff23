//! Keeps each tenant to a share of the node, so that its queries wait behind its own and nobody else's do.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_engine::Tenant;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::ApiError;

/// Two, so that one long query does not hold up all the rest of its tenant's.
const RUNNING: usize = 2;
/// A page asks about a dozen questions at once.
const WAITING: usize = 128;
/// Live queries and PostgreSQL sessions.
const CONNECTED: usize = 16;

/// Tokens with the same `where` are one tenant's, however many are made.
#[derive(Default)]
pub(crate) struct Shares(Mutex<BTreeMap<Tenant, Share>>);

#[derive(Clone)]
struct Share {
    running: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
    connected: Arc<Semaphore>,
}

impl Shares {
    /// Waits for the tenant's turn to run a query.
    pub async fn turn(&self, tenant: &Tenant) -> Result<OwnedSemaphorePermit, ApiError> {
        let Share { running, waiting, .. } = self.of(tenant);
        let too_many = || {
            ApiError::unavailable(format!("this token has {WAITING} queries waiting; try again"))
        };
        let _place = waiting.try_acquire_owned().map_err(|_| too_many())?;
        running.acquire_owned().await.map_err(|_| too_many())
    }

    pub fn connect(&self, tenant: &Tenant) -> Result<OwnedSemaphorePermit, ApiError> {
        self.of(tenant).connected.try_acquire_owned().map_err(|_| {
            ApiError::unavailable(format!(
                "this token has its limit of {CONNECTED} live queries and sessions; close one"
            ))
        })
    }

    fn of(&self, tenant: &Tenant) -> Share {
        let mut all = self.0.lock();
        // Whoever has or awaits a permit holds its semaphore.
        all.retain(|_, it| {
            [&it.running, &it.waiting, &it.connected].iter().any(|it| Arc::strong_count(it) > 1)
        });
        let new = || {
            let [running, waiting, connected] =
                [RUNNING, WAITING, CONNECTED].map(|it| Arc::new(Semaphore::new(it)));
            Share { running, waiting, connected }
        };
        all.entry(tenant.identity()).or_insert_with(new).clone()
    }
}
