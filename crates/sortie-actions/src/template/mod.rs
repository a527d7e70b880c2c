//! `template`: renders a local file or some text, and puts the result on a host as `copy` does.

pub mod arguments;
#[cfg(test)]
mod tests;

use crate::action::Prepared;
use crate::copy::{CopyFile, Destination, SourceFile, inline_source, source_name};
use crate::step::StepContext;
use arguments::Arguments;

/// The plan compiles the template in its `dialect`.
pub(crate) fn prepare(
    Arguments { src, upload, dialect: _ }: Arguments,
    step: &StepContext,
) -> Prepared {
    let dest = Destination::new(&upload)?;
    let source = match src {
        None => inline_source(upload.content)?,
        Some(src) => {
            let name = source_name(&src.source.written)?.as_deref().map(rendered_name);
            let path = &src.source.path;
            let compile = |source| step.program().template_file(step.guard.site.step, path, source);
            let (template, mode) = step.sources.template(path, src.parsed, compile)?;
            SourceFile { name, mode, ..step.render(&template)?.into() }
        }
    };
    Ok(Box::new(CopyFile::new(source, dest)?))
}

fn rendered_name(template: &str) -> String {
    template.strip_suffix(".j2").filter(|stem| !stem.is_empty()).unwrap_or(template).to_owned()
}
