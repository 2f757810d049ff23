//! Scripts of commands and what they print. `UPDATE_SCRIPTS=1` rewrites the answers.

use std::fs;
use std::path::Path;

use cougar_engine::{Delivery, Error, Service, SourceRange, SqlOptions};
use cougar_select::Selection;

use crate::rig::{self, Rig, lines};

#[test]
fn scripts_print_what_they_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/answers/scripts");
    let paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let (script, mut rig) = (fs::read_to_string(&path).unwrap(), Rig::new(|_| {}));
        let blocks = script.trim_end().split("\n\n").map(|block| {
            let command = block.split("\n----").next().unwrap();
            let printed = run(&mut rig, command)
                .unwrap_or_else(|error| vec![format!("{:?}: {error}", error.kind)]);
            let replayed = [vec![command.to_owned(), "----".into()], printed].concat().join("\n");
            assert!(
                replayed == block || updating(),
                "{}\n\n{block}\n\nbecame\n\n{replayed}",
                path.display()
            );
            replayed
        });
        let replayed = blocks.collect::<Vec<_>>().join("\n\n") + "\n";
        if updating() {
            fs::write(&path, replayed).unwrap();
        }
    }
}

fn updating() -> bool {
    std::env::var_os("UPDATE_SCRIPTS").is_some()
}

fn run(rig: &mut Rig, command: &str) -> Result<Vec<String>, Error> {
    let command: String =
        command.split_inclusive('\n').skip_while(|line| line.starts_with('#')).collect();
    let (first, body) = command.split_once('\n').unwrap_or((&command, ""));
    let (verb, rest) = first.split_once(' ').unwrap_or((first, ""));
    match verb {
        "clock" => rig.set_clock(rest),
        "restart" => rig.restart(),
        "checkpoint" => rig.node().checkpoint().and_then(|()| rig.node().upkeep())?,
        "forget" => rig.node().forget_source("s", rest)?,
        "send" => return send(rig, rest, body),
        "ask" => return ask(rig, rest),
        "SELECT" | "WITH" | "VALUES" | "EXPLAIN" | "SHOW" | "DESCRIBE" => {
            return rig::select(rig.node(), &command).map(|selection| selected(&selection));
        }
        "load" => {
            let report = rig.node().load_table(rest, body.as_bytes(), false)?;
            return Ok(vec![serde_json::to_string(&report).unwrap()]);
        }
        "tables" => {
            let tables = rig.node().tables()?.into_iter();
            return Ok(Vec::from_iter(tables.map(|table| {
                let (name, key, rows) = (table.name, table.key, table.rows);
                format!("{name}: key {key:?}, {rows} rows, read by {:?}", table.readers)
            })));
        }
        "losses" => {
            let report =
                rig.node().execute(rest, SqlOptions { allow_data_loss: true, dry_run: true })?;
            return Ok([report.results, report.losses].concat());
        }
        "views" => {
            let views = rig.node().views()?.into_iter();
            return Ok(Vec::from_iter(views.map(|view| {
                let (name, from, to) = (view.name, view.data_from, view.data_to);
                format!("{name}: data {from:?} to {to:?}, complete from {:?}", view.complete_from)
            })));
        }
        _ => return rig.node().sql(&command, true),
    }
    Ok(Vec::new())
}

/// `send STREAM`, then optionally `key KEY` or `source ID OFFSET`.
fn send(rig: &Rig, head: &str, body: &str) -> Result<Vec<String>, Error> {
    let words: Vec<&str> = head.split(' ').collect();
    let delivery = match words[1..] {
        ["key", key] => Delivery::IdempotencyKey(key.into()),
        ["source", id, offset] => Delivery::Source(SourceRange {
            id: id.into(),
            offset: offset.parse().unwrap(),
            ..Default::default()
        }),
        _ => Delivery::AtLeastOnce,
    };
    let receipt = rig.node().ingest(words[0], format!("{body}\n").as_bytes(), delivery)?;
    Ok(vec![serde_json::to_string(&receipt).unwrap()])
}

fn ask(rig: &Rig, question: &str) -> Result<Vec<String>, Error> {
    let answer = rig.ask(question)?;
    let names: Vec<&str> = answer.columns().iter().map(|column| column.name.as_str()).collect();
    let edge = |time: &Option<String>| time.clone().unwrap_or("?".into());
    let mut printed =
        vec![format!("{} to {}: {}", edge(&answer.from), edge(&answer.to), names.join(", "))];
    printed.extend(lines(&answer));
    printed.extend(answer.partial.iter().map(|step| format!("partial: {step}")));
    printed.extend(
        answer
            .approximate
            .iter()
            .map(|(name, how)| format!("{name} is within {}", how.relative_error)),
    );
    printed.extend(answer.warnings.iter().map(|warning| format!("warning: {warning}")));
    Ok(printed)
}

fn selected(selection: &Selection) -> Vec<String> {
    let heading = selection.columns.iter().map(|column| {
        let error = column.relative_error.map(|error| format!(" within {error}"));
        format!("{} {}{}", column.name, column.of_type, error.unwrap_or_default())
    });
    let warnings = selection.warnings.iter().map(|warning| format!("warning: {warning}"));
    [Vec::from_iter(heading).join(", ")]
        .into_iter()
        .chain(rig::cells(selection))
        .chain(warnings)
        .collect()
}
