//! `cougar backfill`.

use std::fs::{self, File};
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Node, SCHEMA, finish, line};

/// The day of [`line`].
pub const BACKFILL: [&str; 7] =
    ["backfill", "--stream", "s", "--from", "2023-11-14", "--to", "2023-11-15"];

fn by_key(node: &Node) -> Value {
    node.rows("totals", &[("by", "k"), ("select", "n")])
}

#[test]
fn files_archives_and_standard_input_replace_a_day_and_nothing_else() {
    let (mut node, folder) = (Node::start(&[]), TempDir::new().unwrap());
    node.client.sql(SCHEMA).unwrap();
    let next_day = line("later", 1).replace("1700000000", "1700086400");
    node.ingest("s", &(line("wrong", 1) + &next_day));
    let [plain, packed, input] = ["a.log", "b.log.gz", "input"].map(|it| folder.path().join(it));
    fs::write(&plain, line("a", 1) + &next_day + "junk\n").unwrap();
    fs::write(&input, line("c", 1)).unwrap();
    let mut encoder = GzEncoder::new(File::create(&packed).unwrap(), Default::default());
    encoder.write_all(line("b", 1).repeat(2).as_bytes()).unwrap();
    encoder.finish().unwrap();
    let run = |node: &Node, more: &[&str]| {
        let mut command = node.command(&[&BACKFILL, more, &["-"]].concat());
        finish(command.args([&plain, &packed]).stdin(File::open(&input).unwrap()))
    };

    let before = by_key(&node);
    let planned = run(&node, &["--dry-run"]).ok();
    assert!(planned.contains("4 events, 1 outside the range, 1 rejected"), "{planned}");
    assert!(planned.contains("loss: view totals loses what it has counted"), "{planned}");
    run(&node, &["missing.log"]).failed_with(1, "nothing was replaced");
    run(&node, &["missing*"]).failed_with(1, "no file matches");
    let (parent, junk) = (folder.path().join("hosts"), folder.path().join("junk"));
    fs::create_dir_all(parent.join("web1")).unwrap();
    fs::write(parent.join("d.log"), line("d", 1)).unwrap();
    run(&node, &[parent.to_str().unwrap()]).failed_with(1, "web1 would be left out");
    fs::write(&junk, "junk!\n".repeat(9)).unwrap();
    run(&node, &[junk.to_str().unwrap()]).failed_with(1, "--allow-rejects");
    run(&node, &["--view", "total"]).failed_with(3, "did you mean \"totals\"");
    assert_eq!(by_key(&node), before);

    let row = |k, n| json!({"k": k, "n": n});
    let expected = json!([row("a", 1), row("b", 2), row("c", 1), row("later", 1)]);
    for _ in 0..2 {
        assert!(run(&node, &[]).ok().starts_with("replaced 2023-11-14T00:00:00Z to"));
        assert_eq!(by_key(&node), expected);
        node.restart(&[]);
        assert_eq!(by_key(&node), expected);
    }
    let stream = node.client.stream("s").unwrap();
    assert_eq!((stream.accepted, stream.rejected, stream.sources), (2, 0, 0));
}
