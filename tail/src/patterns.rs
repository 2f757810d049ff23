//! Which files the paths and globs name, and which others beside them may be their rotated forms.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use glob::MatchOptions;

use crate::Notice;
use crate::compression::ENDINGS;

/// How many files beside a log are opened in search of its rotated part.
const MAX_OTHERS: usize = 256;

/// Globs match as they do in a shell.
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub struct Pattern {
    pub written: PathBuf,
    parts: Vec<GlobPart>,
}

struct GlobPart {
    /// A name also matches itself, so that one with brackets needs no escaping.
    name: PathBuf,
    glob: Option<glob::Pattern>,
}

impl GlobPart {
    fn new(name: &OsStr) -> Self {
        let wild = name.to_str().filter(|name| name.contains(['*', '?', '[']));
        // The crate refuses `a**b`, which to a shell is `a*b`.
        let glob = wild.and_then(|name| glob::Pattern::new(&name.replace("**", "*")).ok());
        Self { name: name.into(), glob }
    }

    fn is_any_depth(&self) -> bool {
        self.name.as_os_str() == "**"
    }

    fn matches(&self, name: &Path) -> bool {
        let matches = |glob: &glob::Pattern| glob.matches_with(&name.to_string_lossy(), MATCHING);
        self.name == name || self.glob.as_ref().is_some_and(matches)
    }
}

impl Pattern {
    pub fn new(written: &Path) -> Self {
        // The working folder's own name is never a glob.
        let base = match written.is_absolute() {
            true => PathBuf::new(),
            false => std::env::current_dir().unwrap_or_else(|_| ".".into()),
        };
        let mut parts: Vec<_> =
            base.iter().map(|name| GlobPart { name: name.into(), glob: None }).collect();
        parts.extend(written.iter().filter(|name| *name != ".").map(GlobPart::new));
        if parts.last().is_none_or(GlobPart::is_any_depth) {
            parts.push(GlobPart::new("*".as_ref()));
        }
        Self { written: written.to_owned(), parts }
    }

    pub fn is_glob(&self) -> bool {
        self.parts.iter().any(|part| part.glob.is_some())
    }
}

pub struct Found {
    pub path: PathBuf,
    pub metadata: Metadata,
    /// A pattern names it.
    pub named: bool,
    /// Its name is that of another file here, with a number or a date added.
    pub superseded: bool,
}

#[derive(Default)]
pub struct Scan {
    pub files: Vec<Found>,
    /// The folders in which a change could alter the result.
    pub folders: BTreeSet<PathBuf>,
    pub problems: Vec<(PathBuf, String)>,
    /// Indexes of the patterns that name nothing.
    pub unmatched: Vec<usize>,
    /// The number of folder entries visited, which sets the pause before the next scan.
    pub entries: u32,
}

impl Scan {
    /// Also finds the files with these inode numbers, if they were renamed within their folder.
    pub fn new(patterns: &[Pattern], inodes: &HashSet<u64>) -> Self {
        let mut walk = Walk {
            scan: Self::default(),
            inodes,
            listings: HashMap::new(),
            named: HashSet::new(),
            others: Vec::new(),
            matches: 0,
        };
        for (index, pattern) in patterns.iter().enumerate() {
            walk.descend(Path::new(""), &pattern.parts);
            if std::mem::take(&mut walk.matches) == 0 {
                walk.scan.unmatched.push(index);
            }
        }
        for path in walk.others.into_iter().filter(|path| !walk.named.contains(path)) {
            if let Some(metadata) = fs::metadata(&path).ok().filter(Metadata::is_file) {
                let superseded = original(&path).is_some_and(|original| original.exists());
                walk.scan.files.push(Found { path, metadata, named: false, superseded });
            }
        }
        walk.scan
    }
}

