//! The real clients. The programs in `tests/clients` make their own assertions about the data below.

use std::fs;
use std::process::Command;

use super::{psql, start};
use crate::support::{Node, finish, repository};

const SCHEMA: &str = "
    CREATE STREAM visits (ts TIMESTAMP, site TEXT, user TEXT, ms DOUBLE) WITH (format = 'csv', time = 'ts');
    CREATE VIEW traffic WITH (bucket = '1h') AS
    SELECT site, count(*) AS hits, approx_count_distinct(user) AS visitors, avg(ms) AS ms FROM visits GROUP BY site;
    CREATE TABLE sites (site TEXT PRIMARY KEY, is_paid BOOLEAN);
    INSERT INTO sites VALUES ('a', true), ('é', false)";
const VISITS: &str = "ts,site,user,ms
2026-03-01T10:00:00Z,a,ann,1
2026-03-01T10:30:00Z,a,bo,2
2026-03-02T11:00:00Z,a,ann,6
2026-03-02T12:00:00Z,é,cy,
";

fn loaded() -> (Node, String) {
    let (node, address) = start(&[]);
    node.client.sql(SCHEMA).unwrap();
    assert_eq!(node.ingest("visits", VISITS).accepted, 4);
    (node, address)
}

fn assert_client_passes(language: &str) {
    let (_node, address) = loaded();
    // A first run fetches the client, which may take longer than `finish` waits.
    let run = Command::new(repository().join("ops/tests/clients/run"))
        .args([language, &address])
        .output();
    let run = run.unwrap();
    assert!(
        run.status.success(),
        "{}",
        String::from_utf8_lossy(&[run.stdout, run.stderr].concat())
    );
}

#[test]
#[ignore = "needs Python"]
fn psycopg_and_pandas_read_views() {
    assert_client_passes("python");
}

#[test]
#[ignore = "needs Java and Maven"]
fn pgjdbc_reads_views_and_their_metadata() {
    assert_client_passes("java");
}

#[test]
#[ignore = "needs Go"]
fn pgx_runs_grafanas_statements() {
    assert_client_passes("go");
}

#[test]
#[ignore = "needs psql"]
fn psql_lists_and_describes() {
    let (_node, address) = loaded();
    let run = |command: &str| finish(psql(&address).args(["-c", command]));
    for (command, printed) in [
        (
            r"\d",
            "public|sites|table|cougar\npublic|traffic|view|cougar\npublic|visits|table|cougar\n",
        ),
        (r"\dv public.tr*", "public|traffic|view|cougar\n"),
        (r"\d sites", "site|text||not null|\nis_paid|boolean|||\n"),
        (r"\d+ sites", "is_paid|boolean||||plain|||column\n"),
        (r"\d traffic", "time|timestamp with time zone||not null|\nsite|text|||\nhits|bigint|||\n"),
        (r"\d+ traffic", "hits|bigint||||plain|measure that adds up\n"),
        (r"\dt+", "public|sites|table|cougar|permanent|"),
        (r"\l", "cougar|cougar|UTF8|C|C|"),
        (r"\dn", "public|cougar\n"),
        ("SHOW VIEWS; SHOW timezone", "traffic|visits|1h|forever\nUTC\n"),
    ] {
        let found = run(command).ok();
        assert!(found.contains(printed), "{command} printed {found}");
    }
    let warned = run("SELECT MEASURE(visitors) FROM traffic WHERE time >= '2026-03-01 10:20'");
    assert_eq!(warned.stdout, "2\n");
    assert!(warned.stderr.contains("WARNING:  traffic"), "{warned:?}");
    assert!(warned.stderr.contains("NOTICE:  visitors is an estimate"), "{warned:?}");
    run("SELECT hit FROM traffic").failed_with(1, "did you mean \"hits\"?");
    run("DROP VIEW traffic").failed_with(1, "statements only read");
}

#[test]
#[ignore = "needs psql"]
fn psql_sends_its_token_only_over_tls() {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [certificate, key, tokens] = [
        ("certificate", made.cert.pem()),
        ("key", made.signing_key.serialize_pem()),
        ("tokens", "read secret".into()),
    ]
    .map(|(name, text)| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    });
    let (_node, address) =
        start(&["--tls-cert", &certificate, "--tls-key", &key, "--token-file", &tokens]);
    let run = |mode: &str, password: &str| {
        let settings =
            [("PGSSLMODE", mode), ("PGPASSWORD", password), ("PGSSLROOTCERT", &certificate)];
        finish(psql(&address).envs(settings).args(["-c", "SELECT 1"]))
    };
    assert_eq!(run("verify-full", "secret").ok(), "1\n");
    run("verify-full", "guess").failed_with(2, "the password must be a token");
    run("disable", "secret").failed_with(2, "only TLS");
}
