//! Warns of inventory variables that Ansible would obey, and that a run does not.

use sortie_inventory::fold;
use sortie_plan::{Action, Program};
use sortie_syntax::Diagnostic;
use sortie_syntax::vault::WhenLocked;

pub(crate) fn of(program: &Program) -> impl Iterator<Item = Diagnostic> {
    [locked_file(program), unasked_become(program)].into_iter().flatten()
}

fn locked_file(program: &Program) -> Option<Diagnostic> {
    let inventory = &program.inventory;
    let file = program.hosts.iter().find_map(|&host| inventory.locked_file(host))?;
    let effect = match inventory.vault().when_locked {
        WhenLocked::Refuse => "any connection variable in it is ignored",
        WhenLocked::Defer => "the variables that it may set are decided at run time",
        WhenLocked::StandIn => return None,
    };
    let message = format!("{file} is encrypted and there is no password for it, so {effect}");
    Some(
        Diagnostic::warning("inventory::vault", message).help("give it with --vault-password-file"),
    )
}

fn unasked_become(program: &Program) -> Option<Diagnostic> {
    let changes_hosts = program
        .steps
        .iter()
        .any(|step| matches!(step.action, Action::Command(_) | Action::State(_)));
    if !changes_hosts || program.steps.iter().any(|step| step.settings.sudo.is_some()) {
        return None;
    }
    let inventory = &program.inventory;
    let hosts = program.hosts.iter().filter(|&&host| inventory.becomes_unasked(host));
    let names =
        Some(fold(hosts.map(|&host| inventory.name(host)))).filter(|names| !names.is_empty())?;
    let message = format!(
        "`ansible_become` is true for {names}, but sortie uses sudo only when it is asked to"
    );
    Some(
        Diagnostic::warning("inventory::become", message).help(
            "write `sudo: true` or `sudo: false` in the plan, or give `exec` the flag --sudo",
        ),
    )
}