/// The regular files that these paths and globs name, the most recently written first, and what
/// stood in the way of finding more.
pub fn matching_files(patterns: &[PathBuf]) -> (Vec<PathBuf>, Vec<Notice>) {
    let patterns: Vec<_> = patterns.iter().map(|pattern| Pattern::new(pattern)).collect();
    let Scan { mut files, problems, .. } = Scan::new(&patterns, &HashSet::new());
    files.sort_by_key(|found| Reverse(found.metadata.modified().ok()));
    let named = files.into_iter().filter(|found| found.named).map(|found| found.path);
    let problems = problems.into_iter().map(|(path, reason)| Notice::Unreadable { path, reason });
    (named.collect(), problems.collect())
}

/// The most recently written files in a folder, but for links and those with these inode numbers.
pub fn others_in(folder: &Path, inodes: &HashSet<u64>) -> Vec<Found> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let others = entries.filter(|entry| !inodes.contains(&entry.ino())).filter_map(|entry| {
        let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
        Some(Found { path: entry.path(), metadata, named: false, superseded: true })
    });
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|found| Reverse(found.metadata.modified().ok()));
    others.truncate(MAX_OTHERS);
    others
}

/// `app.log` for `app.log.1`, `app.log-20260301.gz` or `app.log.gz`.
pub fn original(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_bytes();
    let without = |ending: &&str| name.strip_suffix(ending.as_bytes())?.strip_suffix(b".");
    let inflated = ENDINGS.iter().find_map(without).unwrap_or(name);
    let is_stamp = |byte: &u8| byte.is_ascii_digit() || b".-_".contains(byte);
    let stamp = inflated.iter().rposition(|byte| !is_stamp(byte))? + 1;
    let end = (stamp..inflated.len()).find(|at| !inflated[*at].is_ascii_digit());
    let original = &inflated[..end.unwrap_or(inflated.len())];
    (original != name).then(|| path.with_file_name(OsStr::from_bytes(original)))
}

struct Walk<'a> {
    scan: Scan,
    inodes: &'a HashSet<u64>,
    /// Each folder is listed once, though a shell's expansion may name thousands of its files.
    listings: HashMap<PathBuf, Rc<Listing>>,
    named: HashSet<PathBuf>,
    others: Vec<PathBuf>,
    matches: usize,
}

#[derive(Default)]
struct Listing {
    names: Vec<PathBuf>,
    /// Rotated names, by the name that they were made from.
    rotated: HashMap<PathBuf, Vec<PathBuf>>,
    /// Links are left out, since following them to any depth may never end.
    subfolders: Vec<PathBuf>,
    error: Option<io::Error>,
}

