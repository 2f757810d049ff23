//! `cougar infer`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use cougar_ingest::format::Encoding;
use cougar_ingest::infer::{infer, sql_name};
use cougar_tail::{decompressed, original};

use crate::terminal;

/// As much as one request can hold.
const SAMPLE_BYTES: usize = 64 << 20;

const EXAMPLES: &str = "\
Examples:
  cougar infer /var/log/nginx/access.log > site.sql
  cougar infer orders.csv.gz --stream orders | cougar sql -f -";

/// Print a stream and useful views that fit a sample file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The sample, which may be compressed, or - for standard input
    file: PathBuf,

    /// What to call the stream [default: after the file]
    #[arg(long, value_name = "NAME", value_parser = plain_name)]
    stream: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = args.file.display();
    let mut sample = read(&args.file).with_context(|| format!("cannot read {file}"))?;
    if sample.len() > SAMPLE_BYTES {
        terminal::note("note", &format!("only the first 64 MiB of {file} were looked at"));
        drop_unfinished_line(&mut sample);
    }
    let stream = args.stream.unwrap_or_else(|| stream_name(&args.file));
    let sql = statements(&stream, &sample)
        .with_context(|| format!("cannot define a stream for {file}"))?;
    Ok(writeln!(io::stdout(), "{}", sql.trim_end())?)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let input = match path.as_os_str() == "-" {
        true => decompressed(io::stdin())?,
        false => decompressed(File::open(path)?)?,
    };
    let mut sample = Vec::new();
    input.take(SAMPLE_BYTES as u64 + 1).read_to_end(&mut sample)?;
    Ok(sample)
}

pub fn statements(stream: &str, sample: &[u8]) -> anyhow::Result<String> {
    let now_micros = jiff::Timestamp::now().as_microsecond();
    let zone = jiff::tz::TimeZone::system();
    infer(stream, sample, now_micros, zone.iana_name()).map_err(|cause| anyhow!(cause))
}

/// A name that the inferred SQL can hold as it is.
pub fn plain_name(text: &str) -> Result<String, String> {
    match sql_name(text) {
        name if name == text => Ok(name),
        name => Err(format!("write a lower-case name that is not an SQL word, such as {name}")),
    }
}

/// Drops a partial last line, where half a value could be inferred as another type. A sample of one
/// line is left as it is.
pub fn drop_unfinished_line(sample: &mut Vec<u8>) {
    if let Some(newline) = sample.iter().rposition(|byte| *byte == b'\n') {
        sample.truncate(newline + 1 + usize::from(Encoding::of(sample) == Encoding::Utf16Le));
    }
}

/// The same for a log under all its rotated names, and for a glob of them.
pub fn stream_name(path: &Path) -> String {
    let path = original(path).unwrap_or_else(|| path.to_owned());
    let word = |part: &OsStr| {
        let stem = part.to_str()?.split(['.', '*', '?', '[']).next()?;
        stem.starts_with(|first: char| first.is_ascii_alphabetic()).then(|| sql_name(stem))
    };
    path.iter().rev().take(2).find_map(word).unwrap_or_else(|| "events".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_named_after_its_log_or_else_its_folder() {
        let cases = [
            ("/var/log/nginx/access.log.2.gz", "access"),
            ("access.log*", "access"),
            ("/var/log/nginx/*.log", "nginx"),
            ("Web Shop (EU).csv", "web_shop_eu"),
            ("syslog-20260301", "syslog"),
            ("2026.csv", "events"),
            ("-", "events"),
        ];
        for (path, name) in cases {
            assert_eq!(stream_name(Path::new(path)), name);
        }
    }
}
