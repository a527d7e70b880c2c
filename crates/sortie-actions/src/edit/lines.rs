//! Edits lines, and keeps their endings.

/// A file's lines, each with its own ending.
pub(crate) struct Lines(Vec<Vec<u8>>);

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

impl Lines {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self(bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect())
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0.concat()
    }

    /// The indexes of the lines that pass `test`, which sees them without their endings.
    pub fn find(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        let lines = self.0.iter().map(|line| String::from_utf8_lossy(without_ending(line)));
        lines.enumerate().filter(|(_, line)| test(line)).map(|(index, _)| index).collect()
    }

    /// Replaces the line at `index`, or else adds one that ends as the others do.
    pub fn put(&mut self, index: Option<usize>, text: &str) {
        if let Some(line) = index.and_then(|index| self.0.get_mut(index)) {
            line.splice(..without_ending(line).len(), text.bytes());
            return;
        }
        let ended = self.0.iter().rfind(|line| line.ends_with(b"\n"));
        let ending = if ended.is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
        if let Some(last) = self.0.last_mut().filter(|last| !last.ends_with(b"\n")) {
            last.extend(ending.bytes());
        }
        self.0.push([text, ending].concat().into_bytes());
    }

    /// `indexes` are in order.
    pub fn remove(&mut self, indexes: &[usize]) {
        let mut all = 0..;
        self.0.retain(|_| all.next().is_some_and(|index| indexes.binary_search(&index).is_err()));
    }
}
