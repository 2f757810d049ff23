//! A blocking client for every route. It keeps connections alive, and never retries by itself.

mod backfill;
mod error;
mod events;
mod member;
mod rules;
mod select;
mod tables;

use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use cougar_engine::{
    Delivery, Labels, Receipt, RejectedLine, SourceReport, SqlReport, StreamReport, ViewReport,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::de::DeserializeOwned;
use ureq::http::{HeaderValue, Method, Request, Response, Uri, header, request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body, Proxy};

pub use self::backfill::Backfill;
pub use self::error::ClientError;
pub use self::events::Events;
pub use self::rules::{Pushed, Subscription};
use crate::server::tls::{provider, read_certificates};
use crate::wire::{self, Done, StatusReply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The read time-out of a call that should be quick. Statements, queries and checkpoints get longer.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const LONG_SILENCE_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long an idle connection is reused. It is well within the node's own time-out, so that a request
/// never meets a closing connection.
const IDLE_AGE: Duration = Duration::from_secs(30);
const IDLE_CONNECTIONS: usize = 128;

/// Clones share their connections, and many threads may use one client.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// Connects at the first call. With `ca_file`, only the certificates in it are trusted.
    pub fn new(
        url: &str,
        token: Option<&str>,
        ca_file: Option<&Path>,
    ) -> Result<Self, ClientError> {
        let url = url.trim_end_matches('/');
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let address = url.parse::<Uri>().ok().filter(|address| {
            matches!(address.scheme_str(), Some("http" | "https")) && address.query().is_none()
        });
        let Some(host) = address.as_ref().and_then(Uri::host) else {
            let message = format!("\"{url}\" is not an address such as http://127.0.0.1:7878");
            return Err(ClientError::Misconfigured(message));
        };
        let is_local = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(if is_local { None } else { Proxy::try_from_env() })
            .user_agent(concat!("cougar/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls_config(ca_file)?)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .max_idle_age(IDLE_AGE)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS);
        let authorization = token.map(bearer).transpose()?;
        Ok(Self { agent: config.build().new_agent(), url, authorization })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Applies statements, all or none, and says what each did.
    pub fn sql(&self, statements: &str) -> Result<Vec<String>, ClientError> {
        Ok(self.execute(statements)?.results)
    }

    /// As [`sql`](Self::sql), and also says what history was destroyed.
    pub fn execute(&self, statements: &str) -> Result<SqlReport, ClientError> {
        self.json(self.send(self.request(Method::POST, "/v1/sql"), statements, Pace::Slow)?)
    }

    /// What [`execute`](Self::execute) would report, with nothing applied. `None` if the node's
    /// release has no dry runs.
    pub fn dry_run(&self, statements: &str) -> Result<Option<SqlReport>, ClientError> {
        /// No view can have a space in its name.
        const HARMLESS: &str = r#"DROP VIEW IF EXISTS "dry run""#;
        let send = |statements| {
            self.send(self.request(Method::POST, "/v1/sql?dry_run=true"), statements, Pace::Slow)
        };
        // Release 0.1.0 ignores the parameter, and would apply the statements.
        let probe: serde_json::Value = self.json(send(HARMLESS)?)?;
        probe.get("losses").map(|_| self.json(send(statements)?)).transpose()
    }

    /// The texts in `delivery` travel as headers, so they cannot hold control characters.
    pub fn ingest(
        &self,
        stream: &str,
        body: &[u8],
        delivery: &Delivery,
    ) -> Result<Receipt, ClientError> {
        self.ingest_labelled(stream, body, delivery, &Labels::new())
    }

    /// As [`ingest`](Self::ingest), with labels for all the lines.
    pub fn ingest_labelled(
        &self,
        stream: &str,
        body: &[u8],
        delivery: &Delivery,
        labels: &Labels,
    ) -> Result<Receipt, ClientError> {
        self.send_lines(&format!("/v1/ingest/{}", escape(stream)), body, delivery, labels)
    }

    fn send_lines(
        &self,
        path: &str,
        body: &[u8],
        delivery: &Delivery,
        labels: &Labels,
    ) -> Result<Receipt, ClientError> {
        let mut request = self.request(Method::POST, path);
        if !labels.is_empty() {
            request = request
                .header(wire::LABELS, query_string(labels.iter().map(|(a, b)| (&**a, &**b))));
        }
        for (name, value) in delivery_headers(delivery) {
            // As bytes, since a header made from a string must be ASCII.
            request = request.header(name, value.as_bytes());
        }
        if matches!(delivery, Delivery::Source(_)) {
            // Turns off the node's detection of gzip, which junk in the middle of a log could trigger.
            request = request.header("content-encoding", "identity");
        }
        self.json(self.send(request, body, Pace::Quick)?)
    }

    /// Sends OTLP's request for logs, as protobuf, and gives the reply so. That is empty unless some
    /// records were rejected.
    pub fn export_logs(&self, stream: &str, protobuf: &[u8]) -> Result<Vec<u8>, ClientError> {
        let request = self.request(Method::POST, &format!("/v1/otlp/{}/v1/logs", escape(stream)));
        self.bytes(self.send(
            request.header(header::CONTENT_TYPE, wire::PROTOBUF),
            protobuf,
            Pace::Quick,
        )?)
    }

    /// The JSON reply, as any type that can be read from it, such as `serde_json::Value`.
    pub fn query<T: DeserializeOwned>(
        &self,
        view: &str,
        parameters: &[(&str, &str)],
    ) -> Result<T, ClientError> {
        self.json(self.ask(view, "", parameters)?)
    }

    /// The reply's bytes as they arrive, in any format, and the warnings in its headers.
    pub fn query_bytes(
        &self,
        view: &str,
        parameters: &[(&str, &str)],
    ) -> Result<(impl Read + use<>, Vec<String>), ClientError> {
        self.ask(view, "", parameters).map(bytes_and_warnings)
    }

    /// The JSON reply at once, and again whenever it changes.
    pub fn live(&self, view: &str, parameters: &[(&str, &str)]) -> Result<Events, ClientError> {
        Ok(Events::new(self.ask(view, "/live", parameters)?.into_body().into_reader()))
    }

    pub fn streams(&self) -> Result<Vec<StreamReport>, ClientError> {
        Ok(self.get::<wire::StreamsReply>("/v1/streams")?.streams)
    }

    pub fn stream(&self, name: &str) -> Result<StreamReport, ClientError> {
        self.get(&format!("/v1/streams/{}", escape(name)))
    }

    pub fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, ClientError> {
        let path = format!("/v1/streams/{}/sources", escape(stream));
        Ok(self.get::<wire::SourcesReply>(&path)?.sources)
    }

    pub fn forget_source(&self, stream: &str, source: &str) -> Result<(), ClientError> {
        let path = format!("/v1/streams/{}/sources/{}", escape(stream), escape(source));
        let reply = self.send(self.request(Method::DELETE, &path), (), Pace::Slow)?;
        self.json::<Done>(reply).map(drop)
    }

    pub fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, ClientError> {
        let path = format!("/v1/streams/{}/rejects", escape(stream));
        Ok(self.get::<wire::RejectsReply>(&path)?.rejects)
    }

    pub fn views(&self) -> Result<Vec<ViewReport>, ClientError> {
        Ok(self.get::<wire::ViewsReply>("/v1/views")?.views)
    }

    pub fn view(&self, name: &str) -> Result<ViewReport, ClientError> {
        self.get(&format!("/v1/views/{}", escape(name)))
    }

    pub fn checkpoint(&self) -> Result<(), ClientError> {
        let reply = self.send(self.request(Method::POST, "/v1/checkpoint"), "", Pace::Slow)?;
        self.json::<Done>(reply).map(drop)
    }

    pub fn status(&self) -> Result<StatusReply, ClientError> {
        self.get("/v1/status")
    }

    pub fn alive(&self) -> Result<(), ClientError> {
        self.get::<Done>("/healthz").map(drop)
    }

    pub fn ready(&self) -> Result<(), ClientError> {
        self.get::<Done>("/readyz").map(drop)
    }

    pub fn metrics(&self) -> Result<String, ClientError> {
        let reply = self.send(self.request(Method::GET, "/metrics"), (), Pace::Quick)?;
        Ok(String::from_utf8_lossy(&self.bytes(reply)?).into())
    }

    pub fn openapi(&self) -> Result<serde_json::Value, ClientError> {
        self.get("/openapi.json")
    }

    fn ask(
        &self,
        view: &str,
        suffix: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Response<Body>, ClientError> {
        let path = format!(
            "/v1/query/{}{suffix}?{}",
            escape(view),
            query_string(parameters.iter().copied())
        );
        self.send(self.request(Method::GET, &path), (), Pace::Slow)
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.json(self.send(self.request(Method::GET, path), (), Pace::Quick)?)
    }

    fn request(&self, method: Method, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        match &self.authorization {
            Some(token) => request.header(header::AUTHORIZATION, token),
            None => request,
        }
    }

    fn send(
        &self,
        request: request::Builder,
        body: impl AsSendBody,
        pace: Pace,
    ) -> Result<Response<Body>, ClientError> {
        let failed = |error| ClientError::from_transport(&self.url, error);
        let mut request = request.body(body).map_err(|error| failed(error.into()))?;
        if let Pace::Slow = pace {
            let config = self.agent.configure_request(request);
            request = config.timeout_per_read(Some(LONG_SILENCE_TIMEOUT)).build();
        }
        match self.agent.run(request).map_err(failed)? {
            reply if reply.status().is_success() => Ok(reply),
            reply => Err(ClientError::from_reply(&self.url, reply)),
        }
    }

    fn bytes(&self, reply: Response<Body>) -> Result<Vec<u8>, ClientError> {
        const MAX_REPLY_BYTES: u64 = 4 << 30;
        let bytes = reply.into_body().into_with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        bytes.map_err(|error| ClientError::from_transport(&self.url, error))
    }

    fn json<T: DeserializeOwned>(&self, reply: Response<Body>) -> Result<T, ClientError> {
        serde_json::from_slice(&self.bytes(reply)?).map_err(|error| {
            let message = format!("{} does not answer as a Cougar node does: {error}", self.url);
            ClientError::Misconfigured(message)
        })
    }
}

#[derive(Clone, Copy)]
enum Pace {
    Quick,
    Slow,
}

fn delivery_headers(delivery: &Delivery) -> Vec<(&'static str, String)> {
    let range = match delivery {
        Delivery::AtLeastOnce => return Vec::new(),
        Delivery::IdempotencyKey(key) => return vec![(wire::IDEMPOTENCY_KEY, key.clone())],
        Delivery::Source(range) => range,
    };
    let headers = [
        (wire::SOURCE, Some(range.id.clone())),
        (wire::OFFSET, Some(range.offset.to_string())),
        (wire::END, range.end.map(|end| end.to_string())),
        (wire::SIZE, range.size.map(|size| size.to_string())),
        (wire::NOTE, range.note.clone()),
        (wire::DISCARD, range.discard.clone()),
    ];
    headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn bytes_and_warnings(reply: Response<Body>) -> (impl Read + use<>, Vec<String>) {
    let warnings = reply.headers().get_all(wire::WARNING).iter();
    let warnings = warnings.map(|text| String::from_utf8_lossy(text.as_bytes()).into()).collect();
    (reply.into_body().into_reader(), warnings)
}

fn query_string<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    Vec::from_iter(pairs.map(|(name, value)| format!("{}={}", escape(name), escape(value))))
        .join("&")
}

fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(text, RESERVED)
}

fn bearer(token: &str) -> Result<HeaderValue, ClientError> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| ClientError::Misconfigured("a token must be printable ASCII".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn tls_config(ca_file: Option<&Path>) -> Result<TlsConfig, ClientError> {
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
    let Some(path) = ca_file else { return Ok(config.build()) };
    let trusted = read_certificates(path).map_err(ClientError::Misconfigured)?;
    let trusted: Vec<_> = trusted.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    Ok(config.root_certs(RootCerts::new_with_certs(&trusted)).build())
}
