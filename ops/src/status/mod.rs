//! `cougar status`.

mod alerts;

use std::cmp::Reverse;
use std::io::{self, Write};

use bytesize::ByteSize;
use cougar_api::{Client, ClientError, LatencyReport, Role, StatusReply};
use cougar_engine::{
    ClusterReport, JobReport, PartitionState, RuleReport, RuleState, SourceReport, Status,
    StreamReport, TableReport, ViewReport, parse_topic_source,
};
use jiff::{SignedDuration, Timestamp};

use crate::connect::ClientArgs;
use crate::terminal::Align::{Left, Right};
use crate::terminal::{Table, harmless, thousands};

const MAX_SOURCES_SHOWN: usize = 20;
const MAX_VIEWS_SHOWN: usize = 20;
const MAX_RULES_SHOWN: usize = 20;

const EXAMPLES: &str = "\
Examples:
  cougar status
  cougar status --json | jq .checkpoint.age_seconds";

/// Show the ledger, sources and their lag, alerts, checkpoint age and memory
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the node's status as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    node: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.node.client(Role::Read)?;
    let status = client.status()?;
    let out = &mut io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&status)?)?);
    }
    for (label, text) in summary(&status, client.url()) {
        writeln!(out, "{label:<12}{}", harmless(&text))?;
    }
    writeln!(out)?;
    status.cluster.iter().try_for_each(|cluster| write_cluster(cluster, out))?;
    if status.streams.is_empty() {
        return Ok(writeln!(out, "No streams yet. `cougar infer FILE` proposes one for a log.")?);
    }
    let is_rule = |stream: &StreamReport| status.rules.iter().any(|rule| rule.name == stream.name);
    let streams: Vec<_> =
        status.streams.iter().filter(|stream| !is_rule(stream)).cloned().collect();
    ledger(&streams).write(out)?;
    write_views(&status.views, out)?;
    streams.iter().try_for_each(|stream| write_doubts(stream, out))?;
    write_rules(&status.rules, out)?;
    alerts::write(&status.alerts, &status.receivers, out)?;
    // A node of the first release has no such route.
    write_tables(&client.tables().unwrap_or_default(), out)?;
    write_sources(fetch_sources(&client, &streams)?, out)
}

fn summary(reply: &StatusReply, url: &str) -> Vec<(&'static str, String)> {
    let Status {
        version,
        uptime_seconds,
        refusing,
        log,
        checkpoint,
        store,
        memory,
        shard_events,
        jobs,
        ..
    } = &reply.node;
    let uses = memory.uses();
    let used = ByteSize(uses.iter().map(|(_, bytes)| bytes).sum());
    let uses = uses.map(|(name, bytes)| format!("{name} {}", ByteSize(bytes))).join(", ");
    let (uptime, shards) = (span(*uptime_seconds), shard_events.len());
    let (logged, log_limit) = (ByteSize(log.bytes), ByteSize(log.limit_bytes));
    let replay = ByteSize(log.bytes_since_checkpoint);
    let (age, made, failed) = (span(checkpoint.age_seconds), checkpoint.made, checkpoint.failed);
    let (stored, segments) = (ByteSize(store.bytes), store.segments);
    let mut lines = vec![
        ("node", format!("{url}, version {version}, up {uptime}, shards: {shards}")),
        ("memory", format!("{used} of {} ({uses})", ByteSize(memory.limit_bytes))),
        ("log", format!("{logged} of {log_limit}, {replay} since the checkpoint")),
        ("checkpoint", format!("{age} behind; {made} made, {failed} failed")),
        ("store", format!("{}, {stored}, segments: {segments}", store.location)),
        ("ingest", latency(&reply.ingest_latency)),
        ("queries", latency(&reply.query_latency)),
    ];
    if let Some(ClusterReport { name, nodes, partitions, problems, warnings, .. }) = &reply.cluster
    {
        let served = partitions.iter().filter(|it| it.state == PartitionState::Serving).count();
        let (nodes, all) = (nodes.len(), partitions.len());
        lines.push((
            "cluster",
            format!("{name}, nodes: {nodes}, {served} of {all} partitions served"),
        ));
        lines.extend(problems.iter().map(|problem| ("PROBLEM", problem.clone())));
        lines.extend(warnings.iter().map(|warning| ("WARNING", warning.clone())));
    }
    lines.extend(reply.streams.iter().filter_map(|stream| {
        let problem = stream.topic.as_ref()?.problem.as_ref()?;
        Some(("TOPIC", format!("stream {}: {problem}", stream.name)))
    }));
    lines.extend(jobs.iter().map(|JobReport { kind, subject, progress, seconds }| {
        let done =
            progress.map(|share| format!(", {:.0}% done", share * 100.0)).unwrap_or_default();
        ("job", format!("{kind} of {subject}, for {}{done}", span(*seconds)))
    }));
    lines.extend(store.error.clone().map(|cause| ("STORE ERROR", cause)));
    lines.extend(refusing.clone().map(|cause| ("REFUSING", cause)));
    lines
}

