//! The minijinja environment that every template shares.

use std::sync::LazyLock;

use minijinja::functions::{self, Function};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{FunctionArgs, FunctionResult, Rest, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value};
use minijinja_contrib::pycompat;

use super::{derived_secrets, filters, hooks, ordering};
use crate::value;

/// Roughly how many instructions one render may take.
pub(super) const FUEL: u64 = 10_000_000;
const RECURSION_LIMIT: usize = 150;

pub(super) const FUNCTIONS: &[&str] = &["dict", "namespace", "now", "range"];

// minijinja cannot list its built-in filters. The filters listed here create no new text. The rest are registered in
// the same way as sortie's own, so that secrets are tracked through them.
const BUILTIN_FILTERS: &str = "abs attr count first items last length round safe";
/// These filters return an input, or an item of an input, unchanged. Tracking secrets through them would cost a pass
/// over the whole list.
const PICKING_FILTERS: [&str; 8] =
    ["d", "default", "extract", "mandatory", "max", "min", "raw", "ternary"];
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

/// The most padding that the widths in a Python format, such as `{:>8}`, can add.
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
        // Debug mode makes an error name the value that is undefined.
        environment.set_debug(true);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(RECURSION_LIMIT);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_unknown_method_callback(|state, receiver, method, arguments| {
            if let ("format", Some(pattern)) = (method, receiver.as_str()) {
                hooks::charge(state, padding_in(pattern))?;
            }
            let call = |state: &mut State, inputs: &[Value]| {
                pycompat::unknown_method_callback(state, &inputs[0], method, &inputs[1..])
            };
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
        let prefixed = |name: &str| format!("{}{name}", hooks::PREFIX);
        environment.add_function(prefixed("dict"), functions::dict);
        environment.add_function(prefixed("namespace"), functions::namespace);
        environment.add_function(prefixed("now"), filters::now);
        environment.add_function(prefixed("range"), functions::range);
        hooks::register(&mut environment);
        environment.add_filter(ordering::OPERAND, ordering::operand);
        environment.add_filter(derived_secrets::BEFORE_SLICE, derived_secrets::before_slice);
        environment.add_filter(derived_secrets::AFTER_SLICE, derived_secrets::after_slice);

        let names = |list: &'static str| list.split_whitespace().collect();
        let mut library =
            Self { environment, filters: names(BUILTIN_FILTERS), tests: names(BUILTIN_TESTS) };
        macro_rules! builtin {
            ($($name:ident)*) => { $(library.filter(stringify!($name), minijinja::filters::$name);)* };
        }
        builtin!(batch capitalize chain escape float format indent int lines list lower pprint);
        builtin!(reject replace reverse select slice split title trim upper zip);
        library.filter("e", minijinja::filters::escape);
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
        if PICKING_FILTERS.contains(&name) {
            return self.environment.add_filter(name, filter);
        }
        let filter = Value::from_function(filter);
        self.environment.add_filter(name, move |state: &mut State, inputs: Rest<ValueOrKwargs>| {
            derived_secrets::track(state, &inputs.into_values(), |state, inputs| {
                filter.call(state, inputs)
            })
        });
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
