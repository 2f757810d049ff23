//! `cougar token`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use cougar_api::sign_token;
use cougar_engine::Tenant;
use jiff::Timestamp;

use crate::connect::read_bytes;
use crate::serve::interval;

const EXAMPLES: &str = "\
Examples:
  cougar token --jwt-key jwt.key --view traffic --where domain=shop.example
  cougar token --jwt-key jwt.key --view traffic --view sales --where shop=7 --where shop=8 --expires 1d";

/// Make a signed token that reads one tenant's rows
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The node's secret, or the PEM private key that goes with its public one
    #[arg(long, value_name = "FILE")]
    jwt_key: PathBuf,

    /// A view or lookup table that it may read. It may be repeated
    #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
    view: Vec<String>,

    /// Only the rows with this value in this key. Repeat it for more values, or more keys [default: all rows]
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = pair)]
    keys: Vec<(String, String)>,

    /// How long it lasts
    #[arg(long, value_name = "SPAN", default_value = "1h", value_parser = interval)]
    expires: Duration,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut tenant = Tenant { views: args.view, ..Tenant::default() };
    args.keys.into_iter().for_each(|(key, value)| tenant.keys.entry(key).or_default().push(value));
    let expires = Timestamp::now().as_second() + args.expires.as_secs_f64().ceil() as i64;
    let token = sign_token(&read_bytes(&args.jwt_key)?, &tenant, expires);
    let token = token.map_err(|cause| anyhow!("cannot use {}: {cause}", args.jwt_key.display()))?;
    Ok(writeln!(io::stdout(), "{token}")?)
}

fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && key.trim() == key => {
            Ok((key.into(), value.into()))
        }
        _ => Err("write KEY=VALUE with no spaces or quotes, such as domain=shop.example".into()),
    }
}
