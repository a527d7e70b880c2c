//! A random plan, and the files that it is written to.

use std::collections::BTreeMap;

use fastrand::Rng;
use sortie_tests::Project;

/// The plan's hosts.
pub const HOSTS: [&str; 2] = ["ant", "bee"];
/// The host of every step that has its own `targets`.
pub const OWN_HOST: &str = "db";
pub const ITEMS: [&str; 2] = ["a", "b"];
pub const NO_ITEM: &str = "-";

/// What a command logs, as `w7`. A group's `always` logs the group's word, and its `on_failure` logs `u7`.
pub type Word = u32;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    /// A command whose version is in its text.
    Run,
    /// A command whose version is in a local file.
    Script,
    /// A command whose version is in the inventory.
    Variable,
    #[default]
    Group,
    Include,
}

#[derive(Clone, Default)]
pub struct Step {
    pub word: Word,
    pub kind: Kind,
    /// The `id` or `name` key, with a comma after it.
    pub label: String,
    pub steps: Vec<Step>,
    pub foreach: bool,
    pub lock: bool,
    pub own_targets: bool,
    pub on_failure: bool,
    pub always: bool,
}

/// A command, with what the steps around it mean for it.
#[derive(Clone, Default)]
pub struct Command {
    pub word: Word,
    pub loops: u32,
    pub locks: u32,
    pub own_targets: bool,
    pub has_handlers: bool,
    pub is_always: bool,
    /// The groups whose `on_failure` undoes it.
    pub undone_by: Vec<Word>,
}

impl Command {
    pub fn tasks(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let hosts = if self.own_targets { &[OWN_HOST][..] } else { &HOSTS };
        let items = if self.loops > 0 { &ITEMS[..] } else { &[NO_ITEM] };
        hosts.iter().flat_map(|&host| items.iter().map(move |&item| (host, item)))
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub top: Step,
    /// A word that is not here is at version 0.
    pub versions: BTreeMap<Word, u32>,
    /// The steps that an edit may put back.
    pub removed: Vec<Step>,
    /// How many commands have ever been written with each word, beyond the first.
    pub duplicates: BTreeMap<Word, usize>,
}

/// Makes steps. No word or label is ever given out twice.
pub struct Author {
    pub random: Rng,
    count: u32,
}

impl Author {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), count: 0 }
    }

    pub fn one_in(&mut self, cases: u8) -> bool {
        self.random.u8(..cases) == 0
    }

    pub fn plan(&mut self) -> Plan {
        loop {
            let mut top = Step { steps: self.steps(2..6, 2), ..self.step(Kind::Group) };
            (top.on_failure, top.always) = (self.one_in(8), self.one_in(8));
            let plan = Plan { top, ..Plan::default() };
            if plan.is_valid() {
                return plan;
            }
        }
    }

    fn steps(&mut self, count: std::ops::Range<u8>, depth: u8) -> Vec<Step> {
        let count = self.random.u8(count);
        let mut step = || match depth > 0 && self.one_in(3) {
            true => {
                let steps = self.steps(1..4, depth - 1);
                self.wrapper(steps)
            }
            false => self.command(),
        };
        (0..count).map(|_| step()).collect()
    }

    pub fn command(&mut self) -> Step {
        let kind = [Kind::Run, Kind::Run, Kind::Script, Kind::Variable][self.random.usize(..4)];
        Step { foreach: self.one_in(10), own_targets: self.one_in(8), ..self.step(kind) }
    }

    pub fn wrapper(&mut self, steps: Vec<Step>) -> Step {
        let (is_group, foreach, lock) = (!self.one_in(4), self.one_in(4), self.one_in(4));
        let (on_failure, always) = (is_group && self.one_in(3), is_group && self.one_in(4));
        let step = self.step(if is_group { Kind::Group } else { Kind::Include });
        Step { steps, foreach, lock, on_failure, always, ..step }
    }

    fn step(&mut self, kind: Kind) -> Step {
        self.count += 1;
        let mut step = Step { word: self.count, kind, ..Step::default() };
        self.rename(&mut step);
        step
    }

    /// Every title holds its step's word, so that a message can be traced to the step.
    pub fn rename(&mut self, step: &mut Step) {
        self.count += 1;
        let letter = if step.holds_steps() { 'g' } else { 'w' };
        step.label = match self.random.u8(..3) {
            0 => format!("id: {letter}{}_{}, ", step.word, self.count),
            1 => format!("name: {letter}{} no {}, ", step.word, self.count),
            _ => String::new(),
        };
    }
}

