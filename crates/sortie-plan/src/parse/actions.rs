//! The arguments of the built-in actions.

use sortie_syntax::yaml::Node;

use super::Parser;
use crate::arg::{ExitCode, invalid};
use crate::keys::actions::{APPROVE, ASSERT, REBOOT, SCRIPT, WAIT};
use crate::reader::{Fields, Reader, several};
use crate::uses::Role::{self, Body as Task};
use crate::{Action, Approver, Body, Command, WaitFor};

impl Parser<'_, '_> {
    /// Reads any action except `steps` and `plan`.
    pub(super) fn action(&mut self, name: &str, step: &Fields) -> Option<Action> {
        let reader = &mut self.reader;
        let node = step.get(name)?;
        Some(match name {
            "run" | "script" => Action::Command(reader.command(name, node, step)?.into()),
            "wait" => Action::Wait(reader.wait(node)?.into()),
            "ping" => reader.switch(name, node).map(|()| Action::Ping)?,
            "reconnect" => reader.switch(name, node).map(|()| Action::Reconnect)?,
            "reboot" => reader.reboot(node)?,
            "print" => Action::Print(reader.data(Some(node), Task)?),
            "assert" => reader.assert(node),
            "approve" => reader.approve(node)?,
            _ => Action::State(self.state_action(self.loader.actions.find(name)?, node)?.into()),
        })
    }
}

// To report every error, each method reads all the arguments before it gives up on a missing one.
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
            fail_if: self.test(step.get("fail_if"), Role::ResultTest),
            changed_if: self.test(step.get("changed_if"), Role::ResultTest),
            parse: self.literal(step.get("parse")),
            ok_codes,
            read_only,
            body: body?,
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
        let command = self.script(fields.get("command"), Task).map(WaitFor::Command);
        port.or(url).or(path).or(command).or(ssh)
    }

    fn reboot(&mut self, node: &Node) -> Option<Action> {
        let command = match node.as_map().and_then(|_| self.fields(node, &REBOOT)) {
            Some(fields) => self.optional(Reader::script, fields.get("command"), Task),
            None => self.switch("reboot", node).map(|()| None)?,
        };
        Some(Action::Reboot { command })
    }

    fn approve(&mut self, node: &Node) -> Option<Action> {
        let (question, by) = match node.as_map().and_then(|_| self.fields(node, &APPROVE)) {
            Some(fields) => (fields.get("question"), self.literal(fields.get("by"))),
            None => (Some(node), None),
        };
        Some(Action::Approve {
            question: self.text(question, Task)?,
            by: by.unwrap_or(Approver::Anyone),
        })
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
        // One test may guard the next, which is evaluated only if the first holds.
        let roles = std::iter::once(Task).chain(std::iter::repeat(Role::OnDemand));
        let tests = several(tests).iter().zip(roles);
        let that = tests.filter_map(|(node, role)| self.test(Some(node), role)).collect();
        Action::Assert { that, message }
    }
}
