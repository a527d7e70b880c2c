//! One known_hosts file, indexed by name and by key.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::pattern;
use crate::text::decode;

/// Every hashed name has its own salt, so a search computes one hash for each entry. Up to this many entries, that is
/// cheap.
const FEW_HASHED: usize = 256;

/// What known_hosts says about a host, before connecting.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Expectation {
    pub key_types: Vec<String>,
    /// A certificate authority is recorded for the host.
    pub authority: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Marker {
    None,
    Authority,
    Revoked,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub marker: Marker,
    pub key_type: String,
    pub line: usize,
    names: Names,
}

#[derive(Debug)]
enum Names {
    /// Separated by commas, in lower case.
    Patterns(String),
    Hashed {
        salt: Vec<u8>,
        hash: Vec<u8>,
    },
}

impl Entry {
    fn is_for(&self, name: &str) -> bool {
        match &self.names {
            Names::Patterns(patterns) => pattern::list_matches(patterns.split(','), name),
            Names::Hashed { salt, hash } => hash_name(salt, name) == *hash,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct KnownHosts {
    pub path: PathBuf,
    /// The file's size and time when it was read; `None` if it was missing.
    stamp: Option<(u64, Option<SystemTime>)>,
    lines: usize,
    by_name: HashMap<String, Vec<Arc<Entry>>>,
    by_key: HashMap<Vec<u8>, Vec<Arc<Entry>>>,
    /// Entries with a wildcard or a marker.
    general: Vec<Arc<Entry>>,
    hashed: Vec<Arc<Entry>>,
}

impl KnownHosts {
    /// A missing file is an empty one.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut file = Self { path: path.to_owned(), stamp: stamp_of(path), ..Self::default() };
        match fs::read(path) {
            Ok(bytes) => file.add_lines(&decode(&bytes)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) => {}
            Err(error) => return Err(error),
        }
        Ok(file)
    }

    pub fn changed_on_disk(&self) -> bool {
        stamp_of(&self.path) != self.stamp
    }

    /// The entries that give this key to this host.
    pub fn with_key(&self, name: &str, key: &[u8]) -> impl Iterator<Item = &Entry> {
        self.by_key
            .get(key)
            .into_iter()
            .flatten()
            .map(Arc::as_ref)
            .filter(move |entry| entry.is_for(name))
    }

    /// The host's entries. Unless `thorough`, a long list of hashed names is left out.
    pub fn for_host(&self, name: &str, thorough: bool) -> impl Iterator<Item = &Entry> {
        let hashed =
            if thorough || self.hashed.len() <= FEW_HASHED { self.hashed.as_slice() } else { &[] };
        let unindexed = self.general.iter().chain(hashed).filter(move |entry| entry.is_for(name));
        self.by_name.get(name).into_iter().flatten().chain(unindexed).map(Arc::as_ref)
    }

    /// Appends `key` (a type and its base64) to the file. If that fails and `must` is false, the key is still trusted
    /// for this run.
    pub fn record(&mut self, name: &str, key: &str, hash: bool, must: bool) -> io::Result<()> {
        let line = if hash {
            let salt: [u8; 20] = std::array::from_fn(|_| fastrand::u8(..));
            format!("|1|{}|{} {key}\n", BASE64.encode(salt), BASE64.encode(hash_name(&salt, name)))
        } else {
            format!("{name} {key}\n")
        };
        match self.append(line.clone()) {
            Err(error) if must => return Err(error),
            _ => self.add_lines(&line),
        }
        Ok(())
    }

    fn append(&mut self, mut line: String) -> io::Result<()> {
        if let Some(folder) = self.path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(&self.path)?;
        // Where there are no locks, a single appending write is still not interleaved with another.
        let _ = file.lock();
        let before = file.metadata()?;
        let mut last = [b'\n'];
        if let Some(offset) = before.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset)?;
        }
        if last != [b'\n'] {
            line.insert(0, '\n');
        }
        file.write_all(line.as_bytes())?;
        if before.len() == self.stamp.map_or(0, |(length, _)| length) {
            self.stamp = Some(stamp(&file.metadata()?));
        }
        Ok(())
    }

    pub fn add_lines(&mut self, text: &str) {
        for line in text.lines() {
            self.lines += 1;
            // OpenSSH also ignores the lines that it can't read.
            let Some((entry, key)) = parse_line(line, self.lines) else { continue };
            let entry = Arc::new(entry);
            match (&entry.names, entry.marker) {
                (Names::Hashed { .. }, Marker::None) => self.hashed.push(Arc::clone(&entry)),
                (Names::Patterns(names), Marker::None) if !names.contains(['*', '?', '!']) => {
                    for name in names.split(',') {
                        self.by_name.entry(name.to_owned()).or_default().push(Arc::clone(&entry));
                    }
                }
                _ => self.general.push(Arc::clone(&entry)),
            }
            self.by_key.entry(key).or_default().push(entry);
        }
    }
}

fn stamp(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

fn stamp_of(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    fs::metadata(path).ok().as_ref().map(stamp)
}

fn parse_line(text: &str, line: usize) -> Option<(Entry, Vec<u8>)> {
    let mut fields = text.split_ascii_whitespace();
    let (marker, names) = match fields.next()? {
        "@cert-authority" => (Marker::Authority, fields.next()?),
        "@revoked" => (Marker::Revoked, fields.next()?),
        other if other.starts_with(['#', '@']) => return None,
        names => (Marker::None, names),
    };
    let names = match names.strip_prefix("|1|") {
        Some(hashed) => {
            let (salt, hash) = hashed.split_once('|')?;
            Names::Hashed { salt: BASE64.decode(salt).ok()?, hash: BASE64.decode(hash).ok()? }
        }
        None => Names::Patterns(names.to_ascii_lowercase()),
    };
    let key_type = fields.next()?.to_owned();
    let key = BASE64.decode(fields.next()?).ok()?;
    Some((Entry { marker, key_type, line, names }, key))
}

fn hash_name(salt: &[u8], name: &str) -> Vec<u8> {
    let hmac = Hmac::<Sha1>::new_from_slice(salt).expect("HMAC takes a key of any length");
    hmac.chain_update(name).finalize().into_bytes().to_vec()
}
