//! `cougar serve`, and the life of a node for every command that runs one.

mod allocator;
mod cluster;
mod definitions;
mod flags;
mod reload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use cougar_api::Server;
use cougar_engine::{Authorities, Config, Service};
use cougar_sql::expr::function::load_geoip;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use self::definitions::Definitions;
pub use self::flags::{NodeArgs, interval};

const FAILURE_POLL: Duration = Duration::from_millis(200);
const QUIET_TIME: Duration = Duration::from_millis(200);
/// How long a hook has to return once it is asked to.
const HOOK_GRACE: Duration = Duration::from_secs(5);
/// The code, the threads and the allocator take so much that a smaller budget cannot be kept under load.
const MEMORY_FLOOR_BYTES: u64 = 64 << 20;

const EXAMPLES: &str = "\
Examples:
  cougar serve --sql site.sql
  cougar serve --sql site.sql --postgres 127.0.0.1:5433
  cougar serve --sql logs.sql --syslog tcp://127.0.0.1:5514=logs
  cougar serve --store hbase://127.0.0.1:9090/cougar --memory 4GiB
  cougar serve --listen 0.0.0.0:7878 --token-file tokens --tls-cert cert.pem --tls-key key.pem
  cougar serve --kafka kafka:9092 --zookeeper zk:2181/logs --store hbase://hbase:9090/logs \\
    --listen 0.0.0.0:7878 --token-file tokens --advertise http://node1:7878";

/// Run a node
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    run_node(&args.node.clone(), Hangup::Reloads, move |_| {
        if args.node.jwt_key.is_some() && args.node.token_file.is_none() {
            tracing::warn!(
                "without --token-file, whoever leaves out their signed token can read and change everything"
            );
        }
        Ok(())
    })
}

/// A node that has recovered and is serving.
pub struct Ready {
    /// The node itself, with no HTTP or tokens in between.
    pub service: Arc<dyn Service>,
    /// The dashboard's address.
    pub url: String,
    /// Set when the node begins to shut down: the hook should then return.
    pub stopping: Arc<AtomicBool>,
}

/// What SIGHUP does.
#[derive(PartialEq, Eq)]
pub enum Hangup {
    Reloads,
    /// For a command that belongs to its terminal, and would otherwise hold its port after that has closed.
    Ends,
}

/// Runs a node until a signal or a failure. `hook` runs on a thread of its own once the node is
/// ready. If it fails the node stops; if it returns the node goes on.
pub fn run_node(
    args: &NodeArgs,
    hangup: Hangup,
    hook: impl FnOnce(Ready) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    args.log.start();
    let definitions = args.sql.as_deref().map(Definitions::read).transpose()?;
    load_geoip(&args.geoip).map_err(|cause| anyhow!(cause))?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = Signals::catch(&runtime)?;
    // One that comes during recovery is kept until that has ended.
    let catch = || runtime.block_on(async { signal(SignalKind::hangup()) });
    let hangups = (hangup == Hangup::Reloads).then(catch).transpose();
    let (mut hangups, authorities) =
        (hangups.context("cannot catch signals")?, args.webhook_authorities()?);
    let server = Server::start(args.server_config()?)?;
    let (url, began) = (server.url(), Instant::now());
    tracing::info!(address = %server.address(), "listening");
    if let Some(address) = args.postgres {
        let address = server.listen_for_postgres(address)?;
        tracing::info!(%address, "listening for PostgreSQL's clients");
    }
    for syslog in &args.syslog {
        let (address, transport) =
            (server.listen_for_syslog(syslog, &args.syslog_allow)?, syslog.transport);
        tracing::info!(%address, ?transport, stream = syslog.stream, "listening for syslog");
    }

    let (node, trusted) = (args.clone(), authorities.clone());
    let recovery = on_thread("recovery", move || recover(&node, trusted, definitions));
    let Some(service) = runtime.block_on(signals.unless_raised(recovery)) else {
        // Nothing has been acknowledged yet, and recovery can be cut off at any point.
        tracing::info!("stopped during recovery");
        return Ok(());
    };
    let service = service?;
    server.attach(service.clone());
    tracing::info!(%url, recovery_ms = began.elapsed().as_millis() as u64, "ready");

    let stopping = Arc::new(AtomicBool::new(false));
    let ready = Ready { service: service.clone(), url, stopping: stopping.clone() };
    let hook = on_thread("hook", move || hook(ready));
    runtime.spawn(return_memory_when_quiet(service.clone()));
    let served = runtime.block_on(async {
        let mut served = std::pin::pin!(supervise(&*service, hook, &stopping, &mut signals));
        loop {
            tokio::select! {
                served = &mut served => break served,
                Some(()) = async { hangups.as_mut()?.recv().await } => {
                    reload::reload(args, &server, &authorities);
                }
            }
        }
    });

    let closing = on_thread("shutdown", move || {
        // Other nodes must be able to call this one until they have taken its partitions.
        service.member().inspect(|member| member.leave());
        drop(server);
        service.close().context("no last checkpoint was made; the next start replays the log")
    });
    let closed = runtime.block_on(signals.unless_raised(closing));
    let interrupted = || Err(anyhow!("stopped at a second signal; the next start replays the log"));
    served.and(closed.unwrap_or_else(interrupted))?;
    tracing::info!("stopped");
    Ok(())
}

