//! Joins a test file with its plan and its inventory, and finds its mistakes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_inventory::{LoadOptions, LoadedSources};
use sortie_plan::test_file::{self, Expectation, Name, Rendered, Spanned, TestFile};
use sortie_plan::{Action, Given, Graph, MAX_PLAN_BYTES, Params, Plan, WaitFor};
use sortie_project::config::Config;
use sortie_project::paths::canonical;
use sortie_project::{Compiled, Inputs, Options, Recipe, Work, inputs, load_plan};
use sortie_syntax::vault::{Keyring, Vault, WhenLocked};
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use crate::case::Case;
use crate::names::{Expected, Found, Names};
use crate::scenario;

/// The cases of one file.
pub struct Suite {
    pub path: PathBuf,
    pub cases: Vec<Case>,
}

impl Suite {
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let file = TestFile::parse(&Source::read(path, MAX_PLAN_BYTES)?, folder)?;
        let plan = load_plan(&file.plan.value).map_err(|errors| {
            let locate =
                |it: Diagnostic| if it.labels.is_empty() { it.at(&file.plan.span, "") } else { it };
            errors.into_iter().map(locate).collect::<Diagnostics>()
        })?;
        if plan.ambiguities.has_errors() {
            return Err(plan.ambiguities.clone());
        }
        // A case must end the same way from any folder of its project.
        let project = Config::nearest([Some(&canonical(&plan.folder)), None])?;
        let is_elsewhere = project.path().is_some() && project.folder != canonical(Path::new("."));
        let mut options = Options::default();
        options.folder = is_elsewhere.then_some(project.folder);

        let (mut cases, mut errors) = (Vec::new(), Vec::<Diagnostic>::new());
        for case in &file.cases {
            match bind(case, &file, &plan, &options) {
                Ok(case) => cases.push(case),
                Err(found) => errors.extend(found),
            }
        }
        // What the cases share would be reported for each.
        let mut seen = std::collections::HashSet::new();
        errors.retain(|it| {
            let place = it.labels.first().map(|it| (it.file.clone(), it.line, it.column));
            seen.insert((it.message.clone(), place))
        });
        if errors.is_empty() {
            Ok(Self { path: path.to_owned(), cases })
        } else {
            Err(errors.into_iter().collect())
        }
    }
}

fn bind(
    case: &test_file::Case,
    file: &TestFile,
    plan: &Arc<Plan>,
    options: &Options,
) -> Result<Case, Diagnostics> {
    let params = params(case, plan)?;
    let compiled = compile(file, plan, params, options).map_err(|errors| {
        errors.into_iter().map(|it| it.at(&case.name.span, "in this case")).collect::<Diagnostics>()
    })?;
    let (names, mut given) = (Names::of(&compiled.program), scenario::Given::default());
    let mut errors = Diagnostics::new();
    for written in &case.given {
        errors.extend(given.add(written, &names, &compiled.program).err());
    }
    let mut expect = Vec::new();
    for Spanned { value, span } in &case.expect {
        match expectation(value, &names, &compiled) {
            Ok(value) => expect.push(Spanned { value, span: span.clone() }),
            Err(error) => errors.push(error),
        }
    }
    if errors.has_errors() {
        return Err(errors);
    }
    let (name, for_every_failure) = (case.name.clone(), case.for_every_failure);
    let recipe = Recipe::new(Work::Plan(plan.path.clone()), options)?;
    Ok(Case { name, recipe, compiled, names, given, for_every_failure, expect })
}

fn params(case: &test_file::Case, plan: &Plan) -> Result<Params, Diagnostics> {
    let (mut given, mut errors) = (Vec::new(), Diagnostics::new());
    for (name, value) in &case.params {
        let one = [(name.value.clone(), Given::Typed(value.value.clone()))];
        let span = if plan.params.contains_key(&name.value) { &value.span } else { &name.span };
        errors.extend(plan.bind_partly(&one).err().into_iter().flatten().map(|it| it.at(span, "")));
        given.extend(one);
    }
    if errors.has_errors() {
        return Err(errors);
    }
    plan.bind(&given).map_err(|missing| {
        let explain =
            |it: Diagnostic| it.at(&case.name.span, "in this case").help("give it in `params`");
        missing.into_iter().map(explain).collect()
    })
}

