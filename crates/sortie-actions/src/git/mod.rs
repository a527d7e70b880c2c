//! `git`: keeps a checkout at a ref, or a bare copy up to date.

pub mod arguments;
mod remote;

use serde_json::{Value as Json, json};
use sortie_remote::path_word;
use sortie_syntax::shell::{quote, quote_all};

use crate::action::{Change, Prepared, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::shell::{SCRATCH, assign};
use crate::step::StepContext;
use arguments::Arguments;
use remote::{Remote, Target, default_branch, is_commit, refs};

/// Marks what sortie has checked out, which is no local commit even after the branch is rewritten upstream.
const MARK: &str = "git update-ref refs/sortie/checked-out HEAD";

struct Git {
    arguments: Arguments,
    wanted: String,
    /// Shell code that defines the functions of git.sh.
    functions: String,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Remote { url, origin, user, password } = Remote::new(&arguments.repo);
    let wanted = arguments.r#ref.as_deref().unwrap_or("HEAD").trim().to_owned();
    step.check_host_path(&arguments.dest, false)?;
    if url.is_empty() || url.starts_with('-') || arguments.dest.text.is_empty() {
        return Err(ActionError::new("`repo` must be a URL or a path, and `dest` a path"));
    }
    let is_odd = |c: char| c.is_whitespace() || "~^:?*[\\".contains(c);
    if wanted.is_empty() || wanted.starts_with(['-', '+']) || wanted.contains(is_odd) {
        return Err(ActionError::new(format!("`{wanted}` is not a branch, a tag or a commit")));
    }
    let variables = assign([
        ("repo", &url),
        ("origin", &origin),
        ("SORTIE_GIT_USER", &user),
        ("SORTIE_GIT_PASSWORD", &password),
        ("bare", &arguments.bare.to_string()),
        ("accepts_host_key", &arguments.accept_host_key.to_string()),
    ]);
    let functions =
        format!("{variables}dest={}\n{}", path_word(&arguments.dest.text), include_str!("git.sh"));
    Ok(Box::new(Git { arguments, wanted, functions }))
}

fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

impl Git {
    fn fetch(&self, refspecs: &[&str]) -> String {
        let depth = self
            .arguments
            .depth
            .filter(|&depth| depth > 0)
            .map(|depth| format!(" --depth {depth}"));
        format!("git fetch -q{} origin {}", depth.unwrap_or_default(), quote_all(refspecs))
    }

    /// The commands that lead into the repository, and make it first if that is needed.
    fn enter(&self, answer: &Answer) -> Vec<String> {
        let (dest, repo) = (quote(&answer.text("dest")), quote(&answer.text("repo")));
        let init =
            format!("git init -q{} {dest}", if self.arguments.bare { " --bare" } else { "" });
        let origin = match answer.texts("origin").next() {
            None => Some(format!("git remote add origin {repo}")),
            Some(_) => answer.has("moved").then(|| format!("git remote set-url origin {repo}")),
        };
        [(!answer.has("repository")).then_some(init), Some(format!("cd {dest}")), origin]
            .into_iter()
            .flatten()
            .collect()
    }

    fn copy_refs(&self, answer: &Answer, commands: &mut Commands) {
        let (listing, own) = (answer.text("refs"), answer.text("own_refs"));
        let (own, is_copied) = (refs(&own), |name: &str| {
            name.starts_with("refs/heads/") || name.starts_with("refs/tags/")
        });
        let differing = refs(&listing)
            .into_iter()
            .filter(|&(name, commit)| is_copied(name) && own.get(name) != Some(&commit));
        let count = differing.filter(|(name, _)| !name.ends_with("^{}")).count();
        if count == 0 && answer.has("repository") && !answer.has("moved") {
            return;
        }
        let force = if self.arguments.force { "+" } else { "" };
        let [heads, tags] =
            ["heads", "tags"].map(|kind| format!("{force}refs/{kind}/*:refs/{kind}/*"));
        let head = default_branch(&listing)
            .map(|branch| quote_all(["git", "symbolic-ref", "HEAD", branch]));
        let lines = self
            .enter(answer)
            .into_iter()
            .chain([self.fetch(&[&heads, &tags]).replacen(" -q", "", 1)])
            .chain(head);
        commands.add(
            format!("update {} (branches and tags that differ: {count})", answer.text("dest")),
            lines,
        );
    }

    /// Fails if local work would be lost. Files that git does not track are never removed.
    fn refuse_local_work(
        &self,
        answer: &Answer,
        target: &Target,
        moves: bool,
    ) -> Result<(), ActionError> {
        let is_lost = |name: &str| name == "HEAD" || Some(name) == target.name.as_deref();
        let found = match answer.text("modified").lines().next().and_then(|line| line.get(3..)) {
            Some(file) => format!("local changes, such as to {file}"),
            None if moves && answer.texts("unpushed").any(|name| is_lost(&name)) => {
                "local commits".to_owned()
            }
            None if answer.has("unpushed_in_submodule") => {
                "local commits in a submodule".to_owned()
            }
            None => return Ok(()),
        };
        Err(ActionError::new(format!("{} has {found}", answer.text("dest")))
            .help("`force: true` discards them"))
    }

    fn check_out(&self, answer: &Answer, commands: &mut Commands) -> Result<(), ActionError> {
        let Arguments { force, submodules, depth, .. } = self.arguments;
        let (target, head) =
            (Target::find(&answer.text("refs"), &self.wanted)?, answer.text("head"));
        let is_on_branch =
            target.branch().is_none() || target.name.as_deref() == Some(&answer.text("branch"));
        let moves = !head.starts_with(&target.commit) || !is_on_branch;
        if !force {
            self.refuse_local_work(answer, &target, moves)?;
        }
        let (dest, to) =
            (answer.text("dest"), format!("{} ({})", self.wanted, short(&target.commit)));
        let summary = match &*head {
            "" => format!("check out {to} in {dest}"),
            _ if moves => format!("move {dest} from {} to {to}", short(&head)),
            _ if answer.has("modified") => format!("discard the local changes in {dest}"),
            _ if answer.has("moved") => format!("change the origin of {dest}"),
            _ if submodules && answer.has("stale_submodules") => {
                format!("update the submodules of {dest}")
            }
            _ => return Ok(()),
        };
        let mut lines = self.enter(answer);
        lines.extend((!head.is_empty() && !answer.has("unpushed")).then(|| MARK.to_owned()));
        let (fetch, start) = match (&target.name, target.branch()) {
            (Some(name), Some(branch)) => {
                let tracked = format!("refs/remotes/origin/{branch}");
                (self.fetch(&[&format!("+{name}:{tracked}")]), quote_all(["-B", branch, &tracked]))
            }
            (Some(name), None) if name.starts_with("refs/tags/") => {
                (self.fetch(&[&format!("+{name}:{name}")]), quote_all(["--detach", name]))
            }
            (Some(name), None) => (self.fetch(&[name]), "--detach FETCH_HEAD".to_owned()),
            (None, _) if depth.is_some() && !is_commit(&target.commit, 40) => {
                return Err(ActionError::new("with `depth`, a commit must be written in full"));
            }
            (None, _) => {
                let all = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
                let fetch =
                    if depth.is_some() { self.fetch(&[&target.commit]) } else { self.fetch(&all) };
                (
                    format!("{fetch}\nexpect_commit {}", target.commit),
                    format!("--detach {}", target.commit),
                )
            }
        };
        let care = if force { "--force" } else { "--no-overwrite-ignore" };
        lines.extend([fetch, format!("git checkout -q {care} {start} --"), MARK.to_owned()]);
        if submodules {
            let force = if force { " --force" } else { "" };
            lines.push(format!("[ ! -f .gitmodules ] || {{ git submodule -q sync --recursive && git submodule -q update --init --recursive{force}; }}"));
        }
        commands.add(summary, lines);
        Ok(())
    }

    fn is_left_alone(&self, answer: &Answer) -> bool {
        !self.arguments.update && answer.has("head")
    }
}

impl StateAction for Git {
    fn probe(&self) -> Option<Probe> {
        let Self { arguments, wanted, functions } = self;
        let scratch = if arguments.accept_host_key { SCRATCH } else { "" };
        Some(Probe::new(format!(
            "{scratch}{functions}probe {} {}",
            arguments.update,
            quote(wanted)
        )))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let mut commands = Commands::default();
        commands.setup = format!("{}begin_change\n", self.functions);
        match self.arguments.bare {
            _ if self.is_left_alone(answer) => {}
            true => self.copy_refs(answer, &mut commands),
            false => self.check_out(answer, &mut commands)?,
        }
        Ok(Change::of_commands(commands))
    }

    /// The server is not asked again, since its branch may have moved on.
    fn check_probe(&self, _: Option<&Answer>) -> Option<Probe> {
        Some(Probe::new(format!("{}describe_checkout", self.functions)))
    }

    fn check(&self, answer: &Answer, _: &CompareContext) -> Result<(), ActionError> {
        match answer.has(if self.arguments.bare { "repository" } else { "head" }) {
            true => Ok(()),
            false => Err(ActionError::new("git reported success, but there is no checkout")),
        }
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        let head = answer.text("head");
        let target =
            answer.texts("refs").next().and_then(|refs| Target::find(&refs, &self.wanted).ok());
        let coming = target.map(|target| target.commit).filter(|commit| !head.starts_with(commit));
        Ok(Some(json!({"commit": coming.as_deref().unwrap_or(&head)})))
    }
}
