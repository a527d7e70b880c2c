//! The declaration of `package`.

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
    }
}

words!(pub PackageState { Present = "present", Latest = "latest", Absent = "absent" });

fn check(step: &mut Checks) {
    step.require_any(&["name", "update"]);
    if step.has("update") {
        step.only_with(&["state", "version"], "name");
    } else {
        step.needs_value("name");
    }
    let state = if step.has("state") { step.fixed("state") } else { Some(PackageState::Present) };
    if let Some(state @ (PackageState::Latest | PackageState::Absent)) = state {
        let here = format!("with `state: {state}`");
        step.refuse(&["version"], &here, "only `present` installs one version");
    }
    let names: Vec<String> = step.fixed("name").unwrap_or_default();
    if names.iter().any(|name| name == "*") && state.is_some_and(|it| it != PackageState::Latest) {
        step.report("name", invalid("`*` stands for every package, and needs `state: latest`"));
    }
}
