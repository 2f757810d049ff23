//! A file gives the same events wherever the tailer cuts it, and no damage to it causes a panic.

use super::*;

/// Each stream, its file, and the end of the file's first record.
const FILES: [(&str, &str, &str); 15] = [
    (
        "(a BIGINT, r TEXT FROM LINE) WITH (format = 'logfmt', record_start = '^[aé]=', ansi = 'strip')",
        "a=1\n at\n\n b\n\x1b[1ma=2\né=3\n at\r\na=4\n at\n",
        "a=1\n",
    ),
    (
        "(r TEXT FROM LINE) WITH (unwrap = 'cri', record_start = '^a', unmatched = 'keep')",
        "t stdout F a1\nt stdout P a\nt stderr F b\nt stdout F 2\nt stderr P c\nt stdout F a3\nt stderr F d\nt stdout F a4\n",
        "a1\n",
    ),
    (
        "(a BIGINT) WITH (records = '/x/r')",
        "{\"n\":[1],\"x\":{\"r\": [{\"a\":1}, 5 ,\n{\"a\":2}],\"s\":\"}\"}}\n{}\n{\"x\":{\"r\":[{\"a\":3}]}}",
        "\"a\":1}",
    ),
    (
        "(a TEXT, b BIGINT) WITH (format = 'w3c')",
        "#Fields: a b\n\"é x\" 1\ny 2\n#Fields: b a\n3 z\n",
        "1\n",
    ),
    ("(a BIGINT, b TEXT) WITH (format = 'csv')", "a,b\r1,\"x\"\r2,y\r", "\"\r"),
    ("(a BIGINT)", "\n# note\n{\"a\":1}\n{\"a\":\n{\"a\":2,\"b\":[\"é\"]}\r\n", "1}\n"),
    ("(a BIGINT)", "[\n {\"a\": 1,\n  \"b\": \"}\\\"\"},\n {\"a\": x},{\"a\":3}\n]\n", "\\\"\"}"),
    ("(a BIGINT)", "{\n \"a\": 1\n}\n{\n \"a\": 2\n}\n", "1\n}"),
    (
        "(a TEXT, b DOUBLE) WITH (format = 'csv')",
        "Title\n\na;b\n\n\"x\n\"\"y\";1,5\n\"open;2\nz;3\n\"é\";1,250\n",
        "1,5\n",
    ),
    ("(a TEXT, b BIGINT) WITH (format = 'tsv', header = false)", "x\t1\n\"y\nz\"\t2\n", "1\n"),
    (
        "(a BIGINT) WITH (format = 'logfmt', unwrap = 'cri')",
        "t stdout P a=1\nt stderr P a=\nt stdout F 0 b=\"\\u00e9\"\nt stderr F 2\nt stdout F a=3\n",
        "a=1\n",
    ),
    (
        "(a BIGINT) WITH (unwrap = 'docker')",
        "{\"log\":\"{\\\"a\\\"\"}\n{\"log\":\":1}\\n\"}\n{\"log\":\"{}\\n\"}\n",
        "\\\"\"}\n",
    ),
    (
        "WITH (format = 'access')",
        "é - - [05/Mar/2024:10:00:00 +0000] \"GET /é?é HTTP/1.1\" 200 5 \"\\\"é\" \"é\"\n",
        "\"é\"\n",
    ),
    (
        "WITH (format = 'access', log_format = '$msec é $request $upstream_response_time')",
        "1709632800.5 é GET /é HTTP/1.1 0.1, 0.2 : -\n",
        "-\n",
    ),
    (
        "WITH (format = 'syslog')",
        "<1>Mar  5 10:00:00 é é[1]: é\n<2>1 2024-03-05T10:00:00Z é é - - [é a=\"é\"] é\n",
        ": é\n",
    ),
];

