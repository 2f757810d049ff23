//! Looking at rules, and following their rows as server-sent events.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use cougar_aggregator::memory::Reservation;
use cougar_engine::{RowsFrom, RuleReport, RuleRow, RuleRows, Service};
use cougar_sql::suggest;

use super::catalog::pick;
use super::extract::{Names, pairs};
use super::live::{EVENT_STREAM_HEADERS, subscriber_place, write_problem};
use super::{Shared, Who};
use crate::access::{Audience, Caller};
use crate::app::{App, Lane};
use crate::error::ApiError;
use crate::reply::Pieces;
use crate::secrets::Secrets;
use crate::wire::{self, RulesReply};

/// How often a subscription looks for a change in the node, and for rows even without one: in a
/// cluster the rule may run elsewhere.
const CHANGE_INTERVAL: Duration = Duration::from_millis(25);
const ASK_INTERVAL: Duration = Duration::from_millis(250);
/// The longest silence, which keeps proxies from closing the stream.
const SILENCE: Duration = Duration::from_secs(10);
/// A page of rows, and the least that a subscriber gets while slow ones hold all their memory.
const PAGE_BYTES: usize = 512 << 10;
const SMALL_PAGE_BYTES: usize = 16 << 10;

/// Every rule, with its definition, state and counts.
#[utoipa::path(get, path = "/v1/rules", responses((status = 200, description = "The rules", body = RulesReply)))]
pub(super) async fn rules(
    State(app): Shared,
    Extension(caller): Who,
) -> Result<Json<RulesReply>, ApiError> {
    Ok(Json(RulesReply {
        rules: app.call(Lane::Report, |service| service.rules()).await?.shown_to(&caller),
    }))
}

/// One rule, with its definition, state and counts.
#[utoipa::path(
    get,
    path = "/v1/rules/{rule}",
    params(("rule" = String, Path)),
    responses((status = 200, description = "The rule", body = RuleReport)),
)]
pub(super) async fn rule(
    State(app): Shared,
    Extension(caller): Who,
    Names(name): Names<String>,
) -> Result<Json<RuleReport>, ApiError> {
    let rules = app.call(Lane::Report, |service| service.rules()).await?;
    pick("rule", &name, rules.shown_to(&caller), |report| &report.name)
}

/// Pushes a rule's rows, each with its id, from now on unless it is told where to begin.
#[utoipa::path(
    get,
    path = "/v1/subscribe/{rule}",
    params(
        ("rule" = String, Path),
        ("after" = Option<String>, Query, description = "Begin after the row with this id; 0 is the first row that the log has"),
        ("recent" = Option<u64>, Query, description = "Begin with up to this many of the latest rows"),
        ("Last-Event-ID" = Option<String>, Header, description = "As `after`, and in place of both parameters"),
    ),
    responses((status = 200, description = "One event for each row", body = String, content_type = "text/event-stream")),
)]
pub(super) async fn subscribe(
    State(app): Shared,
    Extension(caller): Who,
    Names(rule): Names<String>,
    address: Uri,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let from = beginning(&address, &headers)?;
    let place = subscriber_place(&app)?;
    let memory = app.subscriber_memory.reservation();
    let mut subscription =
        Subscription { app, caller, rule: rule.into(), from, changes: 0, more: false, memory };
    // An unknown rule or id is refused with its status, before the stream begins.
    let first = subscription.ask().await?;
    let body = Pieces::body(async move |out| {
        let _place = place;
        subscription.push(first, out).await
    });
    Ok((EVENT_STREAM_HEADERS, body.await).into_response())
}

fn beginning(address: &Uri, headers: &HeaderMap) -> Result<RowsFrom, ApiError> {
    let after = |id: &str| if id == "0" { RowsFrom::Start } else { RowsFrom::After(id.into()) };
    let from = match &pairs(address)?[..] {
        [] => RowsFrom::Recent(0),
        [(name, id)] if name == "after" => after(id),
        [(name, rows)] if name == "recent" => RowsFrom::Recent(
            rows.parse()
                .map_err(|_| ApiError::invalid("recent is a number of rows, such as 20"))?,
        ),
        [(name, _)] => {
            let hint = suggest::hint(name, ["after", "recent"]);
            return Err(ApiError::invalid(format!("there is no parameter \"{name:.60}\"{hint}")));
        }
        _ => return Err(ApiError::invalid("give one parameter: after or recent")),
    };
    let resumed = headers.get(wire::LAST_EVENT_ID).filter(|id| !id.is_empty());
    Ok(resumed.map_or(from, |id| after(&String::from_utf8_lossy(id.as_bytes()))))
}

