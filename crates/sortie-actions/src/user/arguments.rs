//! The declaration of `user`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "user",
        help: "Make, change or remove an account.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The account.
        name: String,
        /// Groups that it belongs to.
        groups: Vec<String> = Vec::new(),
        /// Its login shell.
        shell: Option<String>,
        /// Its home folder.
        #[argument(path)]
        home: Option<String>,
        /// Create it as a system account.
        system: bool = false,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
        /// Its primary group.
        group: Option<String>,
        /// Its number.
        uid: Option<u32>,
        /// Its full name, or other words about it.
        comment: Option<Content>,
        /// The hash of its password, or `!` or `*` for none.
        password: Option<Content>,
        /// With `false`, only a new account gets `password`.
        update_password: bool = true,
        /// Whether a new account gets a home folder. The default is true, unless it is a system account without `home`.
        #[argument(known_as(&["createhome"]))]
        create_home: Option<bool>,
        /// With `absent`, remove its home folder too.
        #[argument(known_as(&["remove"]))]
        remove_home: bool = false,
    }
}

fn check(step: &mut Checks) {
    step.only_with(&["update_password"], "password");
    if step.fixed("state") == Some(Presence::Absent) {
        let keys = [
            "groups",
            "shell",
            "home",
            "system",
            "group",
            "uid",
            "comment",
            "password",
            "create_home",
        ];
        step.refuse(&keys, "with `state: absent`", "remove it");
    } else if !step.has("state") || step.fixed("state") == Some(Presence::Present) {
        step.refuse(&["remove_home"], "without `state: absent`", "remove it");
    }
}
