//! Gets a request answered by any gateway: pooled connections, failover and bounded retries.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::address::Dialect;
use super::connection::{Client, Connection, Failure};

/// Few, since each holds one of a blocking gateway's threads, of which there are 16 by default.
const MAX_IDLE_CONNECTIONS: usize = 2;
/// The pause before each round of attempts. A round tries every gateway once.
const PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(100), Duration::from_millis(500)];

pub struct Gateways {
    gateways: Vec<Gateway>,
    /// The gateway that answered last, which is asked first.
    preferred: AtomicUsize,
}

struct Gateway {
    address: String,
    dialect: Dialect,
    timeout: Duration,
    idle: Mutex<Vec<Connection>>,
}

impl Gateways {
    /// `timeout` is for one attempt.
    pub fn new(addresses: Vec<String>, dialect: Dialect, timeout: Duration) -> Gateways {
        let gateway = |address| Gateway { address, dialect, timeout, idle: Mutex::default() };
        Gateways {
            gateways: addresses.into_iter().map(gateway).collect(),
            preferred: AtomicUsize::new(0),
        }
    }

    /// `calls` must be safe to repeat, as a failed attempt may have applied or may yet do so.
    /// The error has each gateway's last failure.
    pub fn run<T>(&self, calls: impl Fn(&mut Client) -> thrift::Result<T>) -> Result<T, String> {
        let (started, first) = (Instant::now(), self.preferred.load(Ordering::Relaxed));
        let mut causes = Vec::new();
        for pause in PAUSES {
            std::thread::sleep(pause);
            causes.clear();
            for index in (first..self.gateways.len()).chain(0..first) {
                let gateway = &self.gateways[index];
                match gateway.attempt(&calls) {
                    Ok(answer) => {
                        if self.preferred.swap(index, Ordering::Relaxed) != index {
                            tracing::warn!(
                                gateway = gateway.address,
                                after = causes.join("; "),
                                "changed HBase gateway"
                            );
                        }
                        return Ok(answer);
                    }
                    Err(cause) => causes.push(format!("gateway {}: {cause}", gateway.address)),
                }
            }
            // Rounds are for quick failures. A gateway that kept us waiting was retrying by itself.
            if started.elapsed() >= self.gateways[first].timeout {
                break;
            }
        }
        Err(causes.join("; "))
    }
}

impl Gateway {
    fn attempt<T>(&self, calls: &impl Fn(&mut Client) -> thrift::Result<T>) -> Result<T, String> {
        let pooled = self.idle.lock().pop();
        if let Some(connection) = pooled {
            match self.run_on(connection, calls) {
                // Gateways close idle connections after a minute, so try a new one before counting a failure.
                Err(Failure::Broken(_)) => {}
                result => return result.map_err(|failure| self.explain(failure)),
            }
        }
        let connection = Connection::open(&self.address, self.dialect);
        let connection = connection.map_err(|error| format!("cannot connect: {error}"))?;
        self.run_on(connection, calls).map_err(|failure| self.explain(failure))
    }

    fn run_on<T>(
        &self,
        mut connection: Connection,
        calls: &impl Fn(&mut Client) -> thrift::Result<T>,
    ) -> Result<T, Failure> {
        let result = connection.run(self.timeout, calls);
        let mut idle = self.idle.lock();
        match result {
            Ok(_) | Err(Failure::Refused(_)) if idle.len() < MAX_IDLE_CONNECTIONS => {
                idle.push(connection)
            }
            Ok(_) | Err(Failure::Refused(_)) => {}
            Err(Failure::TimedOut | Failure::Broken(_)) => idle.clear(),
        }
        result
    }

    fn explain(&self, failure: Failure) -> String {
        let transport = if self.dialect.framed { "framed" } else { "buffered" };
        let protocol = if self.dialect.compact { "compact" } else { "binary" };
        let expected =
            format!("a Thrift1 gateway with transport={transport} and protocol={protocol}");
        match failure {
            Failure::Refused(cause) => cause,
            Failure::TimedOut => format!(
                "no answer in {:?} (HBase is down or slow, or this is not {expected})",
                self.timeout
            ),
            Failure::Broken(cause) => format!("{cause} (it stopped, or is not {expected})"),
        }
    }
}