fn latency(report: &LatencyReport) -> String {
    let (median, tail) = (report.p50_seconds * 1e3, report.p99_seconds * 1e3);
    match report.count {
        0 => "none yet".into(),
        count => format!("{} served, median {median:.1} ms, p99 {tail:.1} ms", thousands(count)),
    }
}

fn write_cluster(cluster: &ClusterReport, out: &mut impl Write) -> anyhow::Result<()> {
    let mut table = Table::new(["node", "state", "version", "partitions"].map(|name| (name, Left)));
    for node in &cluster.nodes {
        let partitions = Vec::from_iter(node.partitions.iter().map(u32::to_string)).join(" ");
        table.row([&*node.url, node.state.name(), &node.version, &partitions]);
    }
    table.write(out)?;
    writeln!(out)?;
    let names = [("partition", Right), ("owner", Left), ("state", Left)].into_iter();
    let figures = ["epoch", "position", "lag", "checkpoint"].map(|name| (name, Right));
    let mut table = Table::new(names.chain(figures).chain([("problem", Left)]));
    for it in &cluster.partitions {
        let names =
            [Some(it.partition.to_string()), it.owner.clone(), Some(it.state.name().into())];
        let figures = [it.epoch, it.position, it.lag].map(|figure| figure.map(thousands));
        let age = it.checkpoint_age_seconds.map(|age| format!("{} behind", span(age)));
        let cells = names.into_iter().chain(figures).chain([age, it.problem.clone()]);
        table.row(cells.map(|cell| cell.unwrap_or("-".into())));
    }
    table.write(out)?;
    Ok(writeln!(out)?)
}

fn ledger(streams: &[StreamReport]) -> Table {
    let figures = ["accepted", "rejected", "skipped", "sources", "lag"].map(|name| (name, Right));
    let mut table = Table::new([("stream", Left)].into_iter().chain(figures));
    for it in streams {
        let counts = [it.accepted, it.rejected, it.skipped, it.sources].map(thousands);
        let lag = match (&it.topic, ByteSize(it.lag_bytes())) {
            (None, bytes) => bytes.to_string(),
            (Some(topic), ByteSize(0)) => messages(topic.lag),
            (Some(topic), bytes) => format!("{bytes} and {}", messages(topic.lag)),
        };
        table.row([it.name.clone()].into_iter().chain(counts).chain([lag]));
    }
    table
}

/// What may be wrong with a stream although its lines are accepted.
fn write_doubts(stream: &StreamReport, out: &mut impl Write) -> io::Result<()> {
    let nulled = stream.nulled.iter().map(|(column, count)| {
        format!("values of {column} that did not fit and became NULL: {}", thousands(*count))
    });
    let mut doubts = nulled.chain(stream.hints.iter().cloned());
    doubts.try_for_each(|doubt| writeln!(out, "{}: {}", stream.name, harmless(&doubt)))
}

fn messages(count: u64) -> String {
    format!("{} message{}", thousands(count), if count == 1 { "" } else { "s" })
}

/// Those in trouble come first, each with its trouble under the table.
fn write_rules(rules: &[RuleReport], out: &mut impl Write) -> anyhow::Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let trouble = |rule: &RuleReport| {
        let webhook = || Some(format!("its webhook {}", alerts::trouble(rule.webhook.as_ref()?)?));
        let unfilled =
            || Some(format!("its state is whole only from {}", rule.whole_from.as_ref()?));
        rule.error.clone().or_else(webhook).or_else(unfilled)
    };
    let mut shown = Vec::from_iter(rules);
    shown.sort_by_key(|rule| trouble(rule).is_none());
    shown.truncate(MAX_RULES_SHOWN);
    let figures =
        ["events", "late", "rows", "undelivered", "memory", "backlog"].map(|name| (name, Right));
    let mut table = Table::new([("rule", Left), ("state", Left)].into_iter().chain(figures));
    for it in &shown {
        let state = if it.state == RuleState::Stopped { "STOPPED" } else { "running" };
        let pending = it.webhook.as_ref().map_or("-".into(), |webhook| thousands(webhook.pending));
        let counts = [it.events, it.late, it.emitted].map(thousands).into_iter().chain([pending]);
        let sizes = [it.memory_bytes, it.backlog_bytes].map(|bytes| ByteSize(bytes).to_string());
        table.row([it.name.clone(), state.into()].into_iter().chain(counts).chain(sizes));
    }
    writeln!(out)?;
    table.write(out)?;
    if rules.len() > shown.len() {
        writeln!(out, "and {} more", rules.len() - shown.len())?;
    }
    for (name, cause) in shown.iter().filter_map(|rule| Some((&rule.name, trouble(rule)?))) {
        writeln!(out, "{name}: {}", harmless(&cause))?;
    }
    Ok(())
}

