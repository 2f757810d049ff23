//! What the tailer has to tell the person who runs it.

use std::fmt;
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    /// Not every rejected line has one: a node gives the first few reasons for each body.
    Rejected {
        path: PathBuf,
        line: u64,
        reason: String,
    },
    /// Said once for each reason. The file or folder is tried again, and no other waits for it.
    Unreadable {
        path: PathBuf,
        reason: String,
    },
    NoMatch {
        pattern: PathBuf,
    },
    /// The file agrees with a longer source as far as can still be checked.
    TakenForCopy {
        path: PathBuf,
        of: String,
    },
    /// Said once for a file. Whoever saved it without a last newline would miss that line.
    Unfinished {
        path: PathBuf,
    },
    /// The bytes that were last read under this name are in no file that can be found.
    Replaced {
        path: PathBuf,
    },
    /// A new source under this name starts as the last did, whose bytes are in a backup.
    Edited {
        path: PathBuf,
    },
    /// A rotated file that no pattern names is newer than the last that was read.
    PassedOver {
        path: PathBuf,
    },
    NodeDown {
        reason: String,
    },
    NodeBack,
    MovedBack,
    /// The node moved back past the part of standard input that is kept.
    Lost {
        bytes: u64,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected { path, line, reason } => {
                write!(out, "{}:{line}: rejected: {reason}", path.display())
            }
            Self::Unreadable { path, reason } => write!(out, "{}: {reason}", path.display()),
            Self::NoMatch { pattern } => write!(out, "no file matches {}", pattern.display()),
            Self::TakenForCopy { path, of } => write!(
                out,
                "{}: taken for a shorter copy of {of}, whose lines are already counted",
                path.display()
            ),
            Self::Unfinished { path } => write!(
                out,
                "{}: its last line lacks a newline or a closing quote, so it waits for that, or \
                 until the file is rotated or an hour old",
                path.display()
            ),
            Self::Replaced { path } => write!(
                out,
                "{}: it has been replaced, and no file beside it has its earlier lines. Any of those \
                 that were unread are lost, and any that it repeats count again; `cougar backfill` \
                 mends either",
                path.display()
            ),
            Self::Edited { path } => write!(
                out,
                "{}: it starts as it did and then differs, so it is read as a new file. Any lines \
                 that it repeats count again; `cougar backfill` mends that",
                path.display()
            ),
            Self::PassedOver { path } => write!(
                out,
                "{}: it seems to have been rotated while the tailer was away, and is not counted. \
                 To count it, add it to the paths",
                path.display()
            ),
            Self::NodeDown { reason } => write!(out, "waiting for the node: {reason}"),
            Self::NodeBack => write!(out, "the node is back"),
            Self::MovedBack => write!(out, "the node has moved back; sending the rest again"),
            Self::Lost { bytes } => write!(
                out,
                "the node lost {bytes} bytes of standard input that are too old to send again; \
                 follow a file to be safe from a lost disk"
            ),
        }
    }
}
