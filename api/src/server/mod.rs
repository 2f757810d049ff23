//! The listener. It answers from before recovery until the last request in flight has finished.

mod compression;
mod connection;
mod timeouts;
pub(crate) mod tls;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use cougar_engine::Service;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use self::connection::Connection;
pub(crate) use self::timeouts::TimedSocket;
pub use self::tls::Tls;
use crate::access::{Gate, origin};
use crate::app::{App, LANE_THREADS};
use crate::error::ApiError;
use crate::{
    Auth, IpNetwork, JwtKey, Limits, Origin, Syslog, Tokens, Transport, postgres, routes, syslog,
};

/// How many connections over the limit are sent a refusal at once. Further ones wait in the kernel's
/// backlog.
const TURNED_AWAY_AT_ONCE: usize = 32;
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
const BUFFER_IDLE_TIME: Duration = Duration::from_secs(5);
/// These threads only move bytes; decoding and merging run on others. Spare ones cost wake-ups.
const CORES_PER_SOCKET_THREAD: usize = 3;
const MAX_SOCKET_THREADS: usize = 8;
/// Takes a whole body from a new connection's first packet on. With the kernel's small first window,
/// a body comes in dozens of rounds that each wake both ends, which costs about 60 ns per event.
const RECEIVE_BYTES: u32 = 4 << 20;

#[derive(Clone)]
pub struct ServerConfig {
    /// With port 0 the system picks one.
    pub address: SocketAddr,
    pub auth: Auth,
    /// Further names that a node without tokens answers to.
    pub allowed_hosts: Vec<String>,
    /// With it, signed tokens are taken too.
    pub jwt_key: Option<JwtKey>,
    /// Their pages may read, and frame the dashboard.
    pub cors_origins: Vec<Origin>,
    pub tls: Option<Tls>,
    pub limits: Limits,
}

/// Plain HTTP on any free loopback port.
impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            auth: Auth::default(),
            allowed_hosts: Vec::new(),
            jwt_key: None,
            cors_origins: Vec::new(),
            tls: None,
            limits: Limits::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "listening on {0} would let anyone on the network read and change this node; pass \
         --token-file, or --no-auth if that is what you want"
    )]
    OpenByAccident(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot listen on {0}: {1}; choose another address with --postgres")]
    ListenForPostgres(SocketAddr, io::Error),
    #[error(
        "syslog has no tokens, so listening on {0} would let anyone on the network send; name the \
         senders with --syslog-allow, such as 10.0.0.0/8"
    )]
    SyslogOpenByAccident(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another address with --syslog")]
    ListenForSyslog(SocketAddr, io::Error),
    #[error("cannot start the server's threads: {0}")]
    Threads(io::Error),
}

/// A running HTTP server, on threads of its own. Dropping it stops it: see `Drop`.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    auth: Auth,
    tls: Option<Tls>,
    /// `None` only while dropping.
    runtime: Option<Runtime>,
}

impl Server {
    /// Starts listening. Until `attach`, the node shows as alive but not ready.
    pub fn start(config: ServerConfig) -> Result<Self, StartError> {
        if config.auth.is_exposed_on(config.address) {
            return Err(StartError::OpenByAccident(config.address));
        }
        let gate = Gate::new(&config);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(CORES_PER_SOCKET_THREAD).min(MAX_SOCKET_THREADS))
            .max_blocking_threads(LANE_THREADS.iter().sum())
            // Parsing and planning recurse on nested SQL, which is limited by depth, not by stack.
            .thread_stack_size(8 << 20)
            .thread_name("http")
            .enable_all()
            .build()
            .map_err(StartError::Threads)?;
        let (listener, address) = runtime
            .block_on(async { listen(config.address) })
            .map_err(|error| StartError::Listen(config.address, error))?;
        let app = Arc::new(App::new(config.limits, gate));
        runtime.spawn(accept(listener, app.clone(), config.tls.clone()));
        runtime.spawn(release_idle_buffers(app.clone()));
        Ok(Self { app, address, auth: config.auth, tls: config.tls, runtime: Some(runtime) })
    }

    /// Speaks PostgreSQL's protocol too, with the same tokens, TLS and limits. Gives the address taken.
    pub fn listen_for_postgres(&self, address: SocketAddr) -> Result<SocketAddr, StartError> {
        if self.auth.is_exposed_on(address) {
            return Err(StartError::OpenByAccident(address));
        }
        let runtime = self.runtime.as_ref().expect("the server is not being dropped");
        let (listener, address) = runtime
            .block_on(async { listen(address) })
            .map_err(|error| StartError::ListenForPostgres(address, error))?;
        runtime.spawn(postgres::accept(listener, self.app.clone(), self.tls.clone()));
        Ok(address)
    }

    /// Takes syslog from the `allowed` networks, of which a loopback address needs none. Gives the
    /// address taken.
    pub fn listen_for_syslog(
        &self,
        config: &Syslog,
        allowed: &[IpNetwork],
    ) -> Result<SocketAddr, StartError> {
        if allowed.is_empty() && !config.address.ip().to_canonical().is_loopback() {
            return Err(StartError::SyslogOpenByAccident(config.address));
        }
        let register = |address| {
            let listener =
                Arc::new(syslog::Listener::new(Syslog { address, ..config.clone() }, allowed));
            self.app.syslog.lock().push(listener.clone());
            listener
        };
        let runtime = self.runtime.as_ref().expect("the server is not being dropped");
        let listening = runtime.block_on(async {
            match config.transport {
                Transport::Tcp => listen(config.address).map(|(socket, address)| {
                    tokio::spawn(syslog::accept(socket, self.app.clone(), register(address)));
                    address
                }),
                Transport::Udp => syslog::bind(config.address).await.map(|(socket, address)| {
                    tokio::spawn(syslog::receive(socket, self.app.clone(), register(address)));
                    address
                }),
            }
        });
        listening.map_err(|error| StartError::ListenForSyslog(config.address, error))
    }

    /// In place of those that it has. Event streams and sessions whose tokens have gone get nothing more.
    pub fn set_tokens(&self, tokens: Tokens) {
        self.app.gate.set_tokens(tokens);
    }

    /// As [`set_tokens`](Self::set_tokens), for signed ones.
    pub fn set_jwt_key(&self, key: JwtKey) {
        self.app.gate.set_key(key);
    }

    /// For new connections, if the server was started with TLS.
    pub fn set_certificate(&self, new: &Tls) {
        self.tls.iter().for_each(|tls| tls.replace_with(new));
    }

    /// Makes the node ready. Call it once.
    pub fn attach(&self, service: Arc<dyn Service>) {
        self.app.attach(service);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine finds the server.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        match self.address {
            address if address.ip().is_unspecified() => {
                format!("{scheme}://localhost:{}", address.port())
            }
            address => format!("{scheme}://{address}"),
        }
    }
}

