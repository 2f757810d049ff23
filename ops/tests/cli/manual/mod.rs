//! The README and the pages in `docs/`: their examples run, and their links lead somewhere.
//! `docs/contributing.md` says which examples are run.

mod markdown;
mod session;
mod shell;

use std::fs;

use self::markdown::Page;
use self::session::Session;
use crate::support::{cougar, finish, repository};

fn pages() -> Vec<Page> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    docs.chain([repository().join("README.md")]).map(Page::read).collect()
}

#[test]
fn each_page_runs_from_top_to_bottom() {
    let (mut ran, mut failures) = (0, Vec::new());
    for page in pages() {
        let mut session = None;
        for block in &page.blocks {
            let commands = match &*block.info {
                "sql" => vec![shell::Command::applying(&block.text)],
                "sh" => shell::commands(&block.text),
                _ => continue,
            };
            for command in commands.iter().filter(|command| command.is_self_contained()) {
                ran += 1;
                if let Err(output) = session.get_or_insert_with(Session::start).run(command) {
                    failures.push(format!("{}\n{}\n{output}", page.at(block.line), command.text));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran >= 25, "only {ran} examples were found");
}

/// This covers the commands that are not run, too.
#[test]
fn every_flag_in_an_example_exists() {
    let mut unknown = Vec::new();
    for page in pages() {
        for block in page.blocks.iter().filter(|it| it.info.split(' ').next() == Some("sh")) {
            let calls = shell::commands(&block.text).into_iter().flat_map(|it| it.calls);
            for call in calls.filter(|call| call[0] == "cougar") {
                let words = call[1..].iter().map(String::as_str).take_while(|word| *word != "--");
                let mut flags = words.clone().filter(|word| word.starts_with("--"));
                let names = words.take_while(|word| !word.starts_with('-')).take(2);
                let help = finish(cougar(&Vec::from_iter(names)).arg("--help"));
                let listed: Vec<_> = help.stdout.split_whitespace().collect();
                let is_listed = |flag: &str| listed.contains(&flag.split('=').next().unwrap());
                if help.code != Some(0) || !flags.all(is_listed) {
                    unknown.push(format!("{}: {}", page.at(block.line), call.join(" ")));
                }
            }
        }
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for (line, link) in page.links.iter().filter(|(_, link)| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let folder = page.path.parent().unwrap();
            let target = if file.is_empty() { page.path.clone() } else { folder.join(file) };
            let has_anchor = || Page::read(target.clone()).anchors.iter().any(|it| it == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.at(*line)));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
