//! The arguments of each action.

use std::path::Path;

use sortie_syntax::yaml::Node;
use sortie_syntax::{Diagnostic, Source, Text};

use super::Parser;
use super::reader::{Fields, Reader, several};
use crate::arg::{ExitCode, invalid};
use crate::keys::actions::{
    ASSERT, AUTHORIZED_KEY, COPY, FETCH, FILE, LINE, PACKAGE, REBOOT, SCRIPT, SERVICE, TEMPLATE,
    USER, WAIT,
};
use crate::plan::{MAX_PLAN_BYTES, local_path};
use crate::written::Role::{self, Body as Task};
use crate::{
    Action, Arg, Attributes, AuthorizedKey, Body, Command, CopyFile, Fetch, File, FileState, Line,
    Origin, Package, PackageState, Plan, Presence, ReadTemplate, Service, User, WaitFor,
};

impl Parser<'_, '_> {
    /// Any action but `steps` and `plan`.
    pub(super) fn action(&mut self, name: &str, step: &Fields) -> Option<Action> {
        let reader = &mut self.reader;
        let node = step.get(name)?;
        Some(match name {
            "run" | "script" => Action::Command(reader.command(name, node, step)?.into()),
            "copy" => Action::Copy(reader.copy(node)?.into()),
            "template" => Action::Template(
                reader.template(node, &mut self.plan, self.loader.templates)?.into(),
            ),
            "fetch" => Action::Fetch(reader.fetch(node)?.into()),
            "file" => Action::File(reader.file(node)?.into()),
            "line" => Action::Line(reader.line(node)?.into()),
            "package" => Action::Package(reader.package(node)?.into()),
            "service" => Action::Service(reader.service(node)?.into()),
            "user" => Action::User(reader.user(node)?.into()),
            "authorized_key" => Action::AuthorizedKey(reader.authorized_key(node)?.into()),
            "wait" => Action::Wait(reader.wait(node)?.into()),
            "ping" => reader.switch(name, node).map(|()| Action::Ping)?,
            "reconnect" => reader.switch(name, node).map(|()| Action::Reconnect)?,
            "reboot" => reader.reboot(node)?,
            "print" => Action::Print(reader.data(Some(node), Task)?),
            "assert" => reader.assert(node),
            "approve" => Action::Approve(reader.text(Some(node), Task)?),
            _ => unreachable!("`{name}` is declared as an action"),
        })
    }
}

/// The state of an action, unless a template decides it or it had an error.
fn fixed_state<T: crate::FromValue + Copy>(state: &Option<Arg<T>>) -> Option<T> {
    state.as_ref()?.fixed().copied()
}

// Each method reads all the arguments before it gives up for want of one, to report every error.
impl Reader {
    fn switch(&mut self, name: &str, node: &Node) -> Option<()> {
        if !self.literal::<bool>(Some(node))? {
            self.report(
                invalid(format!("`{name}` can only be true"))
                    .at(&node.span, "")
                    .help("to turn a step off, give it `if: false`"),
            );
        }
        Some(())
    }

    fn command(&mut self, name: &str, node: &Node, step: &Fields) -> Option<Command> {
        let body = if name == "script" {
            let (src, args) = match node.as_map().and_then(|_| self.fields(node, &SCRIPT)) {
                Some(fields) => {
                    (fields.get("src"), self.optional(Reader::arg, fields.get("args"), Task))
                }
                None => (Some(node), None),
            };
            self.path(src, Task).map(|src| Body::File { src, args })
        } else if let Some(argv) = node.as_list() {
            self.not_empty(Some(node));
            self.not_blank(argv.first());
            self.arg(Some(node), Task).map(Body::Argv)
        } else {
            self.script(Some(node), Task).map(Body::Script)
        };
        let read_only = self.literal(step.get("read_only")).unwrap_or(false);
        if read_only {
            self.refuse(
                step,
                "changed_if",
                "with `read_only`",
                "such a step never reports a change",
            );
        }
        let ok_codes = match step.get("ok_codes") {
            None => vec![0],
            codes => self.literals(codes).into_iter().map(|ExitCode(code)| code).collect(),
        };
        Some(Command {
            stdin: self.optional(Reader::content, step.get("stdin"), Task),
            fail_if: self.test(step.get("fail_if"), Role::Verdict),
            changed_if: self.test(step.get("changed_if"), Role::Verdict),
            parse: self.literal(step.get("parse")),
            ok_codes,
            read_only,
            body: body?,
        })
    }

