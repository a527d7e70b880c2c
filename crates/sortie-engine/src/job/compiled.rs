//! A plan with its params, inventory and filters: all that it takes to compile it, and the result.

use std::sync::Arc;

use sortie_inventory::{Draft, Inventory, LoadOptions};
use sortie_plan::{Amount, CompileOptions, Given, HostId, Params, Plan, Program};
use sortie_syntax::{Diagnostic, Diagnostics, Value};

use super::pins::{Pinned, Traced};
use super::{Job, Recipe, Work, inputs, new_run_id};
use crate::config::Config;
use crate::error::Error;
use crate::event::Event;
use crate::journal::Retention;
use crate::mask::Masker;
use crate::options::Options;

pub(crate) struct Compiled {
    pub plan: Arc<Plan>,
    pub params: Params,
    /// Completed from `sortie.toml`, with each `@FILE` read, and each step named by today's key.
    pub options: Options,
    pub retention: Retention,
    pub program: Arc<Program>,
    /// For a resume.
    pub pinned: Option<Pinned>,
}

impl Compiled {
    /// `events` are those of the run so far.
    pub(crate) fn new(
        recipe: &Recipe,
        plan: Arc<Plan>,
        given: &[(String, Given)],
        events: &[Event],
    ) -> Result<Self, Error> {
        let config = Config::find(&recipe.options, recipe.plan_path().as_deref())?;
        let mut options = complete(&config, &recipe.options)?;
        let params = plan.bind(given)?;
        let sources =
            inputs::sources(&options, &config, recipe.stdin.as_deref(), Some((&plan, &params)))?;
        let folders = inputs::vars_folders(&options, &config, recipe.plan_path().map(|_| &*plan));
        let mut inventory = Draft::read(&sources, &LoadOptions::default()).finish(&folders)?;
        if recipe.remote_localhost {
            inventory.keep_localhost_remote();
        }
        let traced = Traced::new(&plan, &params, None, events);
        if let Some(traced) = &traced {
            traced.rename(&mut options.steps, "--steps")?;
            traced.rename(&mut options.skip_steps, "--skip-steps")?;
        }
        let pinned = traced.map(|traced| traced.pin(&mut inventory));
        let program = sortie_plan::compile(
            &plan,
            &params,
            &Arc::new(inventory),
            &CompileOptions {
                pinned: pinned.as_ref(),
                was_accepted: recipe.is_saved,
                ..filters(&options)?
            },
        )?;
        Ok(Self { plan, params, options, retention: config.retention(), program, pinned })
    }

    /// Hides the passwords that are known without reading a secret.
    pub(crate) fn masker(&self) -> Masker {
        let masker = Masker::default();
        let given = [&self.options.password, &self.options.sudo_password].into_iter().flatten();
        given.for_each(|password| masker.add(&password.0));
        self.program.inventory.passwords().iter().for_each(|password| masker.add(password));
        masker
    }

    pub(crate) fn recompile(
        &self,
        facts: Option<&dyn Fn(HostId) -> Option<Value>>,
        pinned: Option<&Pinned>,
    ) -> Result<Arc<Program>, Diagnostics> {
        let options =
            CompileOptions { facts, pinned, was_accepted: true, ..filters(&self.options)? };
        sortie_plan::compile(&self.plan, &self.params, &self.program.inventory, &options)
    }
}

/// [`Job::ping`] in an inventory that has been loaded already, perhaps for `plan`.
pub fn ping_in(
    inventory: &Arc<Inventory>,
    selector: &str,
    options: &Options,
    plan: Option<&Plan>,
) -> Result<Job, Error> {
    let config = inputs::config_of(options, plan)?;
    let options = Options { inventories: Vec::new(), ..complete(&config, options)? };
    let recipe = Recipe::new(Work::Ping(selector.to_owned()), &options)?;
    let plan = recipe.load_plan()?;
    let params = plan.bind(&[])?;
    let program = sortie_plan::compile(&plan, &params, inventory, &filters(&options)?)
        .map_err(|problems| recipe.explain(problems.into()))?;
    let retention = config.retention();
    let compiled = Compiled { plan, params, options, retention, program, pinned: None };
    Ok(Job::assemble(new_run_id(), recipe, compiled))
}

fn complete(config: &Config, options: &Options) -> Result<Options, Error> {
    let mut options = config.complete(options);
    if options.concurrency == Some(0) {
        return Err(Diagnostic::error("usage::concurrency", "`-c` must be at least 1").into());
    }
    (options.only, options.skip) = inputs::host_filters(&options)?;
    Ok(options)
}

fn filters(options: &Options) -> Result<CompileOptions<'static>, Diagnostic> {
    let max_failures = options.max_failures.as_deref().map(|text| {
        text.parse::<Amount>().map_err(|_| {
            Diagnostic::error(
                "usage::max_failures",
                format!("`--max-failures {text}` is not a number of hosts"),
            )
            .help("give a count or a share, such as `2` or `5%`")
        })
    });
    Ok(CompileOptions {
        only: options.only.clone(),
        skip: options.skip.clone(),
        steps: options.steps.clone(),
        skip_steps: options.skip_steps.clone(),
        tags: options.tags.clone(),
        max_failures: max_failures.transpose()?,
        ..CompileOptions::default()
    })
}
