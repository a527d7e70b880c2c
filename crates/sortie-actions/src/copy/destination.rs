//! Where files go, and how they are written.

use sortie_syntax::shell::quote;

use crate::arguments::{Attributes, Upload};
use crate::error::ActionError;
use crate::files::{Safeguards, locate};

#[derive(Clone)]
pub(crate) struct Destination {
    pub path: String,
    pub attributes: Attributes,
    pub safeguards: Safeguards,
    /// A file that is there gets the new content.
    pub overwrite: bool,
}

impl Destination {
    pub fn new(upload: &Upload) -> Result<Self, ActionError> {
        Ok(Self {
            safeguards: Safeguards::of(&upload.writing)?,
            overwrite: upload.overwrite,
            ..Self::at(upload.dest.text.clone(), upload.writing.attributes.clone())
        })
    }

    pub fn at(path: String, attributes: Attributes) -> Self {
        Self { path, attributes, safeguards: Safeguards::default(), overwrite: true }
    }

    /// Returns shell code that describes the file. If the destination is a folder, that is the file `name` in it.
    pub fn describe_file(&self, name: Option<&str>) -> Result<String, ActionError> {
        let into_folder = match (name.map(quote), self.path.ends_with('/')) {
            (Some(name), true) => format!("path=${{path%/}}/{name}\n"),
            (Some(name), false) => {
                format!("if [ -d \"$path\" ]; then path=${{path%/}}/{name}; fi\n")
            }
            (None, true) => {
                let message = format!("{} is a folder, and the file needs a name", self.path);
                return Err(ActionError::new(message));
            }
            (None, false) => String::new(),
        };
        Ok(format!("{}{into_folder}follow\ndescribe\n", locate(&self.path)?))
    }

    /// Returns shell code that sets `path` to the copy of the folder `name`, which the step writes as `written`.
    pub fn locate_folder(&self, written: &str, name: Option<&str>) -> Result<String, ActionError> {
        let goes_inside =
            self.path.ends_with('/') && !written.ends_with('/') && !written.ends_with("/.");
        locate(&format!("{}{}", self.path, name.filter(|_| goes_inside).unwrap_or_default()))
    }
}
