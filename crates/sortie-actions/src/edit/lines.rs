//! Edits lines, and keeps their endings and every other byte.

use std::ops::Range;

use crate::error::ActionError;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A byte that is not UTF-8 stands in a line as this private-use character plus its value.
const RAW_BYTES: u32 = 0x10_ff00;

/// A file's lines, each with its own ending.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Lines {
    has_mark: bool,
    lines: Vec<String>,
}

fn without_ending(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

fn raw_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(RAW_BYTES)?).ok()
}

fn split(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(str::to_owned).collect()
}

impl Lines {
    pub fn new(bytes: &[u8]) -> Self {
        let (rest, mut text) = (bytes.strip_prefix(BYTE_ORDER_MARK), String::new());
        let raw = |&byte: &u8| char::from_u32(RAW_BYTES + u32::from(byte));
        for chunk in rest.unwrap_or(bytes).utf8_chunks() {
            for character in chunk.valid().chars() {
                match raw_byte(character) {
                    Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(raw)),
                    None => text.push(character),
                }
            }
            text.extend(chunk.invalid().iter().filter_map(raw));
        }
        Self { has_mark: rest.is_some(), lines: split(&text) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = if self.has_mark { BYTE_ORDER_MARK.to_vec() } else { Vec::new() };
        for character in self.lines.iter().flat_map(|line| line.chars()) {
            match raw_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        bytes
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    /// The line without its ending.
    pub fn get(&self, index: usize) -> Option<&str> {
        self.lines.get(index).map(|line| without_ending(line))
    }

    /// The indexes of the lines that pass `test`, which sees them without their endings.
    pub fn find(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.count()).filter(|&index| test(without_ending(&self.lines[index]))).collect()
    }

    /// Like [`Lines::find`], with a test that may fail.
    pub fn try_find<E>(&self, test: impl Fn(&str) -> Result<bool, E>) -> Result<Vec<usize>, E> {
        let tested = self.lines.iter().map(|line| test(without_ending(line))).enumerate();
        tested
            .filter_map(|(index, passed)| passed.map(|it| it.then_some(index)).transpose())
            .collect()
    }

    /// Replaces the line at `index`, or else adds one at the end.
    pub fn put(&mut self, index: Option<usize>, text: &str) {
        match index.and_then(|index| self.lines.get_mut(index)) {
            Some(line) => line.replace_range(..without_ending(line).len(), text),
            None => self.splice(self.count()..self.count(), [text]),
        }
    }

    /// Replaces some lines by others, which end as the rest do.
    pub fn splice<'a>(&mut self, old: Range<usize>, texts: impl IntoIterator<Item = &'a str>) {
        let ended = self.lines.iter().rfind(|line| line.ends_with('\n'));
        let ending = if ended.is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        if let Some(before) = self.lines[..old.start].last_mut().filter(|it| !it.ends_with('\n')) {
            *before += ending;
        }
        self.lines.splice(old, texts.into_iter().map(|text| [text, ending].concat()));
    }

    /// `indexes` are in order.
    pub fn remove(&mut self, indexes: &[usize]) {
        let mut all = 0..;
        self.lines.retain(|_| all.next().is_some_and(|it| indexes.binary_search(&it).is_err()));
    }

    /// Changes the text as a whole. If every line ends in CRLF, `change` sees and writes plain newlines.
    pub fn rewrite(
        &mut self,
        change: impl FnOnce(&str) -> Result<String, ActionError>,
    ) -> Result<(), ActionError> {
        let text = self.lines.concat();
        let is_crlf =
            text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
        self.lines = split(&match is_crlf {
            true => change(&text.replace("\r\n", "\n"))?.replace('\n', "\r\n"),
            false => change(&text)?,
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 8] = [
            b"a",
            b"\n",
            b"\r",
            b"\r\n",
            b"\xe9",
            b"\xf4\x8f",
            "\u{10ffe9}".as_bytes(),
            BYTE_ORDER_MARK,
        ];
        for _ in 0..5000 {
            let bytes = [(); 6].map(|()| rng.choice(pieces).unwrap()).concat();
            let mut lines = Lines::new(&bytes);
            lines.rewrite(|text| Ok(text.to_owned())).unwrap();
            assert_eq!(lines.to_bytes(), bytes);
        }
    }
}