fn recover(
    args: &NodeArgs,
    authorities: Authorities,
    definitions: Option<Definitions>,
) -> anyhow::Result<Arc<dyn Service>> {
    let service = open(args, authorities)?;
    if let Some(definitions) = definitions {
        definitions.apply_if_changed(&*service, &args.data, args.allow_data_loss)?;
    }
    Ok(service)
}

fn open(args: &NodeArgs, authorities: Authorities) -> anyhow::Result<Arc<dyn Service>> {
    let mut config = Config::new(&args.data);
    config.store.clone_from(&args.store);
    config.shards = args.shards.map_or(config.shards, usize::from);
    config.checkpoint_every = args.checkpoint_every;
    config.memory_bytes = args.memory;
    if args.memory < MEMORY_FLOOR_BYTES {
        tracing::warn!(
            "--memory is under {} MiB, the least that a node can keep to; allow the process {} MiB",
            MEMORY_FLOOR_BYTES >> 20,
            (MEMORY_FLOOR_BYTES / 2 * 3) >> 20,
        );
    }
    allocator::fit_to(args.memory);
    (config.log_bytes, config.log_age) = (args.log_size, args.log_age);
    config.disk_cache_bytes = args.disk_cache;
    config.webhook_authorities = authorities;
    args.cluster.open(config)
}

/// Returns when the node should stop, and the hook has returned or had its time to.
async fn supervise(
    service: &dyn Service,
    hook: impl Future<Output = anyhow::Result<()>>,
    stopping: &AtomicBool,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let (mut hook, mut hook_is_running) = (std::pin::pin!(hook), true);
    let outcome = loop {
        tokio::select! {
            () = signals.next() => {
                tracing::info!("finishing the requests in hand, then making a last checkpoint");
                break Ok(());
            }
            ended = &mut hook, if hook_is_running => {
                hook_is_running = false;
                if ended.is_err() {
                    break ended;
                }
            }
            () = sleep(FAILURE_POLL) => {}
        }
        if let Some(failure) = service.failure() {
            break Err(failure.into());
        }
    };
    stopping.store(true, Ordering::Relaxed);
    if hook_is_running {
        // The node is stopping anyway, so the hook's result is ignored.
        let _ = timeout(HOOK_GRACE, hook).await;
    }
    outcome
}

/// mimalloc gives freed pages back to the system only in the course of later allocations, so a
/// node that fell quiet would stay at its peak.
async fn return_memory_when_quiet(service: Arc<dyn Service>) {
    /// Queries and merges free memory without moving `Service::changes`, so it is also returned
    /// periodically.
    const LOOKS_BETWEEN_RETURNS: u64 = 25;
    let mut quiet_looks = 0;
    loop {
        let changes = service.changes();
        sleep(QUIET_TIME).await;
        quiet_looks = if service.changes() == changes { quiet_looks + 1 } else { 0 };
        if quiet_looks % LOOKS_BETWEEN_RETURNS == 1 {
            mimalloc::collect(true);
        }
    }
}

/// Starts `work` now, on a thread that the process need not wait for.
fn on_thread<T: Send + 'static>(
    name: &'static str,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> impl Future<Output = anyhow::Result<T>> {
    let (sender, receiver) = oneshot::channel();
    // As much stack as the main thread has, for planning nested SQL.
    let thread = std::thread::Builder::new().name(name.into()).stack_size(8 << 20);
    let started = thread.spawn(move || drop(sender.send(work())));
    async move {
        started.with_context(|| format!("cannot start the {name} thread"))?;
        receiver.await.map_err(|_| anyhow!("a fault in Cougar itself ended the {name} thread"))?
    }
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn catch(runtime: &Runtime) -> anyhow::Result<Self> {
        let _context = runtime.enter();
        let catch = |kind| signal(kind).context("cannot catch signals");
        let terminate = catch(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: catch(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    async fn unless_raised<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.next() => None,
        }
    }
}
