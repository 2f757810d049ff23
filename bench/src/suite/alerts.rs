//! What it costs to run alerts: a node's CPU time with them, less that without.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::finding::figure;
use super::{Figure, Finding, Suite, Target};
use crate::session::Session;

const HOSTS: u64 = 50;
const REQUESTS_A_SECOND: u32 = 10;
const SCHEMA: &str = "
    CREATE STREAM requests (ts TIMESTAMP, host TEXT, status BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW hosts AS
    SELECT host, count(*) AS n, count(*) FILTER (WHERE status >= 500) AS errors FROM requests GROUP BY host";

impl Suite<'_> {
    pub(super) fn alerts(&self) -> Result<Vec<Finding>> {
        let (calm, busy) = (self.cost_of_alerts(1_000)?, self.cost_of_alerts(100_000)?);
        let worst = figure("CPU time of the alerts", calm.value.max(busy.value), "% of a core");
        Ok(vec![
            Finding::new(worst, Target::Under(10.0)),
            Finding::ratio("cost with 100 times the events", busy, calm, Target::Under(1.5)),
        ])
    }

    fn cost_of_alerts(&self, events_a_second: u64) -> Result<Figure> {
        let (session, every) = (self.node(SCHEMA, &[])?, self.seconds(15.0));
        let lines = self.events(events_a_second).div_ceil(REQUESTS_A_SECOND.into());
        for seconds_ago in (0..300).step_by(10) {
            session.ingest("requests", &body(HOSTS, seconds_ago)?)?;
        }
        self.harness.say("sending with no alerts");
        let without = self.cpu_percent(&session, lines, 2 * every)?;

        // Each has a threshold of its own, and only the first one's is passed.
        let alert = |number| {
            format!(
                "CREATE ALERT a{number} WITH (every = '{}ms') AS
                 SELECT host, MEASURE(errors) AS errors FROM hosts WHERE time >= now() - INTERVAL '5 minutes'
                 GROUP BY host HAVING MEASURE(errors) >= {number} * MEASURE(n) * 2;",
                every.as_millis()
            )
        };
        session.client.sql(&String::from_iter((0..self.events(1_000)).map(alert)))?;
        self.harness.say("sending with alerts");
        // Whole periods, begun well away from a round of runs.
        self.cpu_percent(&session, lines, every / 2)?;
        let with = self.cpu_percent(&session, lines, 2 * every)?;

        let alerts = session.client.alerts()?.alerts;
        let instances = alerts.iter().map(|alert| alert.instances.len() as u64).sum::<u64>();
        let error = alerts.iter().find_map(|alert| alert.error.as_ref());
        ensure!(
            (instances, error) == (HOSTS, None),
            "wrong alerts: {instances} instances, {error:?}"
        );
        let label =
            format!("at {} events a second", crate::short(self.events(events_a_second) as f64));
        Ok(figure(label, (with - without).max(0.01), "% of a core"))
    }

    /// Of the node, while it is sent bodies of so many lines at a steady pace.
    fn cpu_percent(&self, session: &Session<'_>, lines: u64, length: Duration) -> Result<f64> {
        let (before, began, mut due) = (session.known_usage()?, Instant::now(), Duration::ZERO);
        while due < length {
            session.ingest("requests", &body(lines, 0)?)?;
            due += Duration::from_secs(1) / REQUESTS_A_SECOND;
            self.harness.sleep(due.saturating_sub(began.elapsed()))?;
        }
        Ok(100.0 * session.known_usage()?.cpu_seconds_since(before) / began.elapsed().as_secs_f64())
    }
}

fn body(lines: u64, seconds_ago: u64) -> Result<Vec<u8>> {
    let second = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() - seconds_ago;
    let line = |number: u64| {
        let (host, status) = (number % HOSTS, if number.is_multiple_of(97) { 502 } else { 200 });
        format!("{{\"ts\":{second},\"host\":\"web-{host}\",\"status\":{status}}}\n")
    };
    Ok(String::from_iter((0..lines).map(line)).into())
}
