//! The minijinja environment that all templates of one dialect share.

use std::sync::LazyLock;

use indexmap::IndexMap;
use minijinja::functions::{self, Function};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{FunctionArgs, FunctionResult, Rest, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, Error, State, UndefinedBehavior, Value};
use minijinja_contrib::pycompat;

use super::filters::{Bound, bind};
use super::{Dialect, ansible, derived_secrets, filters, hooks, ordering};
use crate::value;

/// Roughly how many instructions one render may take.
pub(super) const FUEL: u64 = 10_000_000;
const RECURSION_LIMIT: usize = 150;

/// These filters create no new text. Tracking secrets through them would cost a pass over the whole list.
const PICKING_FILTERS: &str = "abs attr count d default extract first items last length mandatory max min raw round safe ternary";
// minijinja cannot list its built-in tests.
const BUILTIN_TESTS: &str = "!= == boolean divisibleby endingwith eq equalto escaped even false filter float in \
    int integer iterable lower mapping ne none number odd safe sameas sequence startingwith string test true upper";
/// Ansible's collections, which may stand before the name of a filter, a test or a lookup.
const COLLECTIONS: [&str; 5] = [
    "ansible.builtin.",
    "ansible.legacy.",
    "ansible.netcommon.",
    "ansible.utils.",
    "community.general.",
];

/// An environment, and the names that users may call in it.
pub(super) struct Library {
    pub dialect: Dialect,
    pub environment: Environment<'static>,
    pub filters: IndexMap<&'static str, Value>,
    pub tests: Vec<&'static str>,
    pub functions: Vec<&'static str>,
}

pub(super) fn library(dialect: Dialect) -> &'static Library {
    static SORTIE: LazyLock<Library> = LazyLock::new(|| Library::new(Dialect::Sortie));
    static ANSIBLE: LazyLock<Library> = LazyLock::new(|| Library::new(Dialect::Ansible));
    match dialect {
        Dialect::Sortie => &SORTIE,
        Dialect::Ansible => &ANSIBLE,
    }
}

pub(super) fn shared(dialect: Dialect) -> &'static Environment<'static> {
    &library(dialect).environment
}

pub(super) fn syntax(dialect: Dialect) -> SyntaxConfig {
    shared(dialect).syntax().clone()
}

pub(super) fn without_collection(name: &str) -> &str {
    COLLECTIONS.iter().find_map(|collection| name.strip_prefix(collection)).unwrap_or(name)
}

fn spellings(name: &str) -> impl Iterator<Item = String> {
    [""].into_iter().chain(COLLECTIONS).map(move |collection| format!("{collection}{name}"))
}

/// The most padding that the widths in a Python format, such as `{:>8}`, can add.
fn padding_in(pattern: &str) -> usize {
    let fields = pattern.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let numbers = fields.flat_map(|field| field.split(|c: char| !c.is_ascii_digit()));
    numbers.filter_map(|digits| digits.parse().ok()).fold(0, usize::saturating_add)
}

fn base_environment(dialect: Dialect) -> Environment<'static> {
    let is_ansible = dialect == Dialect::Ansible;
    let mut environment = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    syntax.keep_trailing_newline(!is_ansible).trim_blocks(is_ansible);
    environment.set_syntax(syntax.build().unwrap_or_default());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // Debug mode makes an error name the value that is undefined.
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(RECURSION_LIMIT);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(move |state, receiver, method, arguments| {
        if let ("format", Some(pattern)) = (method, receiver.as_str()) {
            hooks::charge(state, padding_in(pattern))?;
        }
        let methods =
            if is_ansible { ansible::call_method } else { pycompat::unknown_method_callback };
        let call =
            |state: &mut State, inputs: &[Value]| methods(state, &inputs[0], method, &inputs[1..]);
        let inputs = [std::slice::from_ref(receiver), arguments].concat();
        // The methods of lists and maps only pick items, so they create no new secret.
        match receiver.as_str() {
            Some(_) => derived_secrets::track(state, &inputs, call),
            None => call(state, &inputs),
        }
    });
    environment.set_formatter(|output, state, printed| match printed.as_str() {
        Some(text) => value::require_exact(text).and_then(|()| Ok(output.write_str(text)?)),
        // Only the harmless result of `x if false` gets this far.
        None if printed.is_undefined() => Ok(()),
        None => {
            derived_secrets::track_output(state, printed);
            Ok(output.write_str(&value::print_exactly(printed)?)?)
        }
    });
    for name in ["debug", "dict", "namespace", "range"] {
        environment.remove_global(name);
    }
    hooks::register(&mut environment);
    environment.add_filter(ordering::OPERAND, ordering::operand);
    environment.add_filter(derived_secrets::BEFORE_SLICE, derived_secrets::before_slice);
    environment.add_filter(derived_secrets::AFTER_SLICE, derived_secrets::after_slice);
    environment
}

