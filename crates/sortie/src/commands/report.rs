//! `sortie report`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sortie_syntax::Diagnostic;
use sortie_text::one_line;
use sortie_web::Timeline;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::JournalFlag;
use crate::private_file;

const EXAMPLES: &str = "\
Examples:
  sortie report -o run.html           The newest run
  sortie report 3fa2 > run.html";

/// Write a run as one self-contained HTML page
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it [default: the newest]
    run: Option<String>,
    /// Where to write it [default: stdout; on a terminal, sortie-RUN.html]
    #[arg(short, long = "out", value_name = "FILE", alias = "output")]
    out: Option<PathBuf>,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = self.journal.open()?;
        let id = journal.find_or_last(self.run.as_deref())?.id;
        let run = journal.report(&id)?;
        let mut timeline = Timeline::default();
        journal.replay(&id, &mut |event| timeline.event(&event))?;
        let page = sortie_web::report(&run, &timeline).map_err(|error| {
            Diagnostic::error("report::page", format!("can't make the page: {error}"))
        })?;

        let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
        let file = self.out.or_else(|| on_terminal.then(|| format!("sortie-{id}.html").into()));
        match file.filter(|file| file.as_os_str() != "-") {
            None => console.verbatim(&page),
            Some(file) => {
                let name = one_line(&file.to_string_lossy());
                write_private(&file, &page).map_err(|error| {
                    Diagnostic::error("report::write", format!("can't write {name}: {error}"))
                })?;
                console.remark(&format!("Wrote {name}"));
            }
        }
        Ok(Exit::Ok)
    }
}

fn write_private(path: &Path, page: &str) -> io::Result<()> {
    let mut file = private_file::open(path)?;
    private_file::reset(&file)?;
    file.write_all(page.as_bytes())
}