    fn attributes(&mut self, fields: &Fields) -> Attributes {
        Attributes {
            mode: self.optional(Reader::arg, fields.get("mode"), Task),
            owner: self.optional(Reader::text, fields.get("owner"), Task),
            group: self.optional(Reader::text, fields.get("group"), Task),
        }
    }

    /// What `copy` and `template` share.
    fn upload(&mut self, fields: &Fields) -> Option<CopyFile> {
        let src = self.path(fields.get("src"), Task).map(Origin::Src);
        let content = self.content(fields.get("content"), Task).map(Origin::Content);
        let dest = self.path(fields.get("dest"), Task);
        if let Some(node) = fields.get("validate")
            && node.as_str().is_some_and(|text| !text.contains("%s") && !text.contains("{{"))
        {
            self.report(
                invalid("`validate` never looks at the new file")
                    .at(&node.span, "")
                    .help("write `%s` where its path goes, as in `visudo -cf %s`"),
            );
        }
        Some(CopyFile {
            attributes: self.attributes(fields),
            validate: self.optional(Reader::script, fields.get("validate"), Task),
            backup: self.optional(Reader::arg, fields.get("backup"), Task),
            template: None,
            exclude: None,
            delete: None,
            from: src.or(content)?,
            dest: dest?,
        })
    }

    fn copy(&mut self, node: &Node) -> Option<CopyFile> {
        let fields = self.fields(node, &COPY)?;
        self.only_with(&fields, "exclude", &["src"]);
        self.only_with(&fields, "delete", &["src"]);
        let exclude = self.optional(Reader::arg, fields.get("exclude"), Task);
        let delete = self.optional(Reader::arg, fields.get("delete"), Task);
        Some(CopyFile { exclude, delete, ..self.upload(&fields)? })
    }

    fn template(&mut self, node: &Node, plan: &mut Plan, read: ReadTemplate) -> Option<CopyFile> {
        let fields = self.fields(node, &TEMPLATE)?;
        let mut upload = self.upload(&fields)?;
        if let Origin::Src(src) = &upload.from
            && let Some(written) = src.as_literal()
            && let path = local_path(&plan.folder, written)
            // A missing file is reported with the hosts known, since a step may make it.
            && let Some(source) = read(&path)
        {
            let source = self.ok(source.map_err(|problem| problem.at(src.span(), "")))?;
            plan.templates.push((path, source.clone()));
            let template = self.ok(Text::file(source))?;
            self.record(template.clone(), Task);
            upload.template = Some(template);
        }
        Some(upload)
    }

    fn fetch(&mut self, node: &Node) -> Option<Fetch> {
        let fields = self.fields(node, &FETCH)?;
        let (src, dest) = (self.path(fields.get("src"), Task), self.path(fields.get("dest"), Task));
        Some(Fetch { src: src?, dest: dest? })
    }

    fn file(&mut self, node: &Node) -> Option<File> {
        let fields = self.fields(node, &FILE)?;
        let state = self.optional(Reader::arg, fields.get("state"), Task);
        match fixed_state(&state) {
            Some(FileState::Link) => self.require(&fields, &["target"]),
            Some(other) => {
                let here = format!("with `state: {other}`");
                self.refuse(&fields, "target", &here, "only a link has a target");
            }
            None => self.require(&fields, &["state", "target", "mode", "owner", "group"]),
        }
        if fixed_state(&state) == Some(FileState::Absent) {
            self.refuse_when_absent(&fields, &["mode", "owner", "group"]);
        }
        Some(File {
            state,
            target: self.optional(Reader::path, fields.get("target"), Task),
            attributes: self.attributes(&fields),
            path: self.path(fields.get("path"), Task)?,
        })
    }

