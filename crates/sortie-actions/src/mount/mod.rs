//! `mount`: mounts a filesystem, and then enters it in fstab. So what can't be mounted never stops a boot.

pub mod arguments;
mod fstab;

use sortie_syntax::shell::quote_all;

use crate::action::{Change, Prepared, StateAction, expect_no_change};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::edit::EditFile;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, MountState};
use fstab::{Entry, FstabEdit, without_last_slash};

/// The options that the kernel shows in the same way for every filesystem.
const FLAGS: [&str; 6] = ["ro", "nosuid", "nodev", "noexec", "noatime", "nodiratime"];
const READ_ONLY_TYPES: [&str; 4] = ["iso9660", "squashfs", "udf", "erofs"];

struct Mount {
    entry: Entry,
    state: MountState,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { path, src, r#type, options, dump, pass, state } = arguments;
    step.check_host_path(&path, false)?;
    if options
        .as_ref()
        .is_some_and(|it| it.is_secret || it.text.split(',').any(|it| it.starts_with("password=")))
    {
        return Err(ActionError::new(
            "`options` holds a secret, which every user of the host could read",
        )
        .help("put it in a private file, and name that with `credentials=`"));
    }
    let entry = Entry {
        src: src.unwrap_or_default(),
        path: without_last_slash(&path.text).to_owned(),
        kind: r#type.unwrap_or_default(),
        options: options
            .map_or_else(|| "defaults".to_owned(), |it| it.text.trim().replace(", ", ",")),
        dump,
        pass,
    };
    let is_listed = matches!(state, MountState::Mounted | MountState::Present);
    let fault = match &*entry.kind {
        _ if is_listed
            && [&entry.src, &entry.kind, &entry.options]
                .iter()
                .any(|it| it.is_empty() || it.starts_with(['-', '#'])) =>
        {
            "`src`, `type` and `options` can't be empty, or start with `-` or `#`"
        }
        "swap" if matches!(state, MountState::Mounted | MountState::Unmounted) => {
            "swap is only entered in fstab: give it `state: present` or `state: absent`"
        }
        kind if kind != "swap" && !entry.path.starts_with('/') => "`path` must be absolute",
        _ => return Ok(Box::new(Mount { entry, state })),
    };
    Err(ActionError::new(fault))
}

impl Mount {
    /// `listed` is what fstab has. The kernel hides or renames most options, so only that shows a change in them.
    fn change(
        &self,
        answer: &Answer,
        listed: Option<&Entry>,
    ) -> Result<Option<Change>, ActionError> {
        let (wanted, mut commands) = (&self.entry, Commands::default());
        let Entry { src, path, kind, options, .. } = wanted;
        let (mounts, real_path) = (answer.text("mounts"), answer.text("real_path"));
        let live = mounts.lines().filter_map(Entry::parse).rfind(|live| live.path == real_path);
        match (self.state, live) {
            (MountState::Mounted, None) => {
                let lines = [
                    quote_all(["mkdir", "-p", path]),
                    quote_all(["mount", "-t", kind, "-o", options, src, path]),
                ];
                commands.add(format!("mount {src} on {path}"), lines);
            }
            (MountState::Mounted, Some(live)) => {
                // The source of a filesystem in memory is only a label.
                let is_label = !src.contains(['/', '=']) && live.kind == *kind;
                if !answer.has("same_source")
                    && !is_label
                    && without_last_slash(&live.src) != without_last_slash(src)
                {
                    return Err(ActionError::new(format!(
                        "{} is mounted on {path}, and not {src}",
                        live.src
                    ))
                    .help("unmount it first, with `state: unmounted`"));
                }
                let lacks_flag =
                    FLAGS.iter().any(|flag| wanted.has_option(flag) && !live.has_option(flag));
                let may_write = !wanted.has_option("ro") && !READ_ONLY_TYPES.contains(&&*live.kind);
                let old_options = listed.map_or("defaults", |listed| &listed.options);
                if lacks_flag || (may_write && live.has_option("ro")) || old_options != options {
                    let options =
                        format!("remount,{}{options}", if may_write { "rw," } else { "" });
                    commands.add(
                        format!("remount {path}"),
                        [quote_all(["mount", "-o", &options, src, path])],
                    );
                }
            }
            (MountState::Unmounted | MountState::Absent, Some(_)) => {
                commands.add(format!("unmount {path}"), [quote_all(["umount", path])]);
            }
            _ => {}
        }
        Ok(Change::of_commands(commands))
    }
}

impl StateAction for Mount {
    fn probe(&self) -> Option<Probe> {
        let arguments = quote_all([&self.entry.path, &self.entry.src]);
        Some(Probe::after([include_str!("probe.sh").into()], format!("probe {arguments}")))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let listed = answer
            .text("fstab")
            .lines()
            .filter_map(Entry::parse)
            .rfind(|it| self.entry.is_same_mount(it));
        self.change(answer, listed.as_ref())
    }

    fn check(&self, answer: &Answer, _: &CompareContext) -> Result<(), ActionError> {
        expect_no_change(self.change(answer, Some(&self.entry))?)
    }

    fn then(&self, _: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        if self.state == MountState::Unmounted {
            return Ok(Vec::new());
        }
        let edit =
            FstabEdit { entry: self.entry.clone(), is_wanted: self.state != MountState::Absent };
        Ok(vec![Box::new(EditFile::new(edit, "/etc/fstab", Default::default(), false)?)])
    }
}
