//! The minijinja environment that every template shares.

use std::sync::LazyLock;

use minijinja::functions::{self, Function};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{FunctionArgs, FunctionResult};
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use minijinja_contrib::pycompat;

use super::{filters, hooks, ordering};
use crate::value;

/// Roughly the instructions that one render may take.
pub(super) const FUEL: u64 = 10_000_000;
const RECURSION_LIMIT: usize = 150;

pub(super) const FUNCTIONS: &[&str] = &["dict", "namespace", "now", "range"];

// minijinja has no way to list what it comes with.
const BUILTIN_FILTERS: &str = "abs attr batch capitalize chain count e escape first float format indent int \
    items last length lines list lower map pprint reject replace reverse round safe select slice split title trim \
    upper urlencode zip";
const BUILTIN_TESTS: &str = "!= == boolean divisibleby endingwith eq equalto escaped even false filter float in \
    int integer iterable lower mapping ne none number odd safe sameas sequence startingwith string test true upper";

/// An environment, and the names that users may call in it.
pub(super) struct Library {
    environment: Environment<'static>,
    filters: Vec<&'static str>,
    tests: Vec<&'static str>,
}

static LIBRARY: LazyLock<Library> = LazyLock::new(Library::new);
static SYNTAX: LazyLock<SyntaxConfig> = LazyLock::new(|| {
    SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default()
});

pub(super) fn shared() -> &'static Environment<'static> {
    &LIBRARY.environment
}

pub(super) fn filters() -> &'static [&'static str] {
    &LIBRARY.filters
}

pub(super) fn tests() -> &'static [&'static str] {
    &LIBRARY.tests
}

pub(super) fn syntax() -> SyntaxConfig {
    SYNTAX.clone()
}

/// The most that the widths of a Python format, as in `{:>8}`, can add.
fn padding_in(pattern: &str) -> usize {
    let fields = pattern.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let numbers = fields.flat_map(|field| field.split(|c: char| !c.is_ascii_digit()));
    numbers.filter_map(|digits| digits.parse().ok()).fold(0, usize::saturating_add)
}

impl Library {
    fn new() -> Self {
        let mut environment = Environment::new();
        environment.set_syntax(syntax());
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        // This is what makes an error name the value that is undefined.
        environment.set_debug(true);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(RECURSION_LIMIT);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_unknown_method_callback(|state, receiver, method, arguments| {
            if let ("format", Some(pattern)) = (method, receiver.as_str()) {
                hooks::charge(state, padding_in(pattern))?;
            }
            pycompat::unknown_method_callback(state, receiver, method, arguments)
        });
        environment.set_formatter(|output, _, printed| match printed.as_str() {
            Some(text) => Ok(output.write_str(text)?),
            // Only the harmless result of `x if false` gets this far.
            None if printed.is_undefined() => Ok(()),
            None => Ok(output.write_str(&value::print(printed)?)?),
        });
        for name in ["debug", "dict", "namespace", "range"] {
            environment.remove_global(name);
        }
        let prefixed = |name: &str| format!("{}{name}", hooks::PREFIX);
        environment.add_function(prefixed("dict"), functions::dict);
        environment.add_function(prefixed("namespace"), functions::namespace);
        environment.add_function(prefixed("now"), filters::now);
        environment.add_function(prefixed("range"), functions::range);
        hooks::register(&mut environment);
        environment.add_filter(ordering::OPERAND, ordering::operand);

        let names = |list: &'static str| list.split_whitespace().collect();
        let mut library =
            Self { environment, filters: names(BUILTIN_FILTERS), tests: names(BUILTIN_TESTS) };
        filters::register(&mut library);
        ordering::register(&mut library);
        library
    }

    pub fn filter<F, R, A>(&mut self, name: &'static str, filter: F)
    where
        F: Function<R, A>,
        R: FunctionResult,
        A: for<'a> FunctionArgs<'a>,
    {
        self.filters.push(name);
        self.environment.add_filter(name, filter);
    }

    pub fn test<F, R, A>(&mut self, name: &'static str, test: F)
    where
        F: Function<R, A>,
        R: FunctionResult,
        A: for<'a> FunctionArgs<'a>,
    {
        self.tests.push(name);
        self.environment.add_test(name, test);
    }
}