    fn refuse_when_absent(&mut self, fields: &Fields, keys: &[&str]) {
        for key in keys {
            self.refuse(fields, key, "with `state: absent`", "remove it");
        }
    }

    fn line(&mut self, node: &Node) -> Option<Line> {
        let fields = self.fields(node, &LINE)?;
        let state = self.optional(Reader::arg, fields.get("state"), Task);
        let present = !fields.has("state") || fixed_state(&state) == Some(Presence::Present);
        self.require(&fields, if present { &["line"] } else { &["line", "match"] });
        let line = match present {
            true => self.content(fields.get("line"), Task),
            false => self.optional(Reader::content, fields.get("line"), Task),
        };
        if let Some(line) = &line
            && line
                .as_literal()
                .is_some_and(|text| text.trim_end_matches(['\r', '\n']).contains('\n'))
        {
            let problem = invalid("`line` holds several lines").at(line.span(), "");
            self.report(problem.help("give each its own step, or use `foreach`"));
        }
        Some(Line {
            state,
            line,
            matching: self.optional(Reader::arg, fields.get("match"), Task),
            path: self.path(fields.get("path"), Task)?,
        })
    }

    fn package(&mut self, node: &Node) -> Option<Package> {
        let Some(fields) = node.as_map().and_then(|_| self.fields(node, &PACKAGE)) else {
            let name = Some(self.words(Some(node), Task)?.required());
            return Some(Package { name, version: None, state: None, update: None });
        };
        self.require(&fields, &["name", "update"]);
        if fields.has("update") {
            self.only_with(&fields, "state", &["name"]);
            self.only_with(&fields, "version", &["name"]);
        }
        let name = match fields.has("update") {
            true => self.optional(Reader::words, fields.get("name"), Task),
            false => self.words(fields.get("name"), Task).map(Arg::required),
        };
        let state = self.optional(Reader::arg, fields.get("state"), Task);
        let fixed =
            if fields.has("state") { fixed_state(&state) } else { Some(PackageState::Present) };
        if let Some(state @ (PackageState::Latest | PackageState::Absent)) = fixed {
            let here = format!("with `state: {state}`");
            self.refuse(&fields, "version", &here, "only `present` installs one version");
        }
        if let Some(name) = &name
            && name.fixed().is_some_and(|names| names.iter().any(|name| name == "*"))
            && fixed.is_some_and(|state| state != PackageState::Latest)
        {
            self.report(
                invalid("`*` stands for every package, and needs `state: latest`")
                    .at(name.span(), ""),
            );
        }
        Some(Package {
            name,
            state,
            version: self.optional(Reader::text, fields.get("version"), Task),
            update: self.optional(Reader::arg, fields.get("update"), Task),
        })
    }

    fn service(&mut self, node: &Node) -> Option<Service> {
        let fields = self.fields(node, &SERVICE)?;
        self.require(&fields, &["state", "enabled"]);
        Some(Service {
            state: self.optional(Reader::arg, fields.get("state"), Task),
            enabled: self.optional(Reader::arg, fields.get("enabled"), Task),
            name: self.text(fields.get("name"), Task)?,
        })
    }

    fn user(&mut self, node: &Node) -> Option<User> {
        let fields = self.fields(node, &USER)?;
        let state = self.optional(Reader::arg, fields.get("state"), Task);
        if fixed_state(&state) == Some(Presence::Absent) {
            self.refuse_when_absent(&fields, &["groups", "shell", "home", "system"]);
        }
        Some(User {
            state,
            groups: self.optional(Reader::arg, fields.get("groups"), Task),
            shell: self.optional(Reader::text, fields.get("shell"), Task),
            home: self.optional(Reader::path, fields.get("home"), Task),
            system: self.optional(Reader::arg, fields.get("system"), Task),
            name: self.text(fields.get("name"), Task)?,
        })
    }