impl Step {
    pub fn holds_steps(&self) -> bool {
        matches!(self.kind, Kind::Group | Kind::Include)
    }

    /// Lists the commands in the step, but for those of `on_failure`.
    pub fn commands(&self, around: &Command) -> Vec<Command> {
        let mut own = Command { word: self.word, own_targets: self.own_targets, ..around.clone() };
        own.loops += u32::from(self.foreach);
        own.locks += u32::from(self.lock);
        own.has_handlers |= self.on_failure || self.always;
        let mut commands = Vec::from_iter(
            (!self.holds_steps() || self.always)
                .then(|| Command { is_always: self.always, ..own.clone() }),
        );
        own.undone_by.extend(self.on_failure.then_some(self.word));
        commands.extend(self.steps.iter().flat_map(|step| step.commands(&own)));
        commands
    }

    fn has_empty_list(&self) -> bool {
        self.holds_steps() && (self.steps.is_empty() || self.steps.iter().any(Self::has_empty_list))
    }
}

impl Plan {
    pub fn commands(&self) -> Vec<Command> {
        self.top.commands(&Command::default())
    }

    pub fn version(&self, word: Word) -> u32 {
        self.versions.get(&word).copied().unwrap_or(0)
    }

    /// Locks don't nest, a step with its own `targets` is a barrier, and the log has room for one item.
    pub fn is_valid(&self) -> bool {
        let fits = |it: &Command| {
            let most = if it.own_targets { 0 } else { 1 };
            it.loops <= most && it.locks <= most
        };
        !self.top.has_empty_list() && self.commands().iter().all(fits)
    }

    /// Writes the plan with all its files, and returns the plans' text.
    pub fn write(&self, project: &Project, lock: &str) -> String {
        let variables = self.commands().into_iter().map(|it| it.word);
        let variables = variables.map(|word| (format!("v{word}"), self.version(word)));
        let variables = serde_json::to_string(&BTreeMap::from_iter(variables)).unwrap();
        project.write("group_vars/all.yaml", variables);
        let mut writer = Writer { plan: self, project, lock, included: String::new() };
        let text = format!(
            "{{targets: web, max_failures: 100%, env: {{T: '{}', H: '{{{{ host.name }}}}'}},\n{}}}\n",
            project.path("tool").display(),
            writer.lists(&self.top, "")
        );
        project.write("plan.yaml", &text);
        text + &writer.included
    }
}

struct Writer<'a> {
    plan: &'a Plan,
    project: &'a Project,
    lock: &'a str,
    included: String,
}

impl Writer<'_> {
    fn lists(&mut self, group: &Step, indent: &str) -> String {
        let (word, indent) = (group.word, format!("{indent}  "));
        let steps = group.steps.iter().map(|it| format!("\n{indent}{},", self.step(it, &indent)));
        let mut text = format!("steps: [{}]", steps.collect::<String>());
        if group.on_failure {
            text += &format!(",\n{indent}on_failure: [{{run: 'W=u{word}; V=0; . $T'}}]");
        }
        if group.always {
            let version = self.plan.version(word);
            text += &format!(",\n{indent}always: [{{run: 'W=w{word}; V={version}; . $T'}}]");
        }
        text
    }

    fn step(&mut self, step: &Step, indent: &str) -> String {
        let (word, version) = (step.word, self.plan.version(step.word));
        let action = match step.kind {
            Kind::Run => format!("run: 'W=w{word}; V={version}; . $T'"),
            Kind::Variable => format!("run: 'W=w{word}; V={{{{ host.vars.v{word} }}}}; . $T'"),
            Kind::Script => {
                let script = format!("#!/bin/sh\nW=w{word}; V={version}; . $T\n");
                self.project.write(format!("w{word}.sh"), script);
                format!("script: w{word}.sh")
            }
            Kind::Group => self.lists(step, indent),
            Kind::Include => {
                let text = format!("{{{}}}\n", self.lists(step, ""));
                self.project.write(format!("g{word}.yaml"), &text);
                self.included += &format!("# g{word}.yaml\n{text}");
                format!("plan: g{word}.yaml")
            }
        };
        let settings = [
            (
                step.foreach,
                format!("foreach: [{}], env: {{I: '{{{{ item }}}}'}}, ", ITEMS.join(", ")),
            ),
            (step.lock, format!("lock: '{}-{{{{ host.name }}}}', ", self.lock)),
            (step.own_targets, format!("targets: {OWN_HOST}, ")),
        ];
        let settings: String = settings.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        format!("{{{}{settings}{action}}}", step.label)
    }
}
