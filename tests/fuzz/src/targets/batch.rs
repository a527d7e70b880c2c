//! The output of a batch of probes: cutting it short only ever loses answers from the end. `@` stands for the batch's mark.

use sortie_actions::Batch;

use crate::Target;

pub const BATCH: Target = Target {
    name: "batch",
    check,
    samples: &["me 0\0@ 1 0\n@ 0 1\npath /a\0content\0a 2 0\n@ 2 0\n", "@ 10 0\nhalf"],
    words: &["@", " 0\n", " 1", "\n", "\0", "content\0", "99999999999999999999", "-"],
};

fn check(bytes: &[u8]) -> bool {
    let batch = Batch::new([]);
    let printed = bytes.split(|&byte| byte == b'@').collect::<Vec<_>>().join(batch.mark.as_bytes());
    let answers = batch.answers(&printed);
    for end in [printed.len() / 2, printed.len().saturating_sub(1)] {
        assert!(answers.starts_with(&batch.answers(&printed[..end])));
    }
    !answers.is_empty()
}
