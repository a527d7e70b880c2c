//! The declaration of `mount`.

use sortie_plan::{
    Arguments as _, Checks, Content, Declaration, Effect, GuardedPath, arguments, words,
};

pub fn declaration() -> Declaration {
    Declaration {
        name: "mount",
        help: "Mount a filesystem, now and at boot.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// Where it is mounted, or `none` for swap.
        #[argument(known_as(&["name"]))]
        path: GuardedPath,
        /// What is mounted, such as a device, `UUID=…` or `server:/export`.
        #[argument(path)]
        src: Option<String>,
        /// The kind of filesystem.
        #[argument(known_as(&["fstype"]))]
        r#type: Option<String>,
        /// The options, with commas between them. The default is `defaults`.
        #[argument(known_as(&["opts"]))]
        options: Option<Content>,
        /// The fifth field of fstab. The default is 0.
        dump: u32 = 0,
        /// The order in which it is checked at boot. The default is 0, for never.
        #[argument(known_as(&["passno"]))]
        pass: u32 = 0,
        /// The default is `mounted`.
        state: MountState = MountState::Mounted,
    }
}

words!(pub MountState { Mounted = "mounted", Present = "present", Unmounted = "unmounted", Absent = "absent" });

fn check(step: &mut Checks) {
    let state = if step.has("state") { step.fixed("state") } else { Some(MountState::Mounted) };
    if matches!(state, Some(MountState::Mounted | MountState::Present)) {
        for name in ["src", "type"] {
            step.require_any(&[name]);
            step.needs_value(name);
        }
    }
}