/// Reads `file` as it grows by a few bytes at a time.
fn tail(decoder: &Decoder, file: &[u8], random: &mut fastrand::Rng) -> (Vec<String>, u64) {
    let (mut all, mut rejected, mut decoder_state) = (Vec::new(), 0, None);
    let (mut sent, mut written) = (0, 0);
    while written < file.len() {
        written = file.len().min(written + random.usize(1..12));
        let head = &file[..written];
        let whole = match decoder.first_record_end(head) {
            _ if written == file.len() && decoder.may_be_whole(head, &head[sent..]) => {
                written - sent
            }
            found => found.map_or(0, |_| decoder.whole_records(head, &head[sent..])),
        };
        if whole > 0 {
            let (batches, counts) =
                batches(decoder, &file[sent..sent + whole], decoder_state.as_deref());
            all.extend(rows(&batches));
            (sent, rejected, decoder_state) =
                (sent + whole, rejected + counts.rejected, counts.decoder_state);
        }
    }
    assert!(
        file[sent..].iter().all(|byte| b"\0\n ]".contains(byte)),
        "{:?} is left",
        &file[sent..]
    );
    (all, rejected)
}

#[test]
fn cutting_changes_nothing() {
    let random = &mut fastrand::Rng::with_seed(1);
    for (definition, text, _) in FILES {
        let decoder = decoder(definition);
        let (batches, counts) = batches(&decoder, text.as_bytes(), None);
        assert!(counts.accepted > 0, "{text}");
        for file in [text.into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
            for _ in 0..8 {
                assert_eq!(
                    tail(&decoder, &file, random),
                    (rows(&batches), counts.rejected),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn a_body_reads_the_same_in_any_pieces() {
    let random = &mut fastrand::Rng::with_seed(3);
    let objects =
        ("(a BIGINT)", "{\"a\":1}\n{\"a\":\"é\"}\n{\n\"a\":2}\n[{\"a\":3}\n{\"a\":4}]\n", "");
    for (definition, text, _) in FILES.into_iter().chain([objects; 4]) {
        let decoder = decoder(definition);
        for _ in 0..200 {
            let body = mutate(&text.repeat(3), b"\"\\\n\r\0 ,[]{}#\xc3\xef", random);
            let read = |pieces: &[&[u8]]| {
                let mut batches = Vec::new();
                let counts = decoder
                    .decode_body(Body::of_lines(pieces), NOW, None, &mut |it| batches.push(it));
                (rows(&batches), counts)
            };
            let pieces = Vec::from_iter(body.chunks(random.usize(1..60)));
            assert_eq!(read(&pieces), read(&[&body]), "{}", body.escape_ascii());
        }
    }
}

#[test]
fn a_files_first_record_stays_the_same_as_it_grows() {
    for (definition, text, first_ends_with) in FILES {
        let decoder = decoder(definition);
        let end = text.find(first_ends_with).unwrap() + first_ends_with.len();
        for length in 0..=text.len() {
            let found = decoder.first_record_end(&text.as_bytes()[..length]);
            assert_eq!(found, (length >= end).then_some(end), "{length} bytes of {text}");
        }
    }
}

#[test]
fn damaged_files_are_read_without_a_panic() {
    let random = &mut fastrand::Rng::with_seed(2);
    for (definition, text, _) in FILES {
        let decoder = decoder(definition);
        for _ in 0..400 {
            let file = mutate(text, b"\"\\\n\r\t\0 ,;:=[]{}<>#-1P\xc3\xef", random);
            let file = &file[..file.len() - random.usize(..file.len()) * random.usize(..2)];
            assert!(decoder.whole_records(file, file) <= file.len());
            assert!(decoder.first_record_end(file).is_none_or(|end| end <= file.len()));
            let mut rows = 0;
            let counts = decoder.decode(file, NOW, None, &mut |batch| rows += batch.rows() as u64);
            assert_eq!(counts.map_or(0, |counts| counts.accepted), rows);
            drop(crate::infer::infer(
                "s",
                &file[..file.len() * usize::from(random.u8(..100) == 0)],
                NOW,
                Some("Asia/Tokyo"),
            ));
        }
    }
}