/// Stops accepting, ends event streams, and waits up to `drain_timeout` for requests in flight.
impl Drop for Server {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        let App { limits, connections, .. } = &*self.app;
        self.app.stop();
        let all_closed = connections.acquire_many(limits.connections as u32);
        if runtime.block_on(async { timeout(limits.drain_timeout, all_closed).await }).is_err() {
            tracing::warn!("some requests did not finish in time, and were cut off");
        }
        // Gives the threads a moment to let go of the service, without waiting for a stuck call.
        runtime.shutdown_timeout(Duration::from_secs(1));
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let new_socket = || if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let mut socket = new_socket()?;
    // Setting a size turns off the kernel's auto-tuning, so it pays only if most of the size is
    // granted.
    let granted =
        socket.set_recv_buffer_size(RECEIVE_BYTES).and_then(|()| socket.recv_buffer_size());
    if !granted.is_ok_and(|bytes| bytes >= RECEIVE_BYTES) {
        socket = new_socket()?;
    }
    // A restart must not wait for the previous run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(1024)?, address))
}

async fn accept(listener: TcpListener, app: Arc<App>, tls: Option<Tls>) {
    let (limits, origins) = (&app.limits, app.gate.origins());
    let shared = |router: Router| {
        if origins.is_empty() { router } else { router.layer(origin::cors(origins)) }
    };
    let served = Connection {
        app: app.clone(),
        router: shared(compression::compressing(routes::router(app.clone()))),
        policy: origin::content_security_policy(origins),
        tls,
        header_timeout: limits.header_timeout,
        keep_alive: true,
    };
    let full = format!("the node has its limit of {} connections; try again", limits.connections);
    let turned_away = Connection {
        router: shared(Router::new().fallback(async move || ApiError::unavailable(full))),
        header_timeout: TURNED_AWAY_TIMEOUT,
        keep_alive: false,
        ..served.clone()
    };
    let overflow = Arc::new(Semaphore::new(TURNED_AWAY_AT_ONCE));
    let accept_one = || async {
        let (socket, _) = listener.accept().await?;
        let (connection, place) = tokio::select! {
            biased;
            place = app.connections.clone().acquire_owned() => (served.clone(), place),
            place = overflow.clone().acquire_owned() => (turned_away.clone(), place),
        };
        tokio::spawn(async move {
            connection.serve(socket).await;
            drop(place);
        });
        Ok(())
    };
    accept_until_stopped(&app, accept_one).await;
}

pub(crate) async fn accept_until_stopped<Accepted>(app: &App, accept_one: impl Fn() -> Accepted)
where
    Accepted: Future<Output = io::Result<()>>,
{
    loop {
        let accepted = tokio::select! {
            biased;
            () = app.stopping() => return,
            accepted = accept_one() => accepted,
        };
        if let Err(error) = accepted {
            // The usual cause is running out of descriptors, which an immediate retry would not mend.
            tracing::warn!(%error, "cannot accept a connection");
            sleep(Duration::from_millis(250)).await;
        }
    }
}

async fn release_idle_buffers(app: Arc<App>) {
    loop {
        sleep(BUFFER_IDLE_TIME).await;
        app.buffers.release_if_idle();
    }
}