impl Walk<'_> {
    fn descend(&mut self, folder: &Path, parts: &[GlobPart]) {
        let [part, rest @ ..] = parts else { return };
        if part.glob.is_none() {
            let path = folder.join(&part.name);
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() && rest.is_empty() => {
                    self.matches += 1;
                    return self.descend(&path, &[GlobPart::new("*".as_ref())]);
                }
                Ok(metadata) if metadata.is_dir() => return self.descend(&path, rest),
                Ok(_) if !rest.is_empty() => {}
                Ok(metadata) if metadata.is_file() => self.add(path, metadata),
                Ok(_) => self.report(path, &"it is not a regular file; pipe it to `cougar tail -`"),
                Err(error) => self.failed(path, &error),
            }
            // A folder that may be passed through but not listed hides only the rotated forms.
            let listing = self.list(folder);
            let rotated = listing.rotated.get(&part.name).filter(|_| rest.is_empty());
            return self.others.extend(rotated.into_iter().flatten().map(|name| folder.join(name)));
        }

        let listing = self.list(folder);
        if let Some(error) = &listing.error {
            self.failed(folder.to_owned(), error);
        }
        if part.is_any_depth() {
            self.descend(folder, rest);
            let visible = listing.subfolders.iter().filter(|name| part.matches(name));
            return visible.for_each(|name| self.descend(&folder.join(name), parts));
        }
        for path in
            listing.names.iter().filter(|name| part.matches(name)).map(|name| folder.join(name))
        {
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => self.descend(&path, rest),
                Ok(metadata) if metadata.is_file() && rest.is_empty() => self.add(path, metadata),
                Ok(_) => {}
                Err(error) => self.failed(path, &error),
            }
        }
        if rest.is_empty() {
            let rotated = listing.rotated.iter().filter(|(original, _)| part.matches(original));
            self.others.extend(rotated.flat_map(|(_, names)| names).map(|name| folder.join(name)));
        }
    }

    fn add(&mut self, path: PathBuf, metadata: Metadata) {
        self.matches += 1;
        self.scan.entries += 1;
        // A file that is a link is written, and rotated, in another folder.
        if path.is_symlink()
            && let Ok(target) = fs::canonicalize(&path)
            && let Some((folder, name)) = target.parent().zip(target.file_name())
        {
            let listing = self.list(folder);
            let rotated = listing.rotated.get(Path::new(name)).into_iter().flatten();
            self.others.extend(rotated.map(|name| folder.join(name)));
        }
        let superseded = original(&path).is_some_and(|original| original.exists());
        self.named.insert(path.clone());
        self.scan.files.push(Found { path, metadata, named: true, superseded });
    }

    fn list(&mut self, folder: &Path) -> Rc<Listing> {
        if let Some(listing) = self.listings.get(folder) {
            return listing.clone();
        }
        let mut listing = Listing::default();
        listing.error = self.fill(&mut listing, folder).err();
        self.scan.entries += 1 + listing.names.len() as u32 / 4;
        self.scan.folders.insert(folder.to_owned());
        self.listings.entry(folder.to_owned()).or_insert(Rc::new(listing)).clone()
    }

    fn fill(&mut self, listing: &mut Listing, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = PathBuf::from(entry.file_name());
            if self.inodes.contains(&entry.ino()) {
                self.others.push(entry.path());
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.subfolders.push(name.clone());
            } else if let Some(original) = original(&name) {
                listing.rotated.entry(original).or_default().push(name.clone());
            }
            listing.names.push(name);
        }
        Ok(())
    }

    fn failed(&mut self, path: PathBuf, error: &io::Error) {
        if error.kind() != ErrorKind::NotFound {
            self.report(path, error);
        }
    }

    fn report(&mut self, path: PathBuf, reason: &dyn Display) {
        self.matches += 1;
        self.scan.problems.push((path, reason.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_their_original() {
        for name in
            ["a1.log.1", "a1.log.12.gz", "a1.log-20260301", "a1.log.2026-03-01_10.gz", "a1.log.gz"]
        {
            assert_eq!(original(Path::new(name)), Some("a1.log".into()), "{name}");
        }
        for name in ["a1.log", "worker7", "2026.03", "a.log.old"] {
            assert_eq!(original(Path::new(name)), None, "{name}");
        }
    }

    #[test]
    fn globs_and_folders_name_what_a_shell_would() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a.log", ".b.log", "c.txt", "[d].log", "x/e.log", "x/y/f.log", ".z/g.log"] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("x/y/loop")).unwrap();
        let cases = [
            ("*.log", "[d].log a.log"),
            ("[d].log", "[d].log"),
            ("", "[d].log a.log c.txt"),
            ("*/*.log", "x/e.log"),
            ("**/?.log", "a.log x/e.log x/y/f.log"),
            ("x/**", "x/e.log x/y/f.log"),
            ("missing/*", ""),
        ];
        for (pattern, wanted) in cases {
            let (files, problems) = matching_files(&[root.path().join(pattern)]);
            let name = |path: &PathBuf| path.strip_prefix(&root).unwrap().display().to_string();
            let names: BTreeSet<_> = files.iter().map(name).collect();
            assert_eq!((Vec::from_iter(names).join(" ").as_str(), problems), (wanted, vec![]));
        }
    }
}
