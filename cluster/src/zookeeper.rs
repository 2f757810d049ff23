//! A ZooKeeper session that blocking threads can use, and that can be made again once it has expired.

use std::time::Duration;

use cougar_engine::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle, Runtime};
use zookeeper_client::{self as zk, Acls, Client, CreateMode, CreateOptions, SessionState};

use crate::{no_thread, unavailable};

/// As long as the consumer group's, so that a dead node leaves both at about the same time.
const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ZooKeeper {
    hosts: String,
    /// The chroot. Paths are given in full, since it has to be made first.
    pub root: String,
    /// `USER:PASSWORD`. With it, only those who know it can read or change what is made.
    credentials: Option<String>,
    client: Mutex<Option<Client>>,
    pub handle: Handle,
    /// `None` only while dropping.
    runtime: Option<Runtime>,
}

impl ZooKeeper {
    /// Contacts nothing yet.
    pub fn new(address: &str, credentials: Option<String>) -> Result<Self, Error> {
        let is_name = |name: &str| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            !name.is_empty() && name.bytes().all(allowed)
        };
        let parts = address.split_once('/').filter(|(hosts, chroot)| {
            !hosts.is_empty() && chroot.len() <= 200 && chroot.split('/').all(is_name)
        });
        let (hosts, chroot) = parts.ok_or_else(|| {
            ErrorKind::Invalid.because(format!(
                "--zookeeper {address:?} must be HOST:PORT[,HOST:PORT]/NAME, where the cluster's \
                 name is letters, digits, _ and -"
            ))
        })?;
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("zookeeper").enable_all().build();
        let runtime = runtime.map_err(no_thread)?;
        Ok(Self {
            hosts: hosts.into(),
            root: format!("/{chroot}"),
            credentials,
            client: Mutex::default(),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// The cluster's name, which is that of its consumer group.
    pub fn cluster_name(&self) -> String {
        self.root[1..].replace('/', ".")
    }

    pub fn log_topic(&self) -> String {
        format!("{}-log", self.cluster_name())
    }

    /// Starts a session, unless the present one may still be alive.
    pub fn connect(&self) -> Result<(), Error> {
        if self.client.lock().as_ref().is_some_and(|client| !client.state().is_terminated()) {
            return Ok(());
        }
        let mut connector = Client::connector().with_session_timeout(SESSION_TIMEOUT);
        if let Some(credentials) = &self.credentials {
            connector = connector.with_auth("digest", credentials.as_bytes());
        }
        let client = self.handle.block_on(connector.connect(&self.hosts));
        let client = client.map_err(|cause| self.explain(cause))?;
        if self.client.lock().replace(client).is_some() {
            tracing::info!("made a new ZooKeeper session, since the old one had expired");
        }
        Ok(())
    }

    /// Runs `calls` on the present session, giving them the root's path.
    pub fn call<T>(
        &self,
        calls: impl AsyncFnOnce(&Client, &str) -> Result<T, zk::Error>,
    ) -> Result<T, Error> {
        let client = self.client.lock().clone();
        let client = client.filter(|client| client.state() == SessionState::SyncConnected);
        let client = client.ok_or_else(|| self.explain(zk::Error::ConnectionLoss))?;
        let timed = async { tokio::time::timeout(CALL_TIMEOUT, calls(&client, &self.root)).await };
        let outcome = self.handle.block_on(timed).unwrap_or(Err(zk::Error::Timeout));
        outcome.map_err(|cause| self.explain(cause))
    }

    pub fn options(&self, mode: CreateMode) -> CreateOptions<'static> {
        let is_private = self.credentials.is_some();
        mode.with_acls(if is_private { Acls::creator_all() } else { Acls::anyone_all() })
    }

    fn explain(&self, cause: zk::Error) -> Error {
        let Self { hosts, root, .. } = self;
        match cause {
            zk::Error::NoAuth | zk::Error::AuthFailed => ErrorKind::Invalid.because(format!(
                "ZooKeeper refuses access to {root}; give every node the same --zookeeper-auth-file"
            )),
            cause => unavailable(format!("ZooKeeper at {hosts} is not available: {cause}")),
        }
    }
}

/// The last owner may be an async task, where a runtime cannot be waited for.
impl Drop for ZooKeeper {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// `None` in place of this one error.
pub fn unless<T>(expected: zk::Error, got: Result<T, zk::Error>) -> Result<Option<T>, zk::Error> {
    match got {
        Err(error) if error == expected => Ok(None),
        got => got.map(Some),
    }
}