    fn authorized_key(&mut self, node: &Node) -> Option<AuthorizedKey> {
        let fields = self.fields(node, &AUTHORIZED_KEY)?;
        Some(AuthorizedKey {
            user: self.optional(Reader::text, fields.get("user"), Task),
            state: self.optional(Reader::arg, fields.get("state"), Task),
            key: self.text(fields.get("key"), Task)?,
        })
    }

    fn wait(&mut self, node: &Node) -> Option<WaitFor> {
        let Some(fields) = node.as_map().and_then(|_| self.fields(node, &WAIT)) else {
            return self.arg(Some(node), Task).map(WaitFor::Time);
        };
        self.only_with(&fields, "host", &["port"]);
        self.only_with(&fields, "status", &["url"]);
        self.not_empty(fields.get("status"));
        let host = self.optional(Reader::text, fields.get("host"), Task);
        let status = self.optional(Reader::arg::<Vec<u16>>, fields.get("status"), Task);
        if let Some(status) = &status
            && status.fixed().into_iter().flatten().any(|code| !(100..600).contains(code))
        {
            self.report(invalid("an HTTP status is from 100 to 599").at(status.span(), ""));
        }
        let port = self.arg(fields.get("port"), Task).map(|port| WaitFor::Port { port, host });
        let url = self.text(fields.get("url"), Task).map(|url| WaitFor::Url { url, status });
        let path = self.path(fields.get("path"), Task).map(WaitFor::Path);
        let ssh =
            fields.get("ssh").and_then(|node| self.switch("ssh", node)).map(|()| WaitFor::Ssh);
        port.or(url).or(path).or(ssh)
    }

    fn reboot(&mut self, node: &Node) -> Option<Action> {
        let command = match node.as_map().and_then(|_| self.fields(node, &REBOOT)) {
            Some(fields) => self.optional(Reader::script, fields.get("command"), Task),
            None => self.switch("reboot", node).map(|()| None)?,
        };
        Some(Action::Reboot { command })
    }

    fn assert(&mut self, node: &Node) -> Action {
        let (tests, message) = match node.as_map().and_then(|_| self.fields(node, &ASSERT)) {
            Some(fields) => (
                fields.get("that"),
                self.optional(Reader::text, fields.get("message"), Role::OnDemand),
            ),
            None => (Some(node), None),
        };
        self.not_empty(tests);
        // One test may guard the next, which is evaluated only if it holds.
        let roles = std::iter::once(Task).chain(std::iter::repeat(Role::OnDemand));
        let tests = several(tests).iter().zip(roles);
        let that = tests.filter_map(|(node, role)| self.test(Some(node), role)).collect();
        Action::Assert { that, message }
    }
}

/// Unlike a plan, a template keeps its line endings.
pub fn read_template(path: &Path) -> Result<std::sync::Arc<Source>, Diagnostic> {
    let here = std::env::current_dir().unwrap_or_default();
    let name = path.strip_prefix(&here).unwrap_or(path).display().to_string();
    if path.metadata().is_ok_and(|found| found.len() > MAX_PLAN_BYTES) {
        let limit = MAX_PLAN_BYTES >> 20;
        let message = format!("the template {name} is larger than the limit of {limit} MiB");
        return Err(Diagnostic::error("source::too_large", message)
            .help("`copy` sends a file of any size as it is"));
    }
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Source::new(name, text)),
        Err(error) => {
            let message = format!("cannot read the template {name}: {error}");
            Err(Diagnostic::error("plan::unreadable_file", message)
                .help("a template is UTF-8 text; `copy` sends any file as it is"))
        }
    }
}
