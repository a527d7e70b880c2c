//! Who is running sortie, and on which machine.

use std::path::PathBuf;

use uzers::os::unix::UserExt;

/// The id of the user that this process runs as.
pub fn uid() -> u32 {
    uzers::get_current_uid()
}

/// The name of the user `uid`, if the system knows that user.
pub fn user_name(uid: u32) -> Option<String> {
    uzers::get_user_by_uid(uid).map(|user| user.name().to_string_lossy().into_owned())
}

/// The home folder of the user `name`, if the system knows that user.
pub fn home_of(name: &str) -> Option<PathBuf> {
    uzers::get_user_by_name(name).map(|user| user.home_dir().to_owned())
}

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `user@machine`, as the operating system has it. Anyone can set a variable, so none is read.
pub fn operator() -> String {
    let uid = uid();
    // Under sudo the person is whoever logged in, which Linux records for each process.
    let person = || std::fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok();
    let mut uids = (uid == 0).then(person).flatten().into_iter().chain([uid]);
    let user = uids.find_map(user_name).unwrap_or_else(|| format!("uid {uid}"));
    format!("{user}@{}", machine_name())
}
