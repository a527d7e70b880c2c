//! Who may answer an `approve` step.

use crate::words;

words!(pub Approver { Anyone = "anyone", Others = "others" });
