//! What labels cost, and OTLP against the same events as JSON lines.

use anyhow::{Context, Result, ensure};
use cougar_api::Client;
use cougar_engine::{Delivery, Labels};
use cougar_ingest::format::protobuf_of_json;
use serde_json::{Map, Value, json};

use super::finding::figure;
use super::{Figure, Finding, Suite, Target};
use crate::bodies::Bodies;
use crate::query::Query;
use crate::schedule::join;
use crate::{Shape, Workload};

const CLIENTS: usize = 4;
const LAPS: u64 = 12;
const LABELS: [(&str, &str); 3] =
    [("host", "web-17"), ("dc", "fra"), ("pod", "shop-5d8f7c9b6-x2k4q")];
/// The columns of `counters`, as OTLP has them.
const OTLP_STREAM: &str = "CREATE STREAM events (
    ts TIMESTAMP FROM LABEL 'time', action TEXT FROM LABEL 'action', gender TEXT FROM LABEL 'gender',
    country TEXT FROM LABEL 'country', bytes BIGINT FROM LABEL 'bytes',
    latency_ms DOUBLE FROM LABEL 'latency_ms'
) WITH (time = 'ts', unmatched = 'keep');";

type Send<'a> = &'a (dyn Fn(&Client, &[u8]) -> Result<()> + Sync);

impl Suite<'_> {
    pub(super) fn labels(&self) -> Result<Vec<Finding>> {
        let (sql, bodies, events) = self.lines()?;
        let columns = LABELS.map(|(name, _)| format!(", {name} TEXT FROM LABEL '{name}'")).concat();
        let labelled_sql = sql.replacen(")\nWITH", &format!("{columns})\nWITH"), 1);
        let labels = Labels::from(LABELS.map(|(name, value)| (name.into(), value.into())));
        let send = |client: &Client, body: &[u8]| {
            Ok(client.ingest_labelled("events", body, &Delivery::AtLeastOnce, &labels).map(drop)?)
        };
        let round = || {
            let with = self.cost("three labels", &labelled_sql, (&bodies, events), &send)?;
            let without = self.cost("none", &sql, (&bodies, events), &send_lines)?;
            Ok(Finding::ratio("cost with labels", with, without, Target::Under(1.05)))
        };
        Ok(vec![self.median(round)?])
    }

    pub(super) fn otlp(&self) -> Result<Vec<Finding>> {
        let (sql, bodies, events) = self.lines()?;
        let (_, views) = sql.split_once(';').context("the workload has no stream")?;
        let requests =
            bodies.iter().map(|body| export_request(body)).collect::<Result<Vec<_>>>()?;
        let send =
            |client: &Client, body: &[u8]| Ok(client.export_logs("events", body).map(drop)?);
        let round = || {
            let otlp =
                self.cost("protobuf", &[OTLP_STREAM, views].concat(), (&requests, events), &send)?;
            let lines = self.cost("JSON lines", &sql, (&bodies, events), &send_lines)?;
            Ok(Finding::ratio("cost of OTLP", otlp, lines, Target::Under(1.0)))
        };
        let size = |label, all: &[Vec<u8>]| {
            figure(
                label,
                all.iter().map(Vec::len).sum::<usize>() as f64 / events as f64,
                "bytes/event",
            )
        };
        Ok(vec![
            self.median(round)?.with([size("protobuf", &requests), size("JSON lines", &bodies)]),
        ])
    }

    /// The SQL of `counters`, the bodies of one short lap, and their events.
    fn lines(&self) -> Result<(String, Vec<Vec<u8>>, u64)> {
        let workload = Workload { lap: self.events(400_000), ..self.workload(Shape::Counters) };
        let bodies: Bodies = self.bodies(&workload)?;
        let text = |request| Ok(bodies.get(request, &mut Vec::new())?.0.to_vec());
        Ok((
            workload.sql(),
            (0..bodies.requests()).map(text).collect::<Result<_>>()?,
            bodies.lines(),
        ))
    }

    fn cost(
        &self,
        label: &str,
        sql: &str,
        (bodies, events): (&[Vec<u8>], u64),
        send: Send,
    ) -> Result<Figure> {
        let session = self.node(sql, &[])?;
        let (before, client) = (session.known_usage()?, &session.client);
        let share = |first| {
            let mut own = (0..LAPS).flat_map(|_| bodies).skip(first).step_by(CLIENTS);
            own.try_for_each(|body| self.harness.proceed().and_then(|()| send(client, body)))
        };
        std::thread::scope(|scope| {
            Vec::from_iter((0..CLIENTS).map(|first| scope.spawn(move || share(first))))
                .into_iter()
                .try_for_each(join)
        })?;
        client.checkpoint()?;
        let cpu_seconds = session.known_usage()?.cpu_seconds_since(before).max(0.001);
        let total = session.query(session.definitions.first_view(), &Query::from([]))?;
        ensure!(total["rows"][0]["n"] == LAPS * events, "wrong total for {label}");
        Ok(figure(label, 1e9 * cpu_seconds / (LAPS * events) as f64, "CPU-ns/event"))
    }
}

fn send_lines(client: &Client, body: &[u8]) -> Result<()> {
    Ok(client.ingest("events", body, &Delivery::AtLeastOnce).map(drop)?)
}

/// Each line becomes a record, with its time as the record's and every other field as an attribute.
fn export_request(lines: &[u8]) -> Result<Vec<u8>> {
    let attribute = |(key, value): (String, Value)| {
        let kind = match &value {
            Value::Number(number) if number.is_f64() => "doubleValue",
            Value::Number(_) => "intValue",
            Value::Bool(_) => "boolValue",
            _ => "stringValue",
        };
        let value =
            if value.is_object() || value.is_array() { value.to_string().into() } else { value };
        json!({"key": key, "value": {kind: value}})
    };
    let records = serde_json::Deserializer::from_slice(lines).into_iter().map(|fields| {
        let mut fields: Map<String, Value> = fields?;
        let time: jiff::Timestamp =
            serde_json::from_value(fields.remove("ts").unwrap_or_default())?;
        let attributes = Vec::from_iter(fields.into_iter().map(attribute));
        Ok(json!({"timeUnixNano": time.as_nanosecond().to_string(), "attributes": attributes}))
    });
    let records = records.collect::<Result<Vec<_>>>()?;
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]});
    Ok(protobuf_of_json(request.to_string().as_bytes())?)
}