impl Library {
    fn new(dialect: Dialect) -> Self {
        let mut library = Self {
            dialect,
            environment: base_environment(dialect),
            filters: IndexMap::new(),
            tests: BUILTIN_TESTS.split_whitespace().collect(),
            functions: Vec::new(),
        };
        library.function("dict", functions::dict);
        library.function("namespace", functions::namespace);
        library.function("now", filters::now);
        library.function("range", functions::range);
        macro_rules! builtin {
            ($($name:ident)*) => { $(library.filter(stringify!($name), minijinja::filters::$name);)* };
        }
        builtin!(abs attr batch capitalize chain escape first float format indent int items last length lines);
        builtin!(list lower pprint reject replace reverse round safe select slice split title trim upper zip);
        library.filter("count", minijinja::filters::length);
        library.filter("e", minijinja::filters::escape);
        filters::register(&mut library);
        ordering::register(&mut library);
        if dialect == Dialect::Ansible {
            ansible::register(&mut library);
        }
        library.install_filters();
        library
    }

    fn install_filters(&mut self) {
        for (&name, filter) in &self.filters {
            let filter = filter.clone();
            let picks = PICKING_FILTERS.split_whitespace().any(|picking| picking == name);
            let tracked = move |state: &mut State, inputs: Rest<ValueOrKwargs>| {
                let call = |state: &mut State, inputs: &[Value]| filter.call(state, inputs);
                let inputs = inputs.into_values();
                if picks {
                    call(state, &inputs)
                } else {
                    derived_secrets::track(state, &inputs, call)
                }
            };
            spellings(name).for_each(|name| self.environment.add_filter(name, tracked.clone()));
        }
    }

    /// A later filter of the same name replaces this one.
    pub fn filter<F, R, A>(&mut self, name: &'static str, filter: F)
    where
        F: Function<R, A>,
        R: FunctionResult,
        A: for<'a> FunctionArgs<'a>,
    {
        self.filters.insert(name, Value::from_function(filter));
    }

    /// Adds a filter whose arguments may each be given by position or by name.
    pub fn filter_with<const N: usize, R: Into<Value>>(
        &mut self,
        name: &'static str,
        arguments: [&'static str; N],
        filter: impl Fn(&mut State, &Value, Bound<N>) -> Result<R, Error> + Send + Sync + 'static,
    ) {
        self.filter(name, move |state: &mut State, input: &Value, rest: Rest<ValueOrKwargs>| {
            filter(state, input, bind(&rest.into_values(), arguments)?).map(Into::<Value>::into)
        });
    }

    pub fn test<F, R, A>(&mut self, name: &'static str, test: F)
    where
        F: Function<R, A> + Clone,
        R: FunctionResult,
        A: for<'a> FunctionArgs<'a>,
    {
        self.tests.push(name);
        spellings(name).for_each(|name| self.environment.add_test(name, test.clone()));
    }

    /// Like [`Self::filter_with`], for a test.
    pub fn test_with<const N: usize>(
        &mut self,
        name: &'static str,
        arguments: [&'static str; N],
        test: impl Fn(&Value, Bound<N>) -> Result<bool, Error> + Clone + Send + Sync + 'static,
    ) {
        self.test(name, move |input: &Value, rest: Rest<ValueOrKwargs>| {
            value::check(input).and_then(|()| test(input, bind(&rest.into_values(), arguments)?))
        });
    }

    /// The function gets a prefixed name, so that it is not mistaken for a variable that is missing.
    pub fn function<F, R, A>(&mut self, name: &'static str, function: F)
    where
        F: Function<R, A>,
        R: FunctionResult,
        A: for<'a> FunctionArgs<'a>,
    {
        self.functions.push(name);
        self.environment.add_function(format!("{}{name}", hooks::PREFIX), function);
    }
}
