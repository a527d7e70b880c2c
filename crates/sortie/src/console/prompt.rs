//! Questions at the terminal. They use `/dev/tty`, since stdin may be an inventory.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex};

use super::{Console, ERASE_BELOW, Writer, is_foreground, lock};

const POLL: Duration = Duration::from_millis(25);
const CTRL_C: u8 = 3;

pub enum SecretAnswer {
    Given(String),
    /// Ctrl-D.
    Declined,
    /// Ctrl-C.
    Interrupted,
    NoTerminal,
}

/// Opens the terminal, unless the process is in the background, where a read would suspend it.
fn open_terminal() -> Option<File> {
    if !std::io::stdin().is_terminal() && !std::io::stderr().is_terminal() {
        return None;
    }
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let terminal = File::from(rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()?);
    is_foreground(&terminal).then_some(terminal)
}

impl Console {
    pub fn can_ask(&self) -> bool {
        open_terminal().is_some()
    }

    /// Discards what was typed before the question was shown, because that can't be its answer.
    pub fn discard_typing(&self) {
        if let (Ok(_turn), Some(terminal)) = (self.shared.asking.try_lock(), open_terminal()) {
            let _ = termios::tcflush(terminal, QueueSelector::IFlush);
        }
    }

    /// Asks for a line. Returns None if input ends, or as soon as the answer is no longer `wanted`.
    pub fn ask(&self, prompt: &str, wanted: &dyn Fn() -> bool) -> Option<String> {
        let _turn = lock(&self.shared.asking);
        let terminal = open_terminal().filter(|_| wanted())?;
        let line = self.read_line(&terminal, prompt, wanted)?;
        Some(String::from_utf8_lossy(&line).trim().to_owned())
    }

    /// Asks for a line without showing what is typed.
    pub fn ask_secret(&self, prompt: &str) -> SecretAnswer {
        let _turn = lock(&self.shared.asking);
        let Some(terminal) = open_terminal() else { return SecretAnswer::NoTerminal };
        if self.hide_typing(&terminal).is_err() {
            return SecretAnswer::NoTerminal;
        }
        let line = self.read_line(&terminal, prompt, &|| true);
        self.restore_terminal();
        match line.as_deref().and_then(<[u8]>::split_last) {
            Some((&CTRL_C, _)) => {
                Writer::new(terminal).write("\n");
                SecretAnswer::Interrupted
            }
            Some((_, secret)) => SecretAnswer::Given(String::from_utf8_lossy(secret).into_owned()),
            None => SecretAnswer::Declined,
        }
    }

    fn hide_typing(&self, terminal: &File) -> std::io::Result<()> {
        let mut mode = termios::tcgetattr(terminal)?;
        *lock(&self.shared.saved_mode) = Some((terminal.try_clone()?, mode.clone()));
        // Ctrl-C ends the line and sends no signal, so that echo is restored before the process exits.
        mode.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
        mode.local_modes.insert(LocalModes::ICANON | LocalModes::ECHONL);
        mode.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
        Ok(termios::tcsetattr(terminal, OptionalActions::Now, &mode)?)
    }

    /// Shows the prompt until a line, with the byte that ended it, has been read.
    fn read_line(
        &self,
        terminal: &File,
        prompt: &str,
        wanted: &dyn Fn() -> bool,
    ) -> Option<Vec<u8>> {
        let mut shown = Writer::new(terminal.try_clone().ok()?);
        let prompt = sortie_text::clean(prompt);
        // Only the last line can be drawn again after a note.
        let last_line = prompt.rsplit('\n').next().unwrap_or_default().to_owned();
        {
            let mut screen = lock(&self.shared.screen);
            screen.erase_frame();
            shown.write(&prompt);
            screen.prompt = Some((shown, last_line));
        }
        let line = poll_line(terminal, wanted);
        if let (Some((mut shown, _)), None) = (lock(&self.shared.screen).prompt.take(), &line) {
            shown.write(ERASE_BELOW);
        }
        line
    }
}

fn poll_line(mut terminal: &File, wanted: &dyn Fn() -> bool) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut byte = [0];
    while !matches!(line.last(), Some(&(b'\n' | CTRL_C))) {
        if !wanted() {
            return None;
        }
        let read = if is_foreground(terminal) {
            terminal.read(&mut byte)
        } else {
            Err(ErrorKind::WouldBlock.into())
        };
        match read.map_err(|error| error.kind()) {
            Ok(1) => line.extend(byte),
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => std::thread::sleep(POLL),
            _ => return None,
        }
    }
    Some(line)
}
