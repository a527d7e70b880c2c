//! The arguments that `copy` and `template` share, checked.

use crate::arguments::{Attributes, Upload};
use crate::error::ActionError;
use crate::files::{Safeguards, Validator, check_attributes};

pub(crate) struct Destination {
    pub path: String,
    pub attributes: Attributes,
    pub safeguards: Safeguards,
}

impl Destination {
    pub fn new(upload: &Upload) -> Result<Self, ActionError> {
        check_attributes(&upload.attributes)?;
        let validate = upload.validate.as_ref().map(Validator::new).transpose()?;
        Ok(Self {
            path: upload.dest.text.clone(),
            attributes: upload.attributes.clone(),
            safeguards: Safeguards { validate, backup: upload.backup },
        })
    }
}