struct Subscription {
    app: Arc<App>,
    caller: Caller,
    rule: Arc<str>,
    from: RowsFrom,
    /// The value of `Service::changes` just before the latest rows were fetched.
    changes: u64,
    /// Further rows were already waiting then.
    more: bool,
    /// For those rows, from before they are read until they have been sent.
    memory: Reservation,
}

fn event_bytes(row: &RuleRow) -> usize {
    row.id.len() + row.json.len() + "id: \ndata: \n\n".len()
}

/// Leaves the rows past `max_bytes` for the next page, but never the first.
fn cut(mut page: RuleRows, max_bytes: usize) -> RuleRows {
    let mut bytes = 0;
    let fits = |row: &&RuleRow| {
        bytes += event_bytes(row);
        bytes <= max_bytes
    };
    let kept = page.rows.iter().take_while(fits).count().max(1);
    if kept < page.rows.len() {
        page.rows.truncate(kept);
        page.rows.shrink_to_fit();
        (page.next, page.more) = (page.rows[kept - 1].id.clone(), true);
    }
    page
}

impl Subscription {
    async fn push(mut self, first: RuleRows, mut out: Pieces) -> io::Result<()> {
        let app = self.app.clone();
        let (mut outcome, mut sent) = (Ok::<_, ApiError>(first), None::<Instant>);
        loop {
            match outcome {
                Ok(RuleRows { rows, gap, .. }) => {
                    if gap {
                        let message = "rows may have been missed: the log no longer goes back to the last one sent";
                        write_problem(
                            "gap",
                            &ApiError::new(StatusCode::GONE, "gap", message),
                            &mut out,
                        )?;
                    }
                    out.buffer.reserve_exact(rows.iter().map(event_bytes).sum());
                    rows.iter().try_for_each(|row| {
                        write!(out.buffer, "id: {}\ndata: {}\n\n", row.id, row.json)
                    })?;
                }
                Err(error) if error.status == StatusCode::SERVICE_UNAVAILABLE => self.more = false,
                Err(error) => {
                    write_problem("error", &error, &mut out)?;
                    return out.finish().await;
                }
            }
            // Sends a quiet subscriber a cursor, so that after reconnecting it has less of the log to
            // scan. EventSource resumes from the id, and Cougar's client from the comment.
            let is_quiet =
                out.buffer.is_empty() && sent.is_none_or(|sent| sent.elapsed() >= SILENCE);
            if let (true, RowsFrom::After(cursor)) = (is_quiet, &self.from) {
                write!(out.buffer, "id: {cursor}\n{}{cursor}\n\n", wire::CURSOR_COMMENT)?;
            }
            self.memory.force(out.buffer.capacity());
            if !out.buffer.is_empty() {
                tokio::select! {
                    () = app.stopping() => return out.finish().await,
                    flushed = out.flush() => flushed?,
                }
                sent = Some(Instant::now());
            }
            self.memory.force(0);
            outcome = tokio::select! {
                () = app.stopping() => return out.finish().await,
                () = out.abandoned() => return Ok(()),
                outcome = self.ask_when_due() => outcome,
            };
        }
    }

    async fn ask_when_due(&mut self) -> Result<RuleRows, ApiError> {
        let began = Instant::now();
        while !self.more {
            tokio::time::sleep(CHANGE_INTERVAL).await;
            self.more =
                self.changes != self.app.service()?.changes() || began.elapsed() >= ASK_INTERVAL;
        }
        self.ask().await
    }

    async fn ask(&mut self) -> Result<RuleRows, ApiError> {
        self.app.gate.check_again(Audience::Read, &self.caller)?;
        self.changes = self.app.service()?.changes();
        let (rule, from) = (self.rule.clone(), self.from.clone());
        if !self.memory.resize(PAGE_BYTES) {
            self.memory.force(SMALL_PAGE_BYTES);
        }
        let max_bytes = self.memory.bytes();
        let read =
            move |service: &dyn Service| Ok(cut(service.rule_rows(&rule, &from)?, max_bytes));
        let rows = self.app.call(Lane::Rows, read).await?;
        (self.from, self.more) = (RowsFrom::After(rows.next.clone()), rows.more);
        Ok(rows)
    }
}
