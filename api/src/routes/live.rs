//! A query whose answer is pushed as server-sent events whenever it changes.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use cougar_aggregator::query::{Answer, Format, Parameters};
use tokio::sync::OwnedSemaphorePermit;

use super::extract::{Names, query_parameters};
use super::query::QueryParameters;
use super::{Shared, Who};
use crate::access::{Audience, Caller};
use crate::app::App;
use crate::error::ApiError;
use crate::reply::{Pieces, json};

/// With no new data, the query runs this often, since a range such as `-1h` moves with the clock.
/// It is also the longest silence, which keeps proxies from closing the stream.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);
/// A subscriber pauses this many times as long as its query took, so it uses at most a fifth of a core.
const REST_PER_WORK: u32 = 4;

/// Pushes a query's JSON reply at once, and again whenever it changes.
#[utoipa::path(
    get,
    path = "/v1/query/{view}/live",
    params(("view" = String, Path), QueryParameters, ("access_token" = Option<String>, Query, description = "A signed token, in place of the header")),
    responses((status = 200, description = "One event for each reply", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn live(
    State(app): Shared,
    Names(view): Names<String>,
    Extension(caller): Who,
    address: Uri,
) -> Result<Response, ApiError> {
    let parameters = query_parameters(&address, &caller, true)?;
    if parameters.format() != Format::Json {
        return Err(ApiError::invalid("a live query pushes JSON; leave out format"));
    }
    let share = caller.tenant().map(|tenant| app.shares.connect(&tenant)).transpose()?;
    let place = (subscriber_place(&app)?, share);
    let mut subscription = Subscription {
        app,
        caller,
        question: Arc::new((view, parameters)),
        changes: None,
        fingerprint: None,
        asked: Instant::now(),
        cost: Duration::ZERO,
    };
    // A bad query is refused with its status, before the stream begins.
    let first = subscription.ask().await?;
    let body = Pieces::body(async move |out| {
        let _place = place;
        subscription.push(first, out).await
    });
    Ok((EVENT_STREAM_HEADERS, body.await).into_response())
}

pub(super) const EVENT_STREAM_HEADERS: [(&str, &str); 2] =
    [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];

pub(super) fn subscriber_place(app: &App) -> Result<OwnedSemaphorePermit, ApiError> {
    app.subscribers.clone().try_acquire_owned().map_err(|_| {
        let limit = app.limits.subscribers;
        ApiError::unavailable(format!("the node has its limit of {limit} subscribers; try again"))
    })
}

pub(super) fn write_problem(event: &str, error: &ApiError, out: &mut Pieces) -> io::Result<()> {
    out.buffer.extend(format!("event: {event}\ndata: ").bytes());
    serde_json::to_writer(&mut out.buffer, &error.reply)?;
    out.buffer.extend(b"\n\n");
    Ok(())
}

struct Subscription {
    app: Arc<App>,
    caller: Caller,
    question: Arc<(String, Parameters)>,
    /// `Service::changes` from just before the latest answer.
    changes: Option<u64>,
    fingerprint: Option<u64>,
    asked: Instant,
    cost: Duration,
}

impl Subscription {
    async fn push(mut self, first: Option<Answer>, mut out: Pieces) -> io::Result<()> {
        let app = self.app.clone();
        let (mut outcome, mut sent) = (Ok::<_, ApiError>(first), Instant::now());
        loop {
            match outcome {
                Ok(Some(answer)) => {
                    out.buffer.extend(b"data: ");
                    json::write(&answer, &mut out).await?;
                    out.buffer.push(b'\n');
                }
                Err(error) if error.status != StatusCode::SERVICE_UNAVAILABLE => {
                    write_problem("error", &error, &mut out)?;
                    return out.finish().await;
                }
                _ if sent.elapsed() >= CLOCK_INTERVAL => out.buffer.extend(b":\n\n"),
                _ => {}
            }
            if !out.buffer.is_empty() {
                out.send().await?;
                sent = Instant::now();
            }
            outcome = tokio::select! {
                () = app.stopping() => return out.finish().await,
                () = out.abandoned() => return Ok(()),
                outcome = self.ask_if_due() => outcome,
            };
        }
    }

    async fn ask_if_due(&mut self) -> Result<Option<Answer>, ApiError> {
        tokio::time::sleep(self.app.limits.live_interval).await;
        let rested = self.asked.elapsed();
        let has_moved = self.changes != Some(self.app.service()?.changes());
        let is_due = (has_moved || rested >= CLOCK_INTERVAL) && rested >= self.cost * REST_PER_WORK;
        if is_due { self.ask().await } else { Ok(None) }
    }

    /// The answer, if it differs from the one before.
    async fn ask(&mut self) -> Result<Option<Answer>, ApiError> {
        let (began, changes) = (Instant::now(), self.app.service()?.changes());
        self.app.gate.check_again(Audience::Views, &self.caller)?;
        let question = self.question.clone();
        let outcome = self.app.query(&self.caller, move |service, until| {
            let answer = service.query_until(&question.0, &question.1, until)?;
            Ok((fingerprint(&answer), answer))
        });
        let outcome = outcome.await;
        (self.asked, self.cost) = (Instant::now(), began.elapsed());
        let (fingerprint, answer) = outcome?;
        self.changes = Some(changes);
        Ok((self.fingerprint.replace(fingerprint) != Some(fingerprint)).then_some(answer))
    }
}

/// Leaves out `to`, which differs at every run when it is `now`.
fn fingerprint(answer: &Answer) -> u64 {
    let (mut hasher, mut bytes) = (DefaultHasher::new(), Vec::new());
    let mut add = |write: &dyn Fn(&mut Vec<u8>) -> serde_json::Result<()>| {
        bytes.clear();
        write(&mut bytes).expect("an answer is plain JSON");
        hasher.write(&bytes);
    };
    let notes = (&answer.from, &answer.approximate, &answer.partial, &answer.warnings);
    add(&|bytes| serde_json::to_writer(bytes, &notes));
    answer.rows().for_each(|row| add(&|bytes| serde_json::to_writer(bytes, &row)));
    hasher.finish()
}
