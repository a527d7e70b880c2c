//! `unpack`: unpacks an archive into a private folder, checks what it held, and copies that as `copy` does.

pub mod arguments;
mod contents;

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::copy::{Archive, CopyFolder, Destination};
use crate::error::ActionError;
use crate::files::{
    Kind, PathState, RemoteTree, TREE_FUNCTIONS, check_attributes, locate, probe_path,
};
use crate::probe::{Answer, Probe};
use crate::shell::{COMMON, SCRATCH, quote_path};
use crate::sources::{Exclusions, LocalTree};
use crate::step::StepContext;
use arguments::Arguments;

const FUNCTIONS: &str = include_str!("unpack.sh");

struct Unpack {
    source: Source,
    dest: Destination,
    strip: usize,
    is_confined: bool,
}

enum Source {
    Local(LocalTree),
    /// Shell code that sets `path`.
    Host(String),
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { src, host_src, dest, strip, outside_links, attributes } = arguments;
    check_attributes(&attributes)?;
    step.check_host_path(&dest, false)?;
    let source = match (src, host_src) {
        (Some(src), _) if step.is_simulated && src.path.is_file() => Source::Host(String::new()),
        (Some(src), _) => {
            Source::Local(step.sources.archive(&src.path, |into| unpack_here(&src.path, into))?)
        }
        (None, src) => Source::Host(locate(&src.map(|src| src.text).unwrap_or_default())?),
    };
    let dest = Destination::at(dest.text, attributes);
    Ok(Box::new(Unpack { source, dest, strip: strip as usize, is_confined: !outside_links }))
}

fn unpack_here(archive: &Path, scratch: &Path) -> Result<(), ActionError> {
    let script = format!("{COMMON}{FUNCTIONS}scratch=$1\nunpack \"$2\"");
    let output = Command::new("sh")
        .args(["-ec", &script, "sh"])
        .args([scratch, archive])
        .stdin(Stdio::null())
        .output();
    match output.map_err(|error| ActionError::new(format!("can't run sh: {error}")))? {
        output if output.status.success() => Ok(()),
        output => Err(ActionError::new(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

impl Unpack {
    /// What goes into `dest`, and the shell code that unpacks the host's archive again.
    fn contents(&self, answer: &Answer) -> Result<(LocalTree, String), ActionError> {
        let (tree, unpack) = match &self.source {
            Source::Local(tree) => (tree.clone(), String::new()),
            Source::Host(_) => {
                let archive = PathState::new(answer, &Attributes::default());
                archive.existing()?;
                archive.expect(Kind::File)?;
                let take = |name: &Path| format!("mv -f \"$scratch/files\"/{}", quote_path(name));
                let (path, digest) = (quote_path(&archive.path), answer.text("digest"));
                let tree = RemoteTree::read(answer).to_source(&Exclusions::new(&[])?, take)?;
                (tree, format!("{FUNCTIONS}unpack_again {path} {digest}\n"))
            }
        };
        let tree = contents::stripped(tree, self.strip)?;
        if self.is_confined {
            contents::refuse_outside_links(&tree)?;
        }
        Ok((tree, unpack))
    }
}

impl StateAction for Unpack {
    fn probe(&self) -> Option<Probe> {
        let Source::Host(locate) = &self.source else { return Some(Probe::new(":")) };
        let calls = format!(
            "{locate}follow\ndescribe\n[ -f \"$path\" ] || exit 0\ninspect \"$size\" '' -1\n"
        );
        let list = "unpack \"$path\"\ncd \"$scratch/files\"\nlist_source\ncd /";
        Some(probe_path(
            &Attributes::default(),
            &[&calls, SCRATCH, TREE_FUNCTIONS, FUNCTIONS, list].concat(),
        ))
    }

    fn compare(&self, _: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        Ok(None)
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        let tree = self.contents(answer)?.0;
        let top = tree.keys().filter(|name| name.components().count() == 1);
        Ok(Some(json!({"names": top.map(|name| name.to_string_lossy()).collect::<Vec<_>>()})))
    }

    fn then(&self, answer: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        let (tree, unpack) = self.contents(answer)?;
        Ok(vec![Box::new(CopyFolder {
            tree,
            mode: 0o755,
            dest: self.dest.clone(),
            locate: locate(&self.dest.path)?,
            exclusions: Exclusions::new(&[])?,
            delete: false,
            archive: Some(Archive { is_confined: self.is_confined, unpack }),
        })])
    }
}
