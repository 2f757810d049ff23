//! PostgreSQL's protocol, for `SELECT`.
//!
//! `pgwire` reads and writes the messages. Its server is not used, since that has no bounds on messages or
//! prepared statements.
//!
//! | File | Job |
//! |---|---|
//! | `wire` | Messages on a socket, within the limits |
//! | `startup` | TLS, the token, and requests to cancel |
//! | `session` | Simple and extended queries |
//! | `settings` | SET and SHOW |
//! | `parameters`, `rows` | Values coming in and going out, as text or binary |
//! | `tools` | Turns tools' questions about the catalog into SQL that runs here |

mod failure;
mod parameters;
mod rows;
mod session;
mod settings;
mod startup;
mod tools;
mod wire;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::memory::Pool;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::Tls;
use crate::access::Caller;
use crate::app::App;
use crate::server::accept_until_stopped;

/// Connections that have yet to log in. They have places of their own, so that a request to cancel gets
/// through when the sessions' are full. Further ones wait in the kernel's backlog.
const STARTING_AT_ONCE: usize = 32;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);
/// There is a session for every so many of HTTP's connections, which keeps descriptors for the log.
const CONNECTIONS_PER_SESSION: usize = 8;

/// What a client quotes to cancel its session's statement. It is random.
type CancelKey = [i32; 2];

/// What the sessions share.
struct Shared {
    app: Arc<App>,
    tls: Option<TlsAcceptor>,
    /// For large messages, prepared statements and their parameters.
    memory: Pool,
    sessions: Mutex<HashMap<CancelKey, Arc<Notify>>>,
}

/// A session's place among those that are allowed. Dropping it frees that.
struct Place {
    shared: Arc<Shared>,
    key: CancelKey,
    cancelled: Arc<Notify>,
    /// Its place among its tenant's.
    _share: Option<OwnedSemaphorePermit>,
}

impl Shared {
    fn admit(self: &Arc<Self>, caller: &Caller) -> Result<Place, String> {
        let share = caller.tenant().map(|tenant| self.app.shares.connect(&tenant));
        let share = share.transpose().map_err(|refusal| refusal.reply.error.message)?;
        let limit = self.app.limits.connections.div_ceil(CONNECTIONS_PER_SESSION);
        let mut sessions = self.sessions.lock();
        if sessions.len() >= limit {
            return Err(format!("the node has its limit of {limit} sessions; try again"));
        }
        let random = || ring::rand::generate(&ring::rand::SystemRandom::new());
        let [Ok(id), Ok(secret)] = [random(), random()] else {
            return Err("the system gave no random numbers".into());
        };
        let key = [i32::from_be_bytes(id.expose()) & i32::MAX, i32::from_be_bytes(secret.expose())];
        Ok(Place {
            shared: self.clone(),
            key,
            cancelled: sessions.entry(key).or_default().clone(),
            _share: share,
        })
    }

    /// Has no effect on a session that is running nothing.
    fn cancel(&self, key: CancelKey) {
        if let Some(cancelled) = self.sessions.lock().get(&key) {
            cancelled.notify_waiters();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.shared.sessions.lock().remove(&self.key);
    }
}

pub(crate) async fn accept(listener: TcpListener, app: Arc<App>, tls: Option<Tls>) {
    let shared = Arc::new(Shared {
        tls: tls.map(|tls| tls.acceptor_for(b"postgresql")),
        memory: Pool::new(app.limits.idle_buffer_bytes),
        sessions: Mutex::default(),
        app,
    });
    let starting = Arc::new(Semaphore::new(STARTING_AT_ONCE));
    let accept_one = || async {
        let turn = starting.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (socket, _) = listener.accept().await?;
        let connection = serve(shared.clone(), socket, turn);
        tokio::spawn(async {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "a PostgreSQL connection ended badly");
            }
        });
        Ok(())
    };
    accept_until_stopped(&shared.app, accept_one).await;
}

async fn serve(
    shared: Arc<Shared>,
    socket: TcpStream,
    turn: OwnedSemaphorePermit,
) -> io::Result<()> {
    let limit = STARTUP_TIMEOUT.min(shared.app.limits.header_timeout);
    let session = timeout(limit, startup::start(&shared, socket)).await??;
    drop(turn);
    match session {
        Some(session) => session.serve().await,
        None => Ok(()),
    }
}
