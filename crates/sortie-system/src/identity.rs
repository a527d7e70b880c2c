//! Who is running sortie.

/// `user@machine`, as the operating system has it. Anyone can set a variable, so none is read.
pub fn operator() -> String {
    let uid = uzers::get_current_uid();
    // Under sudo the person is whoever logged in, which Linux records for each process.
    let person = || std::fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok();
    let mut uids = (uid == 0).then(person).flatten().into_iter().chain([uid]);
    let user = uids
        .find_map(uzers::get_user_by_uid)
        .map_or_else(|| format!("uid {uid}"), |user| user.name().to_string_lossy().into_owned());
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}
