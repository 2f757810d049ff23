//! What is pending and firing, and the receivers.

use std::cmp::Reverse;
use std::io::Write;

use cougar_engine::{AlertReport, AlertState, InstanceReport, ReceiverReport, WebhookReport};
use jiff::Timestamp;

use super::span;
use crate::terminal::Align::{Left, Right};
use crate::terminal::{Table, harmless, thousands};

const MAX_SHOWN: usize = 20;

pub(super) fn write(
    alerts: &[AlertReport],
    receivers: &[ReceiverReport],
    out: &mut impl Write,
) -> anyhow::Result<()> {
    if !alerts.is_empty() {
        writeln!(out)?;
        write_alerts(alerts, out)?;
    }
    if receivers.is_empty() {
        return Ok(());
    }
    let figures = ["delivered", "undelivered", "dropped"].map(|name| (name, Right));
    let mut table = Table::new([("receiver", Left), ("type", Left)].into_iter().chain(figures));
    for ReceiverReport { name, kind, deliveries: it, .. } in receivers {
        let counts = [it.delivered, it.pending, it.dropped].map(thousands);
        table.row([name.clone(), kind.clone()].into_iter().chain(counts));
    }
    writeln!(out)?;
    table.write(out)?;
    for (name, trouble) in
        receivers.iter().filter_map(|it| Some((&it.name, trouble(&it.deliveries)?)))
    {
        writeln!(out, "{name} {}", harmless(&trouble))?;
    }
    Ok(())
}

/// Those that are firing come first.
fn write_alerts(alerts: &[AlertReport], out: &mut impl Write) -> anyhow::Result<()> {
    let instances =
        alerts.iter().flat_map(|alert| alert.instances.iter().map(|it| (&alert.name, it)));
    let mut instances = Vec::from_iter(instances);
    instances.sort_by_key(|(_, it)| Reverse(it.state == AlertState::Firing));
    let mut table = Table::new([("alert", Left), ("state", Left), ("for", Right), ("row", Left)]);
    for (name, InstanceReport { labels, values, state, since, .. }) in
        instances.iter().take(MAX_SHOWN)
    {
        let labels =
            labels.iter().map(|(name, it)| format!("{name}={}", it.as_deref().unwrap_or("null")));
        let row =
            Vec::from_iter(labels.chain(values.iter().map(|(name, it)| format!("{name}={it}"))));
        let age =
            since.parse().map_or(0.0, |since| Timestamp::now().duration_since(since).as_secs_f64());
        let state = if *state == AlertState::Firing { "FIRING" } else { state.name() };
        table.row([name, state, &span(age), &row.join(" ")]);
    }
    match instances.len() {
        0 => writeln!(out, "alerts: {}, and none is pending or firing", alerts.len())?,
        _ => table.write(out)?,
    }
    if let more @ 1.. = instances.len().saturating_sub(MAX_SHOWN) {
        writeln!(out, "and {more} more; --json has them all")?;
    }
    let troubles = alerts
        .iter()
        .flat_map(|it| it.error.iter().chain(&it.warnings).map(|text| (&it.name, text)));
    for (name, trouble) in troubles.take(MAX_SHOWN) {
        writeln!(out, "{name}: {}", harmless(trouble))?;
    }
    Ok(())
}

/// To follow the name of a webhook or a receiver.
pub(super) fn trouble(report: &WebhookReport) -> Option<String> {
    let given_up =
        || Some(format!("has refused some, which were given up: {}", report.given_up.as_ref()?));
    report.error.as_ref().map(|error| format!("is failing: {error}")).or_else(given_up)
}
