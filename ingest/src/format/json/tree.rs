//! The projected fields of a JSON record, as a tree of keys.

use crate::format::names::{Keys, Projection};
use crate::format::rows::{Cell, Slot, UNUSED_SLOT, quoted};

/// The node of every value that no column reads from.
pub const UNKNOWN: usize = 0;
pub const ROOT: usize = 1;

#[derive(Default)]
pub struct Node {
    pub slot: Slot,
    /// Maps each key to the index of its node.
    pub children: Keys,
}

pub struct Tree {
    pub nodes: Vec<Node>,
    /// Pairs of slots to copy from and to, where columns name one field in two ways, such as `a` and
    /// `/a`.
    copies: Vec<(Slot, Slot)>,
}

impl Tree {
    pub fn new(projection: &Projection) -> Result<Self, String> {
        let mut tree = Self { nodes: vec![Node::default(), Node::default()], copies: Vec::new() };
        for (name, slot) in projection.iter() {
            let node = path(name)?.iter().fold(ROOT, |node, key| tree.child(node, key));
            match tree.nodes[node].slot {
                UNUSED_SLOT => tree.nodes[node].slot = slot,
                first => tree.copies.push((first, slot)),
            }
        }
        Ok(tree)
    }

    /// Whether [`finish`](Self::finish) has anything to do.
    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    #[inline(always)]
    pub fn finish(&self, cells: &mut [Cell]) {
        self.copies.iter().for_each(|(from, to)| cells[*to] = cells[*from]);
    }

    fn child(&mut self, parent: usize, key: &str) -> usize {
        self.nodes[parent].children.exact(key).unwrap_or_else(|| {
            let index = self.nodes.len();
            self.nodes.push(Node::default());
            self.nodes[parent].children.insert(key, index);
            index
        })
    }
}

/// The keys that lead to a field, from its name or its JSON Pointer.
pub fn path(name: &str) -> Result<Vec<String>, String> {
    let Some(pointer) = name.strip_prefix('/') else { return Ok(vec![name.to_owned()]) };
    if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
        return Err(format!(
            "{} is not a JSON Pointer: write ~0 for ~, and ~1 for /",
            quoted(name)
        ));
    }
    Ok(pointer.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect())
}
