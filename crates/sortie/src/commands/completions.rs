//! `sortie completions`

use clap_complete::Shell;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Examples:
  sortie completions bash > ~/.local/share/bash-completion/completions/sortie
  sortie completions zsh > ~/.zfunc/_sortie
  sortie completions fish > ~/.config/fish/completions/sortie.fish";

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The shell
    shell: Shell,
}

impl Arguments {
    pub fn run(self, mut sortie: clap::Command, console: &Console) -> ExitResult {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut sortie, "sortie", &mut script);
        console.verbatim(&String::from_utf8_lossy(&script));
        Ok(Exit::Ok)
    }
}
