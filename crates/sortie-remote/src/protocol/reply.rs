//! Turns the pieces of one reply into a result, in bounded memory.

use std::time::{Duration, Instant};

use super::capture::{Capture, LiveOutput};
use super::result::{CommandResult, Exit, Lost, Stream};
use super::wire::{Piece, Words};

/// A host's segments may exceed the output limit, but by less than this for both streams together.
const SEGMENT_SLACK: u64 = 16 << 20;
/// Offsets and durations are capped at values that no real step reaches, so that sums can't overflow.
const LAST_OFFSET: u64 = 1 << 53;
const LONGEST_STEP: Duration = Duration::from_secs(u32::MAX as u64);

/// What a piece of a reply means to the caller.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// The lane is ready for bulk data.
    Feed,
    Started,
    /// The step has no record in a spool, and runs as this process.
    Streaming(Process),
    Dropped,
    Finished(CommandResult),
    /// The lane has nothing more to send.
    Idle,
}

/// A process on a host. Its start time distinguishes it from a later process with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Process {
    pub pid: u32,
    pub born: u64,
}

impl Process {
    pub(crate) fn parse(words: &mut Words<'_>) -> Result<Self, Lost> {
        Ok(Self { pid: words.number()?, born: words.number()? })
    }
}

pub(crate) struct ReplyReader {
    pub live: LiveOutput,
    captures: [Capture; 2],
    /// The stream that raw bytes belong to.
    current: Option<Stream>,
    streamed: bool,
    /// How much more the host may send, unless the step is streamed.
    allowance: u64,
    started: Option<Instant>,
    ending: Option<Ending>,
}

/// The words of an `exit` frame.
struct Ending {
    exit: Exit,
    survivors: bool,
    duration: Duration,
    kept: [Kept; 2],
}

/// What the host had of a stream when the step ended.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Nothing,
    Something,
    Lost,
}

impl ReplyReader {
    pub fn new(limit: usize, tag: &str, live: LiveOutput) -> Self {
        Self {
            live,
            captures: [Stream::Stdout, Stream::Stderr].map(|each| Capture::new(each, limit, tag)),
            current: None,
            streamed: false,
            allowance: allowance(limit),
            started: None,
            ending: None,
        }
    }

    /// A reader that keeps nothing.
    pub fn for_display(limit: usize, tag: &str, live: LiveOutput) -> Self {
        Self { allowance: allowance(limit), ..Self::new(0, tag, live) }
    }

    pub fn is_streamed(&self) -> bool {
        self.streamed
    }

    pub fn accept(&mut self, piece: Piece<'_>) -> Result<Option<Event>, Lost> {
        let event = match piece {
            Piece::Raw(bytes) => {
                self.spend(bytes.len())?;
                let stream = self.current.ok_or_else(Lost::garbage)?;
                self.captures[stream as usize].push(bytes, &self.live);
                None
            }
            Piece::Frame(frame) => {
                self.spend(frame.len() + 32)?;
                let (kind, words) = frame.split();
                self.accept_frame(kind, words)?
            }
        };
        Ok(event.or_else(|| self.result().map(Event::Finished)))
    }

    fn accept_frame(&mut self, kind: &str, mut words: Words<'_>) -> Result<Option<Event>, Lost> {
        match kind {
            "feed" => return Ok(Some(Event::Feed)),
            "idle" => return Ok(Some(Event::Idle)),
            "dropped" => return Ok(Some(Event::Dropped)),
            "start" if self.started.is_none() => {
                self.started = Some(Instant::now());
                return Ok(Some(Event::Started));
            }
            "pid" if self.started.is_some() => {
                return Ok(Some(Event::Streaming(Process::parse(&mut words)?)));
            }
            "streamed" if self.started.is_some() && self.current.is_none() => {
                self.streamed = true;
                self.current = Some(Stream::Stdout);
            }
            "hex" if self.streamed => {
                let digits = words.rest().split_ascii_whitespace();
                let bytes: Result<Vec<_>, _> =
                    digits.map(|pair| u8::from_str_radix(pair, 16)).collect();
                let bytes = bytes.map_err(|_| Lost::garbage())?;
                self.captures[Stream::Stderr as usize].push(&bytes, &self.live);
            }
            "at" if !self.streamed => {
                let stream = match words.word() {
                    "o" => Stream::Stdout,
                    "e" => Stream::Stderr,
                    _ => return Err(Lost::garbage()),
                };
                let offset = words.number::<u64>()?.min(LAST_OFFSET);
                self.captures[stream as usize].skip_to(offset, &self.live);
                self.current = Some(stream);
            }
            "exit" if self.ending.is_none() => self.ending = Some(Ending::parse(words)?),
            "unwritable" => return Err(Lost::new("the host's spool can no longer be written")),
            _ => return Err(Lost::garbage()),
        }
        Ok(None)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Lost> {
        if !self.streamed {
            self.allowance = (self.allowance.checked_sub(bytes as u64))
                .ok_or_else(|| Lost::misbehaviour("the host sent more than a reply can hold"))?;
        }
        Ok(())
    }

    /// The result, once it is complete. A streamed step's output may arrive after its status.
    fn result(&mut self) -> Option<CommandResult> {
        let kept = self.ending.as_ref()?.kept;
        let mut streams = self.captures.iter().zip(kept);
        if self.streamed && streams.any(|(it, kept)| kept == Kept::Something && !it.has_ended()) {
            return None;
        }
        let Ending { exit, survivors, duration, .. } = self.ending.take()?;
        let [stdout, stderr] = [0, 1].map(|index| {
            let capture = &mut self.captures[index];
            let vanished = kept[index] == Kept::Something && capture.is_empty();
            capture.finish(vanished || kept[index] == Kept::Lost, &self.live)
        });
        // The host's clock is too coarse for quick steps. Ours is wrong for replies that arrive together.
        let duration = match self.started {
            Some(started) if duration < Duration::from_millis(20) => started.elapsed(),
            _ => duration,
        };
        Some(CommandResult { exit, stdout, stderr, duration, survivors })
    }
}

/// The host keeps three segments of each stream, each of about half the limit.
fn allowance(limit: usize) -> u64 {
    (limit as u64).saturating_mul(3).saturating_add(SEGMENT_SLACK)
}

impl Ending {
    fn parse(mut words: Words<'_>) -> Result<Self, Lost> {
        let status = words.number::<u16>()?;
        // ksh gives 256 plus the signal.
        let status = u8::try_from(status).unwrap_or((status % 128 + 128) as u8);
        let timed_out = words.number::<u8>()? != 0;
        let survivors = words.number::<u8>()? != 0;
        let (began, ended): (f64, f64) = (words.number()?, words.number()?);
        let mut kept = || match words.word() {
            "none" => Ok(Kept::Nothing),
            "some" => Ok(Kept::Something),
            "lost" => Ok(Kept::Lost),
            _ => Err(Lost::garbage()),
        };
        Ok(Self {
            exit: if timed_out { Exit::TimedOut } else { Exit::from_status(status) },
            survivors,
            duration: Duration::try_from_secs_f64(ended - began)
                .unwrap_or_default()
                .min(LONGEST_STEP),
            kept: [kept()?, kept()?],
        })
    }
}
