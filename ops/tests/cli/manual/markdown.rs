//! As much of Markdown as the manual uses: fenced blocks, headings and inline links.

use std::fs;
use std::path::PathBuf;

use crate::support::repository;

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// Each target, with its line.
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
}

pub struct Block {
    pub line: usize,
    /// What follows the opening fence, such as `sh no-run`.
    pub info: String,
    pub text: String,
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let (mut page, mut lines) = (Self { path, ..Self::default() }, (1..).zip(text.lines()));
        while let Some((line, text)) = lines.next() {
            if let Some(info) = text.trim_start().strip_prefix("```") {
                let inside = lines.by_ref().take_while(|(_, text)| text.trim() != "```");
                let text = inside.flat_map(|(_, text)| [text, "\n"]).collect();
                page.blocks.push(Block { line, info: info.into(), text });
            } else if text.starts_with('#') {
                page.anchors.push(anchor(text));
            } else {
                let outside_code: String = text.split('`').step_by(2).collect();
                let targets = outside_code.split("](").skip(1).filter_map(|it| it.split_once(')'));
                page.links.extend(targets.map(|(target, _)| (line, target.to_owned())));
            }
        }
        page
    }

    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.strip_prefix(repository()).unwrap().display())
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
}
