//! Sending lines to a stream.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use cougar_engine::{
    Body, Delivery, Error, Framing, Labels, LineError, Receipt, Service, SourceRange,
};
use tokio::sync::oneshot;

use super::Shared;
use super::extract::{Names, decode_pairs};
use crate::app::{App, Lane, crashed};
use crate::body::{self, Encoding, Payload};
use crate::error::ApiError;
use crate::wire::{DISCARD, END, IDEMPOTENCY_KEY, LABELS, NOTE, OFFSET, Rejection, SIZE, SOURCE};

/// Limits on the header values that the node stores.
const MAX_NAME_BYTES: usize = 1024;
const MAX_NOTE_BYTES: usize = 8192;
const MAX_LABELS_BYTES: usize = 16 << 10;

/// Counts lines, in the stream's format.
///
/// A reply of 200 means that the events are synced to the log, and that every later query counts
/// them. A request counts whole or not at all.
#[utoipa::path(
    post,
    path = "/v1/ingest/{stream}",
    params(
        ("stream" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with this key is not counted again"),
        ("Cougar-Labels" = Option<String>, Header, description = "Labels for all the lines, as a query string"),
        ("Cougar-Source" = Option<String>, Header, description = "Names what the body is a part of, such as a file"),
        ("Cougar-Offset" = Option<u64>, Header, description = "Where the body starts in its source, in unpacked bytes"),
        ("Cougar-Size" = Option<u64>, Header, description = "Where the source ends at present, which gives its lag"),
        ("Cougar-Note" = Option<String>, Header, description = "Kept with the position, for the sender's own use"),
        ("Cougar-End" = Option<u64>, Header, description = "The position after the body, if not the offset plus its length"),
        ("Cougar-Discard" = Option<String>, Header, description = "Passes over the body, as one line rejected for this reason; as none if it is empty"),
    ),
    request_body(content = String, content_type = "text/plain", description = "Any Content-Type; plain, gzip or zstd"),
    responses((status = 200, description = "What became of the lines", body = Receipt)),
)]
pub(super) async fn ingest(
    State(app): Shared,
    Names(stream): Names<String>,
    request: Request,
) -> Result<Json<Receipt>, ApiError> {
    let (mut receipt, is_at_least_once) = receive(&app, stream, Framing::Lines, request).await?;
    if is_at_least_once {
        shorten(&mut receipt.errors);
        if receipt.accepted == 0 && receipt.rejected > 0 {
            return Err(all_rejected(receipt));
        }
    }
    Ok(Json(receipt))
}

/// Counts a request's body. Also says whether the request had neither key nor source.
pub(super) async fn receive(
    app: &Arc<App>,
    stream: String,
    framing: Framing,
    request: Request,
) -> Result<(Receipt, bool), ApiError> {
    let (delivery, labels) = (delivery(request.headers())?, labels(request.headers())?);
    let encoding = Encoding::of(request.headers())?;
    let (limit, shared) = (app.limits.body_bytes, app.clone());
    let body = body::read(app, request.into_body(), encoding, limit).await?;
    let began = Instant::now();
    let is_at_least_once = delivery == Delivery::AtLeastOnce;
    let inline = match encoding.packing(&body) {
        None if framing.is_lines() && labels.is_empty() => {
            ingest_inline(app, &stream, &body, &delivery).await
        }
        _ => Inline::Declined,
    };
    let work = move |service: &dyn Service| {
        let body = encoding.unpack(body, &shared, service, limit)?;
        service.ingest_body(
            &stream,
            Body { pieces: &body.pieces(), framing, labels: &labels },
            delivery,
        )
    };
    let receipt = match inline {
        Inline::Done(outcome) => outcome?,
        Inline::Declined => app.call(Lane::Ingest, work).await?,
    };
    app.ingest_latency.record(began.elapsed());
    Ok((receipt, is_at_least_once))
}

/// Keeps a reply to a shipper under 3 KiB. Fluent Bit reads 4,096 bytes, headers included, and takes a
/// longer reply for a failure: it would send the chunk again for ever, and each copy would count.
fn shorten(errors: &mut Vec<LineError>) {
    const MAX_LIST_BYTES: usize = 2 << 10;
    /// JSON at most doubles a reason, and a refusal's message repeats the first.
    const MAX_REASON_BYTES: usize = 400;
    let mut bytes = 0;
    errors.retain_mut(|error| {
        error.reason.truncate(error.reason.floor_char_boundary(MAX_REASON_BYTES));
        bytes += serde_json::to_vec(error).expect("plain data").len() + 1;
        bytes <= MAX_LIST_BYTES
    });
}

enum Inline {
    Done(Result<Receipt, Error>),
    /// Nothing has been done, and the body is left to an ingest thread.
    Declined,
}

