//! The flags of every command that runs a node.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use cougar_api::{
    Auth, IpNetwork, JwtKey, Limits, Origin, ServerConfig, Syslog, Tls, Tokens, Transport,
};
use cougar_engine::Authorities;

use super::cluster::ClusterArgs;
use crate::connect::{read_bytes, read_text};
use crate::logging::LogArgs;

#[derive(clap::Args, Clone)]
pub struct NodeArgs {
    /// The address to listen on. Port 0 picks a free one, which is logged
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7878")]
    #[arg(value_parser = address)]
    pub listen: SocketAddr,

    /// Also answer SELECT in PostgreSQL's protocol, on an address such as 127.0.0.1:5433
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub postgres: Option<SocketAddr>,

    /// Take syslog for a stream, as in tcp://127.0.0.1:5514=STREAM or udp://... It may be repeated
    #[arg(long, value_name = "URL=STREAM", value_delimiter = ',', value_parser = syslog)]
    pub syslog: Vec<Syslog>,

    /// Take syslog only from this network, such as 10.0.0.0/8. It may be repeated
    #[arg(
        long,
        value_name = "CIDR",
        value_delimiter = ',',
        requires = "syslog",
        help_heading = "Access"
    )]
    pub syslog_allow: Vec<IpNetwork>,

    /// The folder for the log and the embedded store
    #[arg(long, value_name = "FOLDER", default_value = "./cougar-data")]
    pub data: PathBuf,

    /// Statements to apply at start, if the file has changed since they last were
    #[arg(long, value_name = "FILE")]
    pub sql: Option<PathBuf>,

    /// Let the --sql file drop data
    #[arg(long)]
    pub allow_data_loss: bool,

    /// Where checkpoints go: embedded, hbase://HOST:PORT[,HOST:PORT]/TABLE, or a folder
    #[arg(long, default_value = "embedded", value_parser = store)]
    pub store: String,

    /// Threads that aggregate [default: half the cores, from 2 to 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub shards: Option<u16>,

    /// The time between checkpoints
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = interval)]
    pub checkpoint_every: Duration,

    /// The memory budget. The process stays under 1.5 times this, with the exceptions in docs/operations.md
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    pub memory: u64,

    /// How much of the log to keep on disk, for filling new views
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = size)]
    pub log_size: u64,

    /// The log keeps no saved event for longer than this after it came [default: only --log-size applies]
    #[arg(long, value_name = "SPAN", value_parser = interval)]
    pub log_age: Option<Duration>,

    /// How much of an HBase store to keep a copy of in --data, up to 16 times --memory. 0 keeps none
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size_or_zero)]
    pub disk_cache: u64,

    /// The longest that a query may take, waiting included
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = interval)]
    pub query_timeout: Duration,

    /// A MaxMind DB file for ip_country, ip_city and ip_asn. It may be repeated
    #[arg(long, value_name = "FILE.mmdb")]
    pub geoip: Vec<PathBuf>,

    /// Ask for tokens: lines of ROLE TOKEN, with a role of ingest, read, events or admin
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    pub token_file: Option<PathBuf>,

    /// Take signed tokens too, each for one tenant's rows: an HS256 secret, or a PEM public key
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    pub jwt_key: Option<PathBuf>,

    /// Let pages at this origin, such as https://app.example, read and frame the dashboard. It may be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', help_heading = "Access")]
    pub cors_origin: Vec<Origin>,

    /// Listen on a network without tokens
    #[arg(long, help_heading = "Access")]
    pub no_auth: bool,

    /// A further name that a node without tokens answers to
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Access")]
    pub allow_host: Vec<String>,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Access")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Access")]
    pub tls_key: Option<PathBuf>,

    /// Trust the certificates in this PEM file for webhooks, in place of the public authorities
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    pub webhook_ca_file: Option<PathBuf>,

    #[command(flatten)]
    pub cluster: ClusterArgs,

    #[command(flatten)]
    pub log: LogArgs,
}

impl NodeArgs {
    pub(super) fn webhook_authorities(&self) -> anyhow::Result<Authorities> {
        let Some(path) = &self.webhook_ca_file else { return Ok(Authorities::default()) };
        let authorities = Authorities::from_pem(&read_text(path)?);
        authorities.map_err(|cause| anyhow!("cannot use {}: {cause}", path.display()))
    }