fn compile(
    file: &TestFile,
    plan: &Arc<Plan>,
    params: Params,
    options: &Options,
) -> Result<Compiled, Diagnostics> {
    let config = inputs::config_of(options, Some(plan))?;
    let sources = match file.inventory.is_empty() {
        true => inputs::sources(options, &config, None, Some((plan, &params)))?,
        false => file.inventory.clone(),
    };
    let vault = Arc::new(Vault::new(WhenLocked::StandIn, || Ok(Keyring::default())));
    let load = LoadOptions { vault, files_only: true, ..config.load_options(options)? };
    let folders = inputs::vars_folders(options, &config, Some(plan));
    let inventory = LoadedSources::read(&sources, &load).finish(&folders)?;
    let mut inputs = Inputs::new(plan.clone(), params, inventory);
    inputs.options = config.complete(options);
    inputs.compile()
}

fn expectation(
    written: &Expectation,
    names: &Names,
    compiled: &Compiled,
) -> Result<Expected, Diagnostic> {
    let on = |hosts: &Option<_>, step: Option<&Found>| {
        hosts.as_ref().map(|hosts| names.hosts(hosts, step)).transpose()
    };
    let step_on = |(name, hosts): &(_, _)| {
        let step = names.step(name)?;
        on(hosts, Some(&step)).map(|hosts| (step, hosts))
    };
    Ok(match written {
        Expectation::Status(end) => Expected::Status(*end),
        Expectation::HostsEnd(hosts, end) => Expected::HostsEnd(names.hosts(hosts, None)?, *end),
        Expectation::Step(name, verb, hosts) => {
            let step = names.step(name)?;
            let hosts = names.hosts(hosts, Some(&step))?;
            Expected::Step(step, *verb, hosts)
        }
        Expectation::That { condition, hosts, inside } => {
            let group = inside.as_ref().map(|name| group(name, names)).transpose()?;
            let id = group.as_ref().map_or(Graph::ROOT, |it| it.id);
            compiled.program.check_reads_inside(id, condition.references()).map_err(|mut error| {
                if ["plan::unreadable_step", "plan::unknown_step"].contains(&&*error.code) {
                    let way = "for a step in a loop or an included plan, write `that: {in: GROUP, that: …}`";
                    error.help = Some(error.help.into_iter().chain([way.into()]).collect::<Vec<_>>().join("; "));
                }
                error
            })?;
            Expected::That {
                condition: condition.clone(),
                hosts: on(hosts, group.as_ref())?,
                inside: group,
            }
        }
        Expectation::Text { of, step: name, hosts, how, text } => {
            let (step, hosts) = step_on(&(name.clone(), hosts.clone()))?;
            if !renders(&step.step().action, *of) {
                let message = format!("`{}` has no {of}", name.value);
                return Err(Diagnostic::error("test::step", message).at(&name.span, ""));
            }
            Expected::Text { of: *of, step, hosts, how: *how, text: text.clone() }
        }
        Expectation::Before([first, second]) => {
            Expected::Before([step_on(first)?, step_on(second)?])
        }
        Expectation::MostAtOnce(name, most) => Expected::MostAtOnce(names.step(name)?, *most),
    })
}

fn group(name: &Name, names: &Names) -> Result<Found, Diagnostic> {
    Some(names.step(name)?).filter(|it| it.is_group() && !it.is_later).ok_or_else(|| {
        let message =
            format!("`{}` is not a group or an included plan on the plan's own hosts", name.value);
        Diagnostic::error("test::step", message).at(&name.span, "")
    })
}

fn renders(action: &Action, what: Rendered) -> bool {
    match (what, action) {
        (Rendered::File, _) => ["copy", "template"].contains(&action.name()),
        (Rendered::Command, Action::Wait(wait)) => matches!(**wait, WaitFor::Command(_)),
        (Rendered::Command, _) => {
            matches!(action, Action::Command(_) | Action::Reboot { command: Some(_) })
        }
    }
}
