//! Cuts a user's file into bodies, each of which can be read alone.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cougar_ingest::format::Decoder;
use cougar_ingest::infer::infer;
use cougar_tail::decompressed;

use crate::bodies::{Bodies, Totals};
use crate::definitions::Definitions;
use crate::{Harness, short};

/// The file is held in memory, so that reading it is no part of the run.
const MAX_FILE_BYTES: usize = 1 << 30;
const MAX_BODY_BYTES: usize = 32 << 20;
const SAMPLE_BYTES: usize = 1 << 20;
const HEAD_BYTES: usize = 64 << 10;

pub(crate) fn read(
    harness: &Harness,
    path: &Path,
    sql: Option<&str>,
    batch: u32,
) -> Result<(Definitions, Bodies)> {
    let text = unpack(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = whole_lines(&text, MAX_FILE_BYTES);
    let now_micros = jiff::Timestamp::now().as_microsecond();
    let definitions = match sql {
        Some(sql) => Definitions::parse(sql)?,
        None => Definitions::parse(
            &infer("events", whole_lines(text, SAMPLE_BYTES), now_micros, None)
                .map_err(|cause| anyhow!("cannot tell what {} holds: {cause}", path.display()))?,
        )?,
    };
    let decoder = Decoder::new(definitions.stream()).map_err(|cause| anyhow!(cause))?;

    let head = &text[..text.len().min(HEAD_BYTES)];
    let before_first_end = decoder.first_record_end(head).unwrap_or(0).saturating_sub(1);
    let (header, mut rest) = text.split_at(decoder.whole_records(head, &head[..before_first_end]));
    let (mut bodies, mut accepted, mut first_reject) = (Bodies::default(), 0, None);
    while !rest.is_empty() {
        harness.proceed()?;
        harness.say(&format!("reading the file: {} lines", short(bodies.lines() as f64)));
        let records = rest.split_off(..body_end(&decoder, head, rest, batch)).unwrap_or_default();
        let body = [header, records].concat();
        let decoded =
            decoder.decode(&body, now_micros, None, &mut drop).map_err(|it| anyhow!("{it}"))?;
        accepted += decoded.accepted;
        first_reject = first_reject.or(decoded.rejects.into_iter().next());
        bodies.push(
            body,
            Totals { accepted: decoded.accepted, rejected: decoded.rejected, bytes_field: 0 },
        );
    }
    if let (0, Some(reject)) = (accepted, first_reject) {
        bail!("the stream rejects every line of {}; the first: {}", path.display(), reject.reason);
    }
    ensure!(accepted > 0, "{} holds no events", path.display());
    Ok((definitions, bodies))
}

/// One byte more than may be used, so that a cut shows.
fn unpack(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    decompressed(File::open(path)?)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text)?;
    Ok(text)
}

/// All of `text`, or the lines that end within `max_bytes`.
fn whole_lines(text: &[u8], max_bytes: usize) -> &[u8] {
    if text.len() <= max_bytes {
        return text;
    }
    &text[..memchr::memrchr(b'\n', &text[..max_bytes]).map_or(max_bytes, |at| at + 1)]
}

/// The end of a record near the end of line `batch`. A record may run over several lines.
fn body_end(decoder: &Decoder, head: &[u8], text: &[u8], batch: u32) -> usize {
    let (text, mut lines) = (whole_lines(text, MAX_BODY_BYTES), batch as usize);
    while let Some(at) = memchr::memchr_iter(b'\n', text).nth(lines - 1) {
        match decoder.whole_records(head, &text[..=at]) {
            0 => lines *= 2,
            end => return end,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_body_has_the_header_and_whole_records() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "note,n\n\"two\nlines\",1\nplain,many\nlast,3").unwrap();
        let sql = "CREATE STREAM notes (note TEXT, n BIGINT) WITH (format = 'csv');
                   CREATE VIEW total AS SELECT count(*) AS n FROM notes";
        let (_, bodies) = read(&Harness::without_nodes(), file.path(), Some(sql), 1).unwrap();
        let show = |request| {
            let mut scratch = Vec::new();
            let (text, totals) = bodies.get(request, &mut scratch).unwrap();
            (String::from_utf8(text.to_vec()).unwrap(), totals.accepted)
        };
        let expected =
            [("note,n\n\"two\nlines\",1\n", 1), ("note,n\nplain,many\n", 0), ("note,n\nlast,3", 1)];
        let expected = expected.map(|(text, accepted)| (text.to_owned(), accepted));
        assert_eq!((0..bodies.requests()).map(show).collect::<Vec<_>>(), expected);
    }
}
