//! `cougar query`.

mod reply;
pub mod select;
mod show;

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Context;
use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use cougar_api::{Client, Role};

use self::reply::Reply;
use crate::connect::ClientArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  cougar query traffic --from -7d --step 1d --tz Europe/Paris
  cougar query traffic --by path --where 'status >= 500' --order -hits --limit 10
  cougar query traffic --from -90d --step 1d --window 28d --select visitors --format csv";

/// Ask a view
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    view: String,

    /// The first bucket: RFC 3339, a date, an epoch, now, or such as -7d [default: all the data]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,

    /// Leave out the buckets from this time on
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<String>,

    /// The time that a row covers, such as 5m, 1h, 1d, 1w or 1mo [default: one total]
    #[arg(long, value_name = "SPAN")]
    step: Option<String>,

    /// The zone that steps and dates follow [default: UTC]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,

    /// Keys to group by, or expressions over keys with an alias
    #[arg(long, value_name = "KEYS")]
    by: Option<String>,

    /// A condition on keys
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    r#where: Option<String>,

    /// The measures to show [default: all]
    #[arg(long, value_name = "MEASURES")]
    select: Option<String>,

    /// A condition on measures
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    having: Option<String>,

    /// Columns to sort each step by; a leading - puts the largest first
    #[arg(long, value_name = "COLUMNS", allow_hyphen_values = true)]
    order: Option<String>,

    /// The most rows for each step
    #[arg(long, value_name = "ROWS")]
    limit: Option<String>,

    /// Let each step merge this much time, ending with the step
    #[arg(long, value_name = "SPAN")]
    window: Option<String>,

    /// Show the steps without events too
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    fill: Option<bool>,

    /// Count only what is checkpointed
    #[arg(long, value_parser = ["latest", "committed"])]
    read: Option<String>,

    /// [default: table on a terminal, else tsv]
    #[arg(long)]
    format: Option<Format>,

    /// Keep running, and print the answer again whenever it changes
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    node: ClientArgs,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    Table,
    Tsv,
    Csv,
    Json,
    Prometheus,
}

impl Args {
    fn parameters(&self, format: Format) -> Vec<(&str, &str)> {
        let flags = [
            ("from", &self.from),
            ("to", &self.to),
            ("step", &self.step),
            ("tz", &self.tz),
            ("by", &self.by),
            ("where", &self.r#where),
            ("select", &self.select),
            ("having", &self.having),
            ("order", &self.order),
            ("limit", &self.limit),
            ("window", &self.window),
            ("read", &self.read),
        ];
        let format = match format {
            Format::Csv => "csv",
            Format::Prometheus => "prometheus",
            _ => "json",
        };
        let given = flags.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let fill = (self.fill == Some(true)).then_some(("fill", "true"));
        given.chain(fill).chain([("format", format)]).collect()
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.node.client(Role::Read)?;
    let is_terminal = io::stdout().is_terminal();
    let format = args.format.unwrap_or(if is_terminal { Format::Table } else { Format::Tsv });
    let parameters = args.parameters(format);
    if args.live {
        for json in client.live(&args.view, &parameters)? {
            if format == Format::Table && is_terminal {
                write!(io::stdout(), "\x1b[H\x1b[2J")?;
            }
            let json = json?;
            print(&json, format, &client, &args.view)?;
            warn(&warnings_in(&json)?);
        }
        let ended = "the node has shut down".into();
        return Err(cougar_api::ClientError::Unreachable(ended).into());
    }
    let (mut bytes, mut warnings) = client.query_bytes(&args.view, &parameters)?;
    if is_terminal || matches!(format, Format::Table | Format::Tsv) {
        let text = io::read_to_string(bytes).context("the reply broke off")?;
        print(&text, format, &client, &args.view)?;
        if !matches!(format, Format::Csv | Format::Prometheus) {
            warnings = warnings_in(&text)?;
        }
    } else {
        io::copy(&mut bytes, &mut io::stdout().lock()).context("cannot pass the reply on")?;
    }
    warn(&warnings);
    Ok(())
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| terminal::note("warning", warning));
}

fn warnings_in(json: &str) -> anyhow::Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Warned {
        warnings: Vec<String>,
    }
    Ok(serde_json::from_str::<Warned>(json).context("the reply is not a query's answer")?.warnings)
}

fn print(text: &str, format: Format, client: &Client, view: &str) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if !matches!(format, Format::Table | Format::Tsv) {
        let is_terminal = io::stdout().is_terminal();
        for line in text.lines() {
            writeln!(out, "{}", if is_terminal { terminal::harmless(line) } else { line.into() })?;
        }
        return Ok(out.flush()?);
    }
    let reply: Reply = serde_json::from_str(text).context("the reply is not a query's answer")?;
    if format == Format::Table {
        let measures = client.view(view)?.measures.into_iter().map(|it| it.name).collect();
        show::table(&reply, &measures, &mut out)?;
    } else {
        show::tab_separated(&reply, &mut out)?;
    }
    Ok(out.flush()?)
}
