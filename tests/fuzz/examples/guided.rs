//! Hands one target to libFuzzer. `tests/fuzz/run` builds and starts this.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs, io, process};

use sortie_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SORTIE_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
        eprintln!("there is no target `{name}`; the targets are {}", names.join(", "));
        process::exit(2)
    })
});

/// Writes the samples and the words where libFuzzer is told to find them.
fn prepare(target: &Target) -> io::Result<()> {
    fs::create_dir_all("corpus")?;
    for (index, sample) in target.samples.iter().enumerate() {
        fs::write(format!("corpus/sample-{index}"), sample)?;
    }
    let entry = |word: &&str| {
        let escaped: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{escaped}\"\n")
    };
    fs::write("words", target.words.iter().map(entry).collect::<String>())
}

libfuzzer_sys::fuzz_target!(
    init: prepare(&TARGET).expect("the current folder can be written"),
    |bytes: &[u8]| {
        (TARGET.check)(bytes);
    }
);
