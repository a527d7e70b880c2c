//! Reads the `host_src` of a `copy`, and then copies it as a local source is copied.

use std::path::Path;

use sortie_remote::path_word;
use sortie_syntax::Diagnostic;

use super::{CopyFile, CopyFolder, Destination, SourceFile, only_for_a_folder};
use crate::action::{Change, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{Kind, PathState, RemoteTree, TREE_FUNCTIONS, probe_path};
use crate::probe::{Answer, Probe};
use crate::shell::quote_path;
use crate::sources::{Exclusions, FileContent, LONGEST_COMPARED};

const FUNCTIONS: &str = include_str!("host_source.sh");

pub(super) struct HostSource {
    pub src: String,
    pub name: Option<String>,
    pub dest: Destination,
    pub exclude: Vec<String>,
    pub delete: bool,
    /// Why the paths are refused if the source is a folder.
    pub incomplete: Option<Diagnostic>,
}

impl StateAction for HostSource {
    fn probe(&self) -> Option<Probe> {
        let src = path_word(&self.src);
        let calls = format!("{TREE_FUNCTIONS}{FUNCTIONS}describe_source {src} {LONGEST_COMPARED}");
        Some(probe_path(&Attributes::default(), &calls))
    }

    fn compare(&self, _: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        Ok(None)
    }

    fn then(&self, answer: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        let (source, dest) = (PathState::new(answer, &Attributes::default()), self.dest.clone());
        let stat = source.existing()?;
        let command = |path: &Path| format!("cat {} >", quote_path(path));
        if stat.kind == Kind::Folder {
            self.incomplete.clone().map_or(Ok(()), Err)?;
            let exclusions = Exclusions::new(&self.exclude)?;
            let tree = RemoteTree::read(answer)
                .to_source(&exclusions, |name| command(&source.path.join(name)))?;
            let locate = dest.locate_folder(&self.src, self.name.as_deref())?;
            let apart = format!("keep_apart {} {}\n", quote_path(&source.path), self.delete);
            let locate = format!("{FUNCTIONS}{locate}follow\n{apart}");
            let (mode, delete) = (stat.mode, self.delete);
            return Ok(vec![Box::new(CopyFolder {
                tree,
                mode,
                dest,
                locate,
                exclusions,
                delete,
                archive: None,
            })]);
        }
        source.expect(Kind::File)?;
        if self.delete || !self.exclude.is_empty() {
            return Err(only_for_a_folder(&source.path));
        }
        // The content is read for the diff, which a private source must not get.
        let content = match answer.content.clone().filter(|_| !source.is_private()) {
            Some(bytes) => bytes.into(),
            None => FileContent::on_host(command(&source.path), stat.size, &answer.text("digest")),
        };
        let file = SourceFile { content, name: self.name.clone(), mode: stat.mode };
        Ok(vec![Box::new(CopyFile::new(file, dest)?)])
    }
}
