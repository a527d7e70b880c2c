//! The inputs that compiling a plan needs, and the result of compiling them.

use std::collections::BTreeMap;
use std::sync::Arc;

use sortie_inventory::Inventory;
use sortie_journal::Retention;
use sortie_plan::{Amount, CompileOptions, HostId, Params, Plan, Program};
use sortie_syntax::mask::Masker;
use sortie_syntax::{Diagnostic, Diagnostics, Severity, Value};

use crate::options::Options;
use crate::variable_warnings;

/// The hosts that steps had in earlier sessions of a run, by step key. A resume keeps them.
pub type Pinned = BTreeMap<String, Vec<String>>;

/// Everything that a program is compiled from.
pub struct Inputs<I = Inventory> {
    pub plan: Arc<Plan>,
    pub params: Params,
    /// The inventory is owned, so that a resume can add the hosts that have left it, or is an `Arc` if other plans
    /// share it.
    pub inventory: I,
    /// The options, completed from `sortie.toml`, and with each `@FILE` read.
    pub options: Options,
    pub retention: Retention,
    /// Whether a step runs the plan on an inventory of its own.
    pub included: bool,
    /// The plan was accepted before, when it was saved.
    pub was_accepted: bool,
    /// The program only lists its hosts, so having none is not an error.
    pub allow_no_hosts: bool,
    pub pinned: Option<Pinned>,
}

impl<I: Into<Arc<Inventory>>> Inputs<I> {
    /// Inputs with no filters.
    pub fn new(plan: Arc<Plan>, params: Params, inventory: I) -> Self {
        let (options, retention, included, was_accepted, allow_no_hosts, pinned) =
            Default::default();
        Self {
            plan,
            params,
            inventory,
            options,
            retention,
            included,
            was_accepted,
            allow_no_hosts,
            pinned,
        }
    }

    pub fn compile(self) -> Result<Compiled, Diagnostics> {
        let Self {
            plan,
            params,
            inventory,
            options,
            retention,
            included,
            was_accepted,
            allow_no_hosts,
            pinned,
        } = self;
        let how = CompileOptions {
            pinned: pinned.as_ref(),
            included,
            was_accepted,
            allow_no_hosts,
            ..filters(&options)?
        };
        let program = sortie_plan::compile(&plan, &params, &inventory.into(), &how)?;
        Ok(Compiled { plan, params, options, retention, program, pinned, included, allow_no_hosts })
    }
}

/// A program, with the [`Inputs`] that it was compiled from.
#[derive(Clone)]
pub struct Compiled {
    pub plan: Arc<Plan>,
    pub params: Params,
    pub options: Options,
    pub retention: Retention,
    pub program: Arc<Program>,
    pub pinned: Option<Pinned>,
    included: bool,
    allow_no_hosts: bool,
}

impl Compiled {
    /// The compiler's warnings, and the ambiguities that are tolerated in a resume or a saved plan.
    pub fn warnings(&self) -> Diagnostics {
        let tolerated = self.plan.ambiguities.iter().cloned().map(|mut problem| {
            problem.severity = Severity::Warning;
            problem
        });
        self.program
            .warnings
            .iter()
            .cloned()
            .chain(tolerated)
            .chain(variable_warnings::of(&self.program))
            .collect()
    }

    /// A masker for the passwords that are known without reading a secret.
    pub fn masker(&self) -> Masker {
        let masker = Masker::default();
        self.mask_passwords(&masker);
        masker
    }

    /// Adds the passwords of the options and the inventory to `masker`, and all that Ansible Vault gives from now on.
    pub fn mask_passwords(&self, masker: &Masker) {
        let given = [&self.options.password, &self.options.sudo_password].into_iter().flatten();
        given.for_each(|password| masker.add(&password.0));
        self.program.inventory.passwords().iter().for_each(|password| masker.add(password));
        masker.add_vault(self.program.inventory.vault());
    }

    /// Compiles again, once facts have been gathered or the pinned hosts have changed.
    pub fn recompile(
        &self,
        facts: Option<&dyn Fn(HostId) -> Option<Value>>,
        pinned: Option<&Pinned>,
    ) -> Result<Arc<Program>, Diagnostics> {
        let options = CompileOptions {
            facts,
            pinned,
            included: self.included,
            allow_no_hosts: self.allow_no_hosts,
            was_accepted: !self.included,
            ..filters(&self.options)?
        };
        sortie_plan::compile(&self.plan, &self.params, &self.program.inventory, &options)
    }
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
