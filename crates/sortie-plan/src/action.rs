//! What a step does.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use sortie_syntax::{Data, Expr, Script, Text};

use crate::{
    Arg, FileState, Mode, PackageState, Parse, Pattern, Plan, Presence, ScopeId, ServiceState,
};

#[derive(Clone, Debug)]
pub enum Action {
    Group,
    /// A plan included in place: a group in the graph, which holds the file's steps.
    Plan {
        scope: ScopeId,
    },
    /// A plan with an inventory of its own, compiled when it is reached.
    PlanOn {
        plan: Arc<Plan>,
        with: IndexMap<String, Data>,
        inventory: Data,
    },
    /// `run` or `script`.
    Command(Box<Command>),
    Copy(Box<CopyFile>),
    Template(Box<CopyFile>),
    Fetch(Box<Fetch>),
    File(Box<File>),
    Line(Box<Line>),
    Package(Box<Package>),
    Service(Box<Service>),
    User(Box<User>),
    AuthorizedKey(Box<AuthorizedKey>),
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
    Approve(Text),
}

impl Action {
    /// The key that it is written with.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Group => "steps",
            Self::Plan { .. } | Self::PlanOn { .. } => "plan",
            Self::Command(command) if matches!(command.body, Body::File { .. }) => "script",
            Self::Command(_) => "run",
            Self::Copy(_) => "copy",
            Self::Template(_) => "template",
            Self::Fetch(_) => "fetch",
            Self::File(_) => "file",
            Self::Line(_) => "line",
            Self::Package(_) => "package",
            Self::Service(_) => "service",
            Self::User(_) => "user",
            Self::AuthorizedKey(_) => "authorized_key",
            Self::Wait(_) => "wait",
            Self::Ping => "ping",
            Self::Reconnect => "reconnect",
            Self::Reboot { .. } => "reboot",
            Self::Print(_) => "print",
            Self::Assert { .. } => "assert",
            Self::Approve(_) => "approve",
        }
    }

    /// The path of the local file or folder that it sends to the host.
    pub fn local_source(&self) -> Option<&Text> {
        match self {
            Self::Command(command) => match &command.body {
                Body::File { src, .. } => Some(src),
                _ => None,
            },
            Self::Copy(copy) | Self::Template(copy) => match &copy.from {
                Origin::Src(src) => Some(src),
                Origin::Content(_) => None,
            },
            _ => None,
        }
    }

    pub(crate) fn is_group(&self) -> bool {
        matches!(self, Self::Group | Self::Plan { .. })
    }

    /// Whether it sends a template file that can't be read before the run.
    pub(crate) fn has_unseen_template(&self) -> bool {
        matches!(self, Self::Template(copy) if copy.template.is_none())
            && self.local_source().is_some()
    }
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
pub struct Attributes {
    pub mode: Option<Arg<Mode>>,
    pub owner: Option<Text>,
    pub group: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct CopyFile {
    pub from: Origin,
    /// A `template` file with a constant path, parsed and checked.
    pub template: Option<Text>,
    pub dest: Text,
    pub attributes: Attributes,
    /// `%s` in it is the candidate file.
    pub validate: Option<Script>,
    pub backup: Option<Arg<bool>>,
    pub exclude: Option<Arg<Vec<String>>>,
    pub delete: Option<Arg<bool>>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Src(Text),
    Content(Text),
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub src: Text,
    pub dest: Text,
}

#[derive(Clone, Debug)]
pub struct File {
    pub path: Text,
    pub state: Option<Arg<FileState>>,
    pub target: Option<Text>,
    pub attributes: Attributes,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub path: Text,
    pub line: Option<Text>,
    pub matching: Option<Arg<Pattern>>,
    pub state: Option<Arg<Presence>>,
}

#[derive(Clone, Debug)]
pub struct Package {
    pub name: Option<Arg<Vec<String>>>,
    pub version: Option<Text>,
    pub state: Option<Arg<PackageState>>,
    pub update: Option<Arg<bool>>,
}

#[derive(Clone, Debug)]
pub struct Service {
    pub name: Text,
    pub state: Option<Arg<ServiceState>>,
    pub enabled: Option<Arg<bool>>,
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: Text,
    pub groups: Option<Arg<Vec<String>>>,
    pub shell: Option<Text>,
    pub home: Option<Text>,
    pub system: Option<Arg<bool>>,
    pub state: Option<Arg<Presence>>,
}

#[derive(Clone, Debug)]
pub struct AuthorizedKey {
    pub user: Option<Text>,
    pub key: Text,
    pub state: Option<Arg<Presence>>,
}

#[derive(Clone, Debug)]
pub enum WaitFor {
    Time(Arg<Duration>),
    Port { port: Arg<u16>, host: Option<Text> },
    Url { url: Text, status: Option<Arg<Vec<u16>>> },
    Path(Text),
    Ssh,
}
