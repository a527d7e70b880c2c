//! What a step does.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use sortie_syntax::template::Dialect;
use sortie_syntax::{Data, Expr, Script, Text};

use crate::{ActionCall, Approver, Arg, ArgumentKind, Effect, Parse, Plan, ScopeId};

#[derive(Clone, Debug)]
pub enum Action {
    Group,
    /// A plan that is included in place. In the graph it is a group that holds the file's steps.
    Plan {
        scope: ScopeId,
    },
    /// A plan with an inventory of its own, compiled when it is reached.
    PlanWithInventory {
        plan: Arc<Plan>,
        with: IndexMap<String, Data>,
        inventory: Data,
    },
    /// `run` or `script`.
    Command(Box<Command>),
    /// An action that has a [`Declaration`](crate::Declaration).
    State(Box<ActionCall>),
    Wait(Box<WaitFor>),
    Ping,
    Reconnect,
    Reboot {
        command: Option<Script>,
    },
    Print(Data),
    Assert {
        that: Vec<Expr>,
        message: Option<Text>,
    },
    Approve {
        question: Text,
        by: Approver,
    },
}

impl Action {
    /// Whether it asks no host itself, so that a test can run it as it is.
    pub fn runs_as_written(&self) -> bool {
        matches!(self, Self::Print(_) | Self::Assert { .. } | Self::PlanWithInventory { .. })
            || matches!(self, Self::Wait(it) if matches!(**it, WaitFor::Time(_)))
    }

    /// The key that the action is written with.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Group => "steps",
            Self::Plan { .. } | Self::PlanWithInventory { .. } => "plan",
            Self::Command(command) if matches!(command.body, Body::File { .. }) => "script",
            Self::Command(_) => "run",
            Self::State(call) => call.declaration.name,
            Self::Wait(_) => "wait",
            Self::Ping => "ping",
            Self::Reconnect => "reconnect",
            Self::Reboot { .. } => "reboot",
            Self::Print(_) => "print",
            Self::Assert { .. } => "assert",
            Self::Approve { .. } => "approve",
        }
    }

    /// The path of the local file or folder that the action sends to the host.
    pub fn local_source(&self) -> Option<(&Text, SourceKind)> {
        match self {
            Self::Command(command) => match &command.body {
                Body::File { src, .. } => Some((src, SourceKind::File)),
                Body::Script(_) | Body::Argv(_) => None,
            },
            Self::State(call) => call.arguments.iter().find_map(|written| {
                let kind = match written.declared.kind {
                    ArgumentKind::LocalSource => SourceKind::FileOrFolder,
                    ArgumentKind::LocalTemplate => SourceKind::Template,
                    ArgumentKind::Name
                    | ArgumentKind::Content
                    | ArgumentKind::Path
                    | ArgumentKind::GuardedPath
                    | ArgumentKind::LocalOutput
                    | ArgumentKind::Script
                    | ArgumentKind::Value(..) => return None,
                };
                Some((written.text()?, kind))
            }),
            Self::Group
            | Self::Plan { .. }
            | Self::PlanWithInventory { .. }
            | Self::Wait(_)
            | Self::Ping
            | Self::Reconnect
            | Self::Reboot { .. }
            | Self::Print(_)
            | Self::Assert { .. }
            | Self::Approve { .. } => None,
        }
    }

    /// Whether the action is safe to start again when its outcome is unknown. `written` is the step's own `idempotent`,
    /// and `inherited` is the nearest one on the step or an enclosing group.
    pub(crate) fn is_idempotent(&self, written: Option<bool>, inherited: Option<bool>) -> bool {
        let by_nature = match self {
            Self::Command(command) if command.read_only => return true,
            Self::Command(_) | Self::Reboot { .. } => false,
            Self::State(call) => call.effect() != Effect::NotIdempotent,
            Self::Group
            | Self::Plan { .. }
            | Self::PlanWithInventory { .. }
            | Self::Wait(_)
            | Self::Ping
            | Self::Reconnect
            | Self::Print(_)
            | Self::Assert { .. }
            | Self::Approve { .. } => true,
        };
        if by_nature { written.unwrap_or(true) } else { inherited.unwrap_or(false) }
    }

    pub(crate) fn is_group(&self) -> bool {
        matches!(self, Self::Group | Self::Plan { .. })
    }

    /// Whether the action sends a template of which not all can be read before the run.
    pub(crate) fn has_unseen_template(&self) -> bool {
        matches!(self.local_source(), Some((_, SourceKind::Template)))
            && matches!(self, Self::State(call) if call.template.is_none())
            || self.seen_template().is_some_and(|it| it.unnamed().names)
    }

    /// Whether the action's template may read vars and params that it does not name, as one in Ansible's dialect
    /// does through the inventory's variables.
    pub(crate) fn has_hidden_reads(&self) -> bool {
        self.has_unseen_template()
            || self.seen_template().is_some_and(|it| it.dialect() == Dialect::Ansible)
    }

    pub fn seen_template(&self) -> Option<&Text> {
        if let Self::State(call) = self { call.seen_template() } else { None }
    }
}

/// What the path of a local source may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    File,
    FileOrFolder,
    Template,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub body: Body,
    pub stdin: Option<Text>,
    pub ok_codes: Vec<i32>,
    pub fail_if: Option<Expr>,
    pub changed_if: Option<Expr>,
    pub parse: Option<Parse>,
    pub read_only: bool,
}

#[derive(Clone, Debug)]
pub enum Body {
    Script(Script),
    Argv(Arg<Vec<String>>),
    File { src: Text, args: Option<Arg<Vec<String>>> },
}

#[derive(Clone, Debug)]
pub enum WaitFor {
    Time(Arg<Duration>),
    Port { port: Arg<u16>, host: Option<Text> },
    Url { url: Text, status: Option<Arg<Vec<u16>>> },
    Path(Text),
    Command(Script),
    Ssh,
}
