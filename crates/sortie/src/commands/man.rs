//! `sortie man`

use std::io;

use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use sortie_syntax::Diagnostic;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Examples:
  sortie man | man -l -
  sortie man > ~/.local/share/man/man1/sortie.1";

const ENVIRONMENT: &str = "\
SORTIE_STATE_DIR      Where the journal lives
SORTIE_SUDO_PASSWORD  sudo's password, where nobody can be asked
NO_COLOR              No colour, unless --color always
SSH_AUTH_SOCK         The SSH agent
CONSUL_HTTP_*         As for consul, with -i consul://";

const FILES: &str = "\
sortie.toml            A project's defaults, here or in a folder above
inventory.yaml         The default inventory; or inventory.ini, or inventory/
~/.local/state/sortie  The journal; under $XDG_STATE_HOME if that is set
~/.ssh/config          Read as ssh reads it, and so is known_hosts";

/// Print the man page
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {}

impl Arguments {
    pub fn run(self, sortie: clap::Command, console: &Console) -> ExitResult {
        let page = page(sortie).map_err(|error| {
            Diagnostic::error("system::man", format!("cannot make the page: {error}"))
        })?;
        console.verbatim(&String::from_utf8_lossy(&page));
        Ok(Exit::Ok)
    }
}

/// Renders one page, with each command's help as a section.
fn page(sortie: clap::Command) -> io::Result<Vec<u8>> {
    let mut sortie = sortie.disable_help_subcommand(true).term_width(72);
    sortie.build();
    let man = Man::new(sortie.clone());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;

    let mut roff = Roff::new();
    let examples = sortie.get_after_help().map(ToString::to_string).unwrap_or_default();
    verbatim(roff.control("SH", ["DESCRIPTION"]), &examples);
    roff.control("SH", ["COMMANDS"]);
    let mut pending: Vec<clap::Command> = sortie.get_subcommands().cloned().collect();
    pending.reverse();
    while let Some(mut command) = pending.pop() {
        let name = command.get_bin_name().unwrap_or(command.get_name()).to_owned();
        verbatim(roff.control("SS", [name.as_str()]), &command.render_help().to_string());
        let first_inner = pending.len();
        pending.extend(command.get_subcommands().cloned());
        pending[first_inner..].reverse();
    }
    verbatim(roff.control("SH", ["ENVIRONMENT"]), ENVIRONMENT);
    verbatim(roff.control("SH", ["FILES"]), FILES);
    roff.to_writer(&mut page)?;
    Ok(page)
}

fn verbatim(roff: &mut Roff, text: &str) {
    roff.control("nf", []).text([roman(text.trim_end())]).control("fi", []);
}
