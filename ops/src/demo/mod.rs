//! `cougar demo`: a node that is fed the traffic of an imaginary site.

mod audience;
mod pages;
mod rhythm;
mod traffic;

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use cougar_api::sign_token;
use cougar_engine::{Delivery, ErrorKind, SourceRange, Tenant};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tempfile::NamedTempFile;

use self::rhythm::{DAY, Rhythm};
use self::traffic::Traffic;
use crate::connect::read_bytes;
use crate::serve::{self, Hangup, NodeArgs, Ready};

const DEFINITIONS: &str = include_str!("site.sql");
const STREAM: &str = "events";
const CUSTOMER_COUNTRY: &str = "Germany";
const SOURCE: &str = "demo";
/// A day over two weeks, so that the last week has a whole week to be compared with.
const HISTORY_SECONDS: i64 = 15 * DAY;
const SECONDS_IN_A_REQUEST: i64 = DAY / 2;
const TICK: Duration = Duration::from_millis(500);
/// Stands for `--data` when none is given.
const TEMPORARY: &str = "(temporary)";

const EXAMPLES: &str = "\
Examples:
  cougar demo
  cougar demo --listen 127.0.0.1:8080 --data ./demo-data";

/// Run a node with two weeks of made-up page traffic, and more arriving
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("data", |data| data.default_value(TEMPORARY)))]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(Args { mut node }: Args) -> anyhow::Result<()> {
    let temporary = (node.data == Path::new(TEMPORARY))
        .then(|| tempfile::Builder::new().prefix("cougar-demo-").tempdir())
        .transpose()
        .context("cannot make a temporary folder; name another with --data")?;
    if let Some(folder) = &temporary {
        node.data = folder.path().into();
    }
    let mut secret = None;
    if node.jwt_key.is_none() {
        secret = Some(random_secret().context("cannot write a secret for the customer's link")?);
        node.jwt_key = secret.as_ref().map(|file| file.path().into());
    }
    let token = node.jwt_key.as_deref().and_then(|key| customer_token(&read_bytes(key).ok()?));
    let served = serve::run_node(&node, Hangup::Ends, move |ready| feed(ready, token));
    drop(secret);
    served
}

fn random_secret() -> anyhow::Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    let mut bytes = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    bytes.iter().try_for_each(|byte| write!(file, "{byte:02x}"))?;
    Ok(file)
}

/// For one who may see only the traffic from one country. A public key cannot make it.
fn customer_token(key: &[u8]) -> Option<String> {
    let keys = [("country".into(), vec![CUSTOMER_COUNTRY.into()])].into();
    sign_token(
        key,
        &Tenant { views: vec!["traffic".into()], keys },
        Timestamp::now().as_second() + 7 * DAY,
    )
    .ok()
}

fn feed(node: Ready, token: Option<String>) -> anyhow::Result<()> {
    let defined = node.service.sql(DEFINITIONS, false);
    defined.context("cannot define the demo's stream and views; use an empty --data folder")?;
    let sources = node.service.sources(STREAM)?;
    let position = sources.iter().find(|source| source.id == SOURCE).map_or(0, |it| it.offset);

    let now = Timestamp::now();
    let rhythm = Rhythm::new(now.as_second(), TimeZone::system().to_offset(now).seconds());
    let generated_to = (now.as_second() - HISTORY_SECONDS).max(position as i64);
    let mut feeder = Feeder { node, traffic: Traffic::new(rhythm), position, generated_to };
    feeder.catch_up()?;
    if !feeder.is_stopping() {
        welcome(&feeder.node.url, token);
    }
    while !feeder.is_stopping() {
        sleep(TICK);
        feeder.catch_up()?;
    }
    Ok(())
}

fn welcome(url: &str, token: Option<String>) {
    let url = url.trim_end_matches('/');
    let customer = token.map(|token| {
        format!("\nA customer who may see only {CUSTOMER_COUNTRY} gets {url}/#token={token}\n")
    });
    let customer = customer.unwrap_or_default();
    // The demo goes on if nobody reads this.
    let _ = writeln!(
        io::stdout(),
        "\nThe dashboard is at {url}/\n{customer}\nOr ask from another terminal:\n  \
         curl '{url}/v1/query/traffic?from=-7d&by=country&order=-visitors&limit=5&select=visitors'\n  \
         cougar query traffic --url {url} --from -7d --step 1d\n\nCtrl-C stops the demo."
    );
}

/// Sends the traffic as a source whose offsets are seconds of the clock, so that a demo that is
/// started again on its data goes on where it stopped.
struct Feeder {
    node: Ready,
    traffic: Traffic,
    position: u64,
    generated_to: i64,
}

impl Feeder {
    fn is_stopping(&self) -> bool {
        self.node.stopping.load(Ordering::Relaxed)
    }

    fn catch_up(&mut self) -> anyhow::Result<()> {
        let now = Timestamp::now().as_second();
        while self.generated_to < now && !self.is_stopping() {
            let end = now.min(self.generated_to + SECONDS_IN_A_REQUEST);
            self.send(self.generated_to..end)?;
            self.generated_to = end;
        }
        Ok(())
    }

    fn send(&mut self, seconds: Range<i64>) -> anyhow::Result<()> {
        let end = seconds.end as u64;
        let body = self.traffic.lines(seconds);
        while !body.is_empty() && !self.is_stopping() {
            let (id, offset) = (SOURCE.into(), self.position);
            let range = SourceRange { id, offset, end: Some(end), ..SourceRange::default() };
            match self.node.service.ingest(STREAM, body.as_bytes(), Delivery::Source(range)) {
                Ok(_) => {
                    self.position = end;
                    break;
                }
                Err(error) => match error.kind {
                    ErrorKind::Unavailable => sleep(TICK),
                    // Whoever tries out the console may drop the stream or forget the source.
                    ErrorKind::NotFound => break,
                    ErrorKind::WrongOffset { offset } => self.position = offset,
                    _ => return Err(error).context("cannot send the demo's traffic"),
                },
            }
        }
        Ok(())
    }
}
