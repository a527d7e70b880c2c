//! The declaration of `package`.

use std::time::Duration;

use sortie_plan::{Arguments as _, Checks, Declaration, Effect, arguments, invalid, words};

pub fn declaration() -> Declaration {
    Declaration {
        name: "package",
        help: "Install, upgrade or remove packages, with apt, dnf or apk.",
        known_as: &["apt", "yum", "dnf", "apk"],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// A package or a list of them; or `*`, with `latest`, for all.
        #[argument(shorthand, not_empty)]
        name: Vec<String> = Vec::new(),
        /// The exact version to install.
        version: Option<String>,
        /// The default is `present`.
        state: PackageState = PackageState::Present,
        /// Refresh the package lists first. It is the default with `latest`.
        #[argument(known_as(&["update_cache"]))]
        update: Option<bool>,
        /// Refresh the package lists first, unless they are younger than this.
        #[argument(known_as(&["cache_valid_time"]))]
        max_age: Option<Duration>,
        /// A package file on the host, to install.
        #[argument(path, known_as(&["deb"]))]
        file: Option<String>,
        /// Remove the configuration of what is removed, too.
        purge: bool = false,
        /// Also remove the dependencies that nothing needs any more.
        autoremove: bool = false,
        /// Whether recommended packages are installed too. The default is the host's.
        #[argument(known_as(&["install_recommends", "install_weak_deps"]))]
        recommends: Option<bool>,
    }
}

words!(pub PackageState { Present = "present", Latest = "latest", Absent = "absent" });

fn check(step: &mut Checks) {
    step.require_any(&["name", "update", "max_age", "file", "autoremove"]);
    if ["update", "max_age", "file", "autoremove"].iter().any(|name| step.has(name)) {
        step.only_with(&["state", "version"], "name");
    } else {
        step.needs_value("name");
    }
    if step.has("file") {
        step.needs_value("file");
        step.refuse(&["name"], "with `file`", "give each its own step");
    } else {
        step.only_with(&["recommends"], "name");
    }
    if step.fixed("update") == Some(false) {
        step.refuse(&["max_age"], "with `update: false`", "remove one of them");
    }
    let state = if step.has("state") { step.fixed("state") } else { Some(PackageState::Present) };
    if let Some(state @ (PackageState::Latest | PackageState::Absent)) = state {
        let here = format!("with `state: {state}`");
        step.refuse(&["version"], &here, "only `present` installs one version");
    }
    if state.is_some_and(|state| state != PackageState::Absent) && !step.has("autoremove") {
        step.refuse(&["purge"], "without `state: absent` or `autoremove`", "nothing is removed");
    }
    let names: Vec<String> = step.fixed("name").unwrap_or_default();
    if names.iter().any(|name| name == "*") && state.is_some_and(|it| it != PackageState::Latest) {
        step.report("name", invalid("`*` stands for every package, and needs `state: latest`"));
    }
}
