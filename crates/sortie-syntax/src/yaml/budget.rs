//! Enforces the size limits of a document. An alias counts as a copy, although no copy is made.

use std::collections::HashMap;

use granit_parser::Event;

/// How deep lists and maps may nest.
pub const MAX_DEPTH: usize = 64;
/// How many values a document may have once its aliases are expanded.
pub const MAX_NODES: u64 = 20_000_000;
/// How much text a document may have once its aliases are expanded.
const MAX_TEXT_MIB: u64 = 512;

#[derive(Debug, thiserror::Error)]
pub(super) enum Exceeded {
    #[error("lists and maps are nested more than {MAX_DEPTH} deep")]
    Depth,
    #[error("the document has more than 20 million nodes once its aliases are expanded")]
    Nodes,
    #[error("the document has more than {MAX_TEXT_MIB} MiB of text once its aliases are expanded")]
    Text,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub nodes: u64,
    pub bytes: u64,
    depth: usize,
}

struct OpenSize {
    anchor: usize,
    total_before: Size,
    deepest_child: usize,
}

#[derive(Default)]
pub(super) struct Budget {
    pub total: Size,
    open: Vec<OpenSize>,
    anchors: HashMap<usize, Size>,
}

impl Budget {
    pub(super) fn charge(&mut self, event: &Event<'_>) -> Result<(), Exceeded> {
        match *event {
            Event::Scalar { ref value, anchor_id, .. } => {
                let size = Size { nodes: 1, bytes: value.len() as u64, depth: 0 };
                self.finish(anchor_id, size);
                self.add(size)
            }
            Event::Alias { anchor_id, .. } => {
                let size = self.anchors.get(&anchor_id).copied().unwrap_or_default();
                self.finish(0, size);
                self.add(size)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let total_before = self.total;
                self.add(Size { nodes: 1, bytes: 0, depth: 1 })?;
                self.open.push(OpenSize { anchor: anchor_id, total_before, deepest_child: 0 });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                if let Some(OpenSize { anchor, total_before, deepest_child }) = self.open.pop() {
                    let nodes = self.total.nodes - total_before.nodes;
                    let bytes = self.total.bytes - total_before.bytes;
                    self.finish(anchor, Size { nodes, bytes, depth: deepest_child + 1 });
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, size);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.deepest_child = parent.deepest_child.max(size.depth);
        }
    }

    fn add(&mut self, size: Size) -> Result<(), Exceeded> {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
        if self.open.len() + size.depth > MAX_DEPTH {
            Err(Exceeded::Depth)
        } else if self.total.nodes > MAX_NODES {
            Err(Exceeded::Nodes)
        } else if self.total.bytes > MAX_TEXT_MIB << 20 {
            Err(Exceeded::Text)
        } else {
            Ok(())
        }
    }
}