/// Decodes a small body on the socket's thread, since moving it to another and back costs several
/// times as much.
async fn ingest_inline(app: &App, stream: &str, body: &Payload, delivery: &Delivery) -> Inline {
    const MAX_BYTES: usize = 4 << 10;
    /// A costly pattern can make even a small body slow, and other connections wait meanwhile.
    const SLOW: Duration = Duration::from_millis(10);
    let began = Instant::now();
    if body.length() > MAX_BYTES || began < *app.decoding_moves_until.lock() {
        return Inline::Declined;
    }
    let Ok(service) = app.service() else { return Inline::Declined };
    let (reply, outcome) = oneshot::channel();
    let done = Box::new(move |outcome| drop(reply.send(outcome)));
    let start = || service.start_ingest(stream, &body.joined(), delivery, done);
    let has_started = catch_unwind(AssertUnwindSafe(start));
    if began.elapsed() > SLOW {
        // Backs off, so that slow bodies block this thread for at most 1% of the time.
        *app.decoding_moves_until.lock() = began + began.elapsed() * 100;
    }
    match has_started {
        Ok(true) => Inline::Done(outcome.await.unwrap_or_else(|_| Err(Error::stopping()))),
        Ok(false) => Inline::Declined,
        Err(_) => Inline::Done(Err(crashed("decoding the body panicked"))),
    }
}

/// A sender that never reads a reply of 200 would otherwise lose every line without a sign.
fn all_rejected(Receipt { accepted, rejected, skipped, errors, .. }: Receipt) -> ApiError {
    let first = errors.first().map(|error| format!("; line {}: {}", error.line, error.reason));
    let message = format!("no line fits the stream's definition{}", first.unwrap_or_default());
    let mut error = ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "all_rejected", message);
    error.reply.lines = Some(Box::new(Rejection { accepted, rejected, skipped, errors }));
    error
}

pub(super) fn delivery(headers: &HeaderMap) -> Result<Delivery, ApiError> {
    let key = name(headers, IDEMPOTENCY_KEY)?;
    let Some(id) = name(headers, SOURCE)? else {
        let stray =
            [OFFSET, END, NOTE, SIZE, DISCARD].into_iter().find(|it| headers.contains_key(*it));
        return match stray {
            Some(stray) => Err(ApiError::invalid(format!("{stray} needs {SOURCE} beside it"))),
            None => Ok(key.map_or(Delivery::AtLeastOnce, Delivery::IdempotencyKey)),
        };
    };
    if key.is_some() {
        return Err(ApiError::invalid(format!("send {IDEMPOTENCY_KEY} or {SOURCE}, not both")));
    }
    let no_offset = || ApiError::invalid(format!("{SOURCE} needs {OFFSET} beside it; start at 0"));
    let offset = position(headers, OFFSET)?.ok_or_else(no_offset)?;
    let end = position(headers, END)?;
    if end.is_some_and(|end| end < offset) {
        return Err(ApiError::invalid(format!("{END} cannot lie before {OFFSET}")));
    }
    Ok(Delivery::Source(SourceRange {
        id,
        offset,
        end,
        note: text(headers, NOTE, MAX_NOTE_BYTES)?.map(String::from),
        size: position(headers, SIZE)?,
        discard: text(headers, DISCARD, MAX_NAME_BYTES)?.map(String::from),
    }))
}

pub(super) fn labels(headers: &HeaderMap) -> Result<Labels, ApiError> {
    let mut labels = Labels::new();
    for (name, value) in decode_pairs(text(headers, LABELS, MAX_LABELS_BYTES)?.unwrap_or_default())?
    {
        if labels.contains_key(&name) {
            return Err(ApiError::invalid(format!("{LABELS} gives \"{name:.80}\" twice")));
        }
        labels.insert(name, value);
    }
    Ok(labels)
}

fn text<'a>(
    headers: &'a HeaderMap,
    header: &str,
    max_bytes: usize,
) -> Result<Option<&'a str>, ApiError> {
    let mut values = headers.get_all(header).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match std::str::from_utf8(value.as_bytes()) {
        _ if values.next().is_some() => Err(ApiError::invalid(format!("send {header} only once"))),
        Ok(text) if text.len() <= max_bytes => Ok(Some(text)),
        _ => Err(ApiError::invalid(format!("{header} must be UTF-8 of at most {max_bytes} bytes"))),
    }
}

/// An empty name is most likely a shell variable left unset, and would make all bodies one.
fn name(headers: &HeaderMap, header: &str) -> Result<Option<String>, ApiError> {
    match text(headers, header, MAX_NAME_BYTES)? {
        Some("") => Err(ApiError::invalid(format!("{header} is empty; fill it or leave it out"))),
        name => Ok(name.map(String::from)),
    }
}

/// At most 2^63 - 1, so that adding a body's length cannot overflow.
fn position(headers: &HeaderMap, header: &str) -> Result<Option<u64>, ApiError> {
    let parse = |text: &str| {
        let position = text.parse::<i64>().ok().and_then(|position| position.try_into().ok());
        position.ok_or_else(|| {
            ApiError::invalid(format!("{header}: \"{text}\" is not a whole number of bytes"))
        })
    };
    text(headers, header, MAX_NAME_BYTES)?.map(parse).transpose()
}