    pub(super) fn tokens(&self) -> anyhow::Result<Option<Tokens>> {
        let Some(path) = &self.token_file else { return Ok(None) };
        let tokens = read_text(path)?.parse().map_err(|cause: String| anyhow!(cause));
        tokens.map(Some).with_context(|| format!("cannot use {}", path.display()))
    }

    pub(super) fn key(&self) -> anyhow::Result<Option<JwtKey>> {
        let Some(path) = &self.jwt_key else { return Ok(None) };
        let key = JwtKey::parse(&read_bytes(path)?);
        key.map(Some).map_err(|cause| anyhow!("cannot use {}: {cause}", path.display()))
    }

    pub(super) fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let files = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let tls = files.map(|(certificates, key)| Tls::from_pem_files(certificates, key));
        tls.transpose().map_err(|cause| anyhow!(cause))
    }

    pub(super) fn server_config(&self) -> anyhow::Result<ServerConfig> {
        ensure!(
            self.token_file.is_none() || !self.no_auth,
            "pass --token-file or --no-auth, not both"
        );
        let without_tokens = if self.no_auth { Auth::Open } else { Auth::LoopbackOnly };
        let auth = self.tokens()?.map_or(without_tokens, Auth::Tokens);
        let (jwt_key, cors_origins, tls) = (self.key()?, self.cors_origin.clone(), self.tls()?);
        let idle_buffer_bytes = usize::try_from(self.memory / 16).unwrap_or(usize::MAX);
        let limits = Limits {
            connections: connection_limit(),
            idle_buffer_bytes,
            subscriber_bytes: idle_buffer_bytes / 2,
            query_timeout: self.query_timeout,
            ..Limits::default()
        };
        let allowed_hosts =
            self.allow_host.iter().cloned().chain(self.cluster.advertised_host()).collect();
        Ok(ServerConfig {
            address: self.listen,
            auth,
            allowed_hosts,
            jwt_key,
            cors_origins,
            tls,
            limits,
        })
    }
}

/// Clients get at most half of the descriptors, so that they cannot keep the log from opening a file.
fn connection_limit() -> usize {
    const WANTED_DESCRIPTORS: u64 = 1 << 16;
    let descriptors = rlimit::increase_nofile_limit(WANTED_DESCRIPTORS).unwrap_or(1024);
    Limits::default().connections.min(descriptors as usize / 2)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let hint = "write HOST:PORT, such as 127.0.0.1:7878";
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; {hint}"))?;
    // Clients look for `localhost` at 127.0.0.1 by default.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| format!("it has no address; {hint}"))
}

fn syslog(text: &str) -> Result<Syslog, String> {
    let form = "write tcp://HOST:PORT=STREAM or udp://HOST:PORT=STREAM";
    let (url, stream) =
        text.split_once('=').filter(|(_, stream)| !stream.is_empty()).ok_or(form)?;
    let (transport, place) = match url.split_once("://") {
        Some(("tcp", place)) => (Transport::Tcp, place),
        Some(("udp", place)) => (Transport::Udp, place),
        _ => return Err(form.into()),
    };
    Ok(Syslog { transport, address: address(place)?, stream: stream.into() })
}

/// Parses `--store`. A typo such as `hbase` or `host:9090/logs` must not quietly become a local folder.
fn store(text: &str) -> Result<String, String> {
    let is_folder = text.starts_with(['/', '.']) || Path::new(text).is_dir();
    match text == "embedded" || text.contains("://") || is_folder {
        true => Ok(text.into()),
        false => {
            Err(format!("write embedded, hbase://HOST:PORT/TABLE, or ./{text} for a new folder"))
        }
    }
}

pub fn interval(text: &str) -> Result<Duration, String> {
    match cougar_sql::parse_duration(text)? {
        Duration::ZERO => Err("it must be more than zero".into()),
        interval => Ok(interval),
    }
}

const NOT_A_SIZE: &str = "write a size such as 512MiB or 4GiB";

fn size(text: &str) -> Result<u64, String> {
    size_or_zero(text).ok().filter(|bytes| *bytes > 0).ok_or(NOT_A_SIZE.into())
}

fn size_or_zero(text: &str) -> Result<u64, String> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| NOT_A_SIZE.into())
}