fn write_views(views: &[ViewReport], out: &mut impl Write) -> anyhow::Result<()> {
    if views.is_empty() {
        return Ok(());
    }
    let mut views = Vec::from_iter(views);
    views.sort_by_key(|it| std::cmp::Reverse(it.stored_bytes + it.memory_bytes));
    let mut table =
        Table::new([("view", Left), ("stored", Right), ("rows", Right), ("memory", Right)]);
    for it in views.iter().take(MAX_VIEWS_SHOWN) {
        let [stored, memory] =
            [it.stored_bytes, it.memory_bytes].map(|bytes| ByteSize(bytes).to_string());
        table.row([it.name.clone(), stored, thousands(it.stored_rows), memory]);
    }
    writeln!(out)?;
    table.write(out)?;
    if let smaller @ 1.. = views.len().saturating_sub(MAX_VIEWS_SHOWN) {
        writeln!(out, "and {smaller} smaller; --json has them all")?;
    }
    Ok(())
}

fn write_tables(tables: &[TableReport], out: &mut impl Write) -> anyhow::Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let mut table =
        Table::new([("table", Left), ("rows", Right), ("memory", Right), ("read by", Left)]);
    for it in tables {
        let memory = ByteSize(it.memory_bytes).to_string();
        table.row([it.name.clone(), thousands(it.rows), memory, it.readers.join(", ")]);
    }
    writeln!(out)?;
    Ok(table.write(out)?)
}

fn fetch_sources<'a>(
    client: &Client,
    streams: &'a [StreamReport],
) -> Result<Vec<(&'a str, SourceReport)>, ClientError> {
    let mut all = Vec::new();
    for stream in streams.iter().filter(|stream| stream.sources > 0) {
        match client.sources(&stream.name) {
            Ok(sources) => all.extend(sources.into_iter().map(|source| (&*stream.name, source))),
            // A `read` token sees only the totals, and a stream may have been dropped just now.
            Err(ClientError::Refused { status: 403 | 404, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(all)
}

fn write_sources(
    mut sources: Vec<(&str, SourceReport)>,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    if sources.is_empty() {
        return Ok(());
    }
    let updated = |source: &SourceReport| source.updated.parse::<Timestamp>().ok();
    sources.sort_by_cached_key(|(_, source)| Reverse((source.lag.unwrap_or(0), updated(source))));
    let heading = [("stream", Left), ("source", Left), ("offset", Right), ("lag", Right)];
    let mut table = Table::new(heading.into_iter().chain([("last sent", Right), ("file", Left)]));
    for (stream, source) in sources.iter().take(MAX_SOURCES_SHOWN) {
        let lag = source.lag.map_or("-".into(), |lag| match parse_topic_source(&source.id) {
            Some(_) => messages(lag),
            None => ByteSize(lag).to_string(),
        });
        let silence = updated(source).map(|time| Timestamp::now().duration_since(time));
        let sent = silence.map_or("-".into(), |it| format!("{} ago", span(it.as_secs_f64())));
        table.row([
            stream,
            &*source.id,
            &thousands(source.offset),
            &lag,
            &sent,
            &file(source).unwrap_or("-".into()),
        ]);
    }
    writeln!(out)?;
    table.write(out)?;
    if sources.len() > MAX_SOURCES_SHOWN {
        writeln!(out, "and {} more, with no more lag", sources.len() - MAX_SOURCES_SHOWN)?;
    }
    Ok(())
}

/// Where `cougar tail` last read the source, whose id is only a hash.
fn file(source: &SourceReport) -> Option<String> {
    let note: serde_json::Value = serde_json::from_str(source.note.as_ref()?).ok()?;
    Some(note["path"].as_str()?.into())
}

/// Such as `2h 5m`: seconds matter only in a short span.
fn span(seconds: f64) -> String {
    let seconds = seconds.max(0.0) as i64;
    match seconds {
        ..3600 => format!("{:#}", SignedDuration::from_secs(seconds)),
        3600..172_800 => format!("{:#}", SignedDuration::from_mins(seconds / 60)),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
