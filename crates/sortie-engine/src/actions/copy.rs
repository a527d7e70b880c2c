//! `copy` and `template`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sortie_actions::{copy, template};
use sortie_plan::LocalSource;
use sortie_syntax::Text;
use sortie_syntax::shell::quote;

use super::files::{
    Asked, Attributes, Changes, Content, Exclusions, Folder, Found, Kind, LONGEST_COMPARED,
    Safeguards, Secrecy, Validator, Wanted, check_host_path, check_source_path, converge, locate,
    source_file, source_folder, source_template, unreadable,
};
use super::rendered;
use crate::event::Failure;
use crate::executor::{Halt, Task};

/// One file, as it should be.
struct Upload {
    content: Content,
    secrecy: Secrecy,
    /// What it is called if `dest` is a folder.
    name: Option<String>,
    /// For a new file, unless a mode is asked for.
    mode: u32,
    dest: String,
    asked: Asked,
    safeguards: Safeguards,
}

pub(super) async fn copy(task: &mut Task, copy: copy::arguments::Arguments) -> Result<(), Halt> {
    perform(task, copy.src, None, copy.upload, copy.exclude, copy.delete).await
}

pub(super) async fn template(
    task: &mut Task,
    it: template::arguments::Arguments,
) -> Result<(), Halt> {
    let (src, parsed) = it.src.map(|src| (src.source, src.parsed)).unzip();
    perform(task, src, parsed, it.upload, Vec::new(), false).await
}

async fn perform(
    task: &mut Task,
    src: Option<LocalSource>,
    template: Option<Option<Text>>,
    copy: sortie_actions::arguments::Upload,
    exclude: Vec<String>,
    delete: bool,
) -> Result<(), Halt> {
    let (dest, is_template) = (copy.dest.text, template.is_some());
    let asked = Asked::new(copy.attributes)?;
    let validate = copy.validate.map(Validator::new).transpose()?;
    let safeguards = Safeguards { validate, backup: copy.backup };
    let (written, src, path) = match src {
        Some(src) => (src.written.template, src.written.text, src.path),
        None => {
            let text = copy.content.expect("a step has `src` or `content`");
            let (content, secrecy) = (text.text.into_bytes().into(), Secrecy(text.is_secret));
            return converge(
                task,
                &Upload { content, secrecy, name: None, mode: 0o644, dest, asked, safeguards },
            )
            .await;
        }
    };
    if src.is_empty() {
        return Err(Failure::action("`src` is empty").into());
    }
    let meta = tokio::fs::metadata(&path).await.map_err(unreadable(&path))?;
    let mut name = Path::new(&src).file_name().map(|name| name.to_string_lossy().into_owned());

    if meta.is_dir() && !is_template {
        check_source_path(task, &written, &src, delete)?;
        check_host_path(task, "dest", &copy.dest.template, &dest, delete)?;
        let goes_inside = dest.ends_with('/') && !src.ends_with('/') && !src.ends_with("/.");
        let dest = dest + name.as_deref().filter(|_| goes_inside).unwrap_or_default();
        let exclusions = Exclusions::new(&exclude).map_err(|error| match error {
            sortie_actions::ActionError::Failed { message, help } => {
                let mut failure = Failure::action(message);
                failure.help = help;
                failure
            }
            sortie_actions::ActionError::Template(diagnostic) => (*diagnostic).into(),
        })?;
        let tree = source_folder(task, &path, &exclusions).await?;
        let mode = meta.mode();
        return converge(task, &Folder { tree, mode, dest, asked, safeguards, exclusions, delete })
            .await;
    }
    if !meta.is_file() {
        return Err(Failure::action(format!("{} is not a file", path.display())).into());
    }
    if delete || !exclude.is_empty() {
        return Err(Failure::action(format!(
            "`exclude` and `delete` are for a folder, and {} is a file",
            path.display()
        ))
        .into());
    }
    let (content, secrecy) = if is_template {
        name = name.map(|name| {
            name.strip_suffix(".j2").filter(|stem| !stem.is_empty()).unwrap_or(&name).to_owned()
        });
        render(task, &source_template(task, &path, template.flatten().as_ref()).await?).await?
    } else {
        (source_file(task, &path).await?, Secrecy::default())
    };
    converge(
        task,
        &Upload { content, secrecy, name, mode: meta.mode() & 0o755, dest, asked, safeguards },
    )
    .await
}

async fn render(task: &Task, text: &Text) -> Result<(Content, Secrecy), Halt> {
    Ok((rendered(task, text).await?.into_bytes().into(), Secrecy::of(task, text)))
}

impl Upload {
    async fn is_there(&self, found: &Found) -> Result<bool, Failure> {
        let has_digest = found.answer.has("digest")
            && self.content.digest().await? == found.answer.text("digest");
        let is_setting = found.is_kernel_file() && self.content.size() <= LONGEST_COMPARED;
        Ok(has_digest || (is_setting && found.is_set_to(&self.content.bytes().await?)))
    }

    fn calls(&self, digest: &str) -> Result<String, Failure> {
        let into_folder = match (&self.name, self.dest.ends_with('/')) {
            (Some(name), true) => format!("path=${{path%/}}/{}\n", quote(name)),
            (Some(name), false) => {
                format!("if [ -d \"$path\" ]; then path=${{path%/}}/{}; fi\n", quote(name))
            }
            (None, true) => {
                return Err(Failure::action(format!(
                    "{} is a folder, and `content` needs a file's name",
                    self.dest
                )));
            }
            (None, false) => String::new(),
        };
        let size = self.content.size();
        let longest = if size <= LONGEST_COMPARED { LONGEST_COMPARED } else { 0 };
        Ok(format!(
            "{}{into_folder}follow\ndescribe\ninspect {size} '{digest}' {longest}",
            locate(&self.dest)?
        ))
    }
}

impl Wanted for Upload {
    async fn compare(&self, task: &Task) -> Result<Changes, Halt> {
        // With the digest, a host whose file is the same need not send it for a diff.
        let early = if self.content.size() <= LONGEST_COMPARED {
            self.content.digest().await?
        } else {
            String::new()
        };
        let found = Found::by(task, &self.asked, &self.calls(&early)?).await?;
        let mut changes = Changes::at(&found, self.safeguards.clone());
        match found.expect(Kind::File)? {
            Some(old) if self.is_there(&found).await? => {
                changes.set_attributes(&found.path, &old, found.asked);
            }
            _ => {
                changes.make_parents(&found, Attributes::default());
                changes.write_found(&found, self.content.clone(), found.asked, self.mode);
                changes.show(task, &found, &self.content, self.secrecy).await?;
            }
        }
        Ok(changes)
    }
}
