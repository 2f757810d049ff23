//! `cougar subscribe`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use cougar_api::{Client, ClientError, Pushed, Role, Subscription};
use cougar_engine::{RowsFrom, RuleRow};

use crate::connect::ClientArgs;
use crate::terminal::{harmless, note};

const RETRY_AFTER: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "\
Examples:
  cougar subscribe silent
  cougar subscribe fraud --recent 10 | jq .account
  cougar subscribe fraud --ids --after 0 --limit 100";

/// Print a rule's rows as they come, as JSON lines, through any restart of the node
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    rule: String,

    /// Begin after the row with this id; 0 is the first row that the log has
    #[arg(long, value_name = "ID", conflicts_with = "recent")]
    after: Option<String>,

    /// Begin with up to this many of the latest rows
    #[arg(long, value_name = "ROWS")]
    recent: Option<u64>,

    /// Print each row as {"id": ..., "row": ...}
    #[arg(long)]
    ids: bool,

    /// Stop after this many rows
    #[arg(long, value_name = "ROWS")]
    limit: Option<u64>,

    #[command(flatten)]
    node: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.node.client(Role::Read)?;
    let from =
        args.after.clone().map_or(RowsFrom::Recent(args.recent.unwrap_or(0)), RowsFrom::After);
    let mut subscription = client.subscribe(&args.rule, &from)?;
    let mut printed = 0;
    while args.limit.is_none_or(|limit| printed < limit) {
        match subscription.next() {
            Some(Ok(Pushed::Row(row))) => {
                print(&row, args.ids)?;
                printed += 1;
            }
            Some(Ok(Pushed::Gap(cause))) => note("warning", &cause),
            Some(Err(error)) if !error.is_passing() => return Err(error.into()),
            _ => subscription = resume(&client, &args.rule, subscription.resume_from())?,
        }
    }
    Ok(())
}

fn print(RuleRow { id, json }: &RuleRow, with_id: bool) -> io::Result<()> {
    let line = if with_id {
        format!("{{\"id\":{},\"row\":{json}}}", serde_json::json!(id))
    } else {
        json.clone()
    };
    let mut out = io::stdout().lock();
    if out.is_terminal() { writeln!(out, "{}", harmless(&line)) } else { writeln!(out, "{line}") }
}

fn resume(client: &Client, rule: &str, from: &RowsFrom) -> Result<Subscription, ClientError> {
    note("warning", "the node has gone; waiting for it to come back");
    loop {
        std::thread::sleep(RETRY_AFTER);
        match client.subscribe(rule, from) {
            Err(error) if error.is_passing() => {}
            outcome => return outcome,
        }
    }
}
