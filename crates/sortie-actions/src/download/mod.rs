//! `download`: has a host fetch a URL into a file.

pub mod arguments;
mod checksum;

use serde_json::{Value as Json, json};

use crate::action::{Change, Prepared, StateAction};
use crate::context::CompareContext;
use crate::copy::Destination;
use crate::error::ActionError;
use crate::files::{
    FileChanges, Kind, PathState, Permissions, Safeguards, check_attributes, probe_path,
};
use crate::probe::{Answer, Probe};
use crate::shell::{SCRATCH, assign};
use crate::sources::FileContent;
use crate::step::StepContext;
use crate::web::Request;
use arguments::Arguments;

struct Download {
    dest: Destination,
    /// Shell code that defines the functions of download.sh.
    functions: String,
    /// The shell code of the probe.
    calls: String,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { url, dest, checksum, overwrite, attributes, client } = arguments;
    check_attributes(&attributes)?;
    let request = Request::new(&url, &client, step.has_timeout())?;
    let (algorithm, digits) =
        checksum.as_ref().map_or(("sha256", ""), |it| (it.algorithm, &it.digits));
    let checksum = assign([("algorithm", algorithm), ("checksum", digits)]);
    let functions = request.functions() + &checksum + include_str!("download.sh");
    let dest = Destination { overwrite, ..Destination::at(dest.text, attributes) };
    let mut calls = dest.describe_file(request.file_name().as_deref())?;
    if overwrite {
        let scratch = if digits.is_empty() { SCRATCH } else { "" };
        calls += &format!("[ -f \"$path\" ] || exit 0\n{scratch}{functions}compare");
    }
    Ok(Box::new(Download { dest, functions, calls }))
}

impl StateAction for Download {
    fn probe(&self) -> Option<Probe> {
        Some(probe_path(&self.dest.attributes, &self.calls))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let host = PathState::new(answer, &self.dest.attributes);
        let mut changes = FileChanges::at(&host, Safeguards::default());
        match host.expect(Kind::File)? {
            Some(old) if !self.dest.overwrite || answer.has("same") => {
                changes.set_permissions(&host.path, &old, host.wanted_of(&old));
            }
            old => {
                let content = FileContent::on_host("download".to_owned(), 0, "");
                changes.setup.clone_from(&self.functions);
                changes.make_parents(&host, Permissions::default());
                changes.write_probed(
                    &host,
                    content,
                    host.wanted(Kind::File, old.as_ref(), 0o644),
                    0o644,
                );
            }
        }
        Ok(Change::of_files(changes))
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        Ok(Some(json!({"path": answer.text("path")})))
    }
}
