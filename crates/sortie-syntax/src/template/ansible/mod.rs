//! Ansible's dialect: what differs from sortie's own, so that a template gives the bytes that ansible-core 2.19 gives.

mod context;
mod filters;
mod header;
mod json;
mod lookups;
mod methods;
mod mutable;
pub(super) mod python;
mod yaml;

use std::sync::Arc;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Captured, Error, State, Value};

pub use self::context::{BARE_NAMES, BareNames, is_omit};
pub(super) use self::context::{OUTSIDE, root};
pub(super) use self::header::{read_header, refuse_header};
pub(super) use self::lookups::refused_lookup;
pub use self::lookups::{LocalFiles, SEARCH_PATH, SearchPath};
pub(super) use self::methods::call_method;
use super::environment::Library;
use super::filters::bind_exactly;
use super::origin::TemplateSource;
use super::{derived_secrets, hooks};
use crate::{Source, value};

/// The hook on a value that gets a name.
pub(super) const MUTABLE: &str = "__mutable";
/// The hook that stands for `%`.
pub(super) const MODULO: &str = "__modulo";

/// The latest value that a render has printed, with its text.
struct Printed(Value, String);

pub(super) fn register(library: &mut Library) {
    let environment = &mut library.environment;
    environment.set_formatter(|output, state, printed| {
        let text = python::output(printed)?;
        if printed.as_str().is_none() {
            derived_secrets::track_output(state, printed);
        }
        output.write_str(&text)?;
        if !printed.is_none() {
            *state.get_or_insert_extension_with(|| None) = Some(Printed(printed.clone(), text));
        }
        Ok(())
    });
    environment.add_filter(hooks::OR_EMPTY, context::or_undefined);
    environment.add_filter(hooks::RESULT, |state: &State, input: &Value| {
        if hooks::is_omitted(state, input)? {
            return Ok(Value::from(""));
        }
        derived_secrets::track_output(state, input);
        mutable::freeze(input).and_then(value::exact)
    });
    environment.add_filter(MUTABLE, |input: &Value| mutable::thaw(input));
    environment.add_filter(MODULO, python::modulo);

    library.function("dict", |pairs: Option<Value>, named: Kwargs| {
        let pairs = pairs.map(|pairs| mutable::pairs(&pairs)).transpose()?.unwrap_or_default();
        minijinja::functions::dict(Some(Value::from_pairs(pairs)), named)
    });
    // Ansible's clock is local unless it is asked for UTC.
    library.function("now", |state: &mut State, rest: Rest<ValueOrKwargs>| {
        let [utc, pattern, zone] = bind_exactly(&rest.into_values(), ["utc", "fmt", "timezone"])?;
        let options = [
            ("utc", utc.unwrap_or(false.into())),
            ("fmt", pattern.into()),
            ("timezone", zone.into()),
        ];
        super::filters::now(state, Kwargs::from_iter(options))
    });
    library.function("undef", |_hint: Rest<ValueOrKwargs>| Value::UNDEFINED);
    library.function("joiner", minijinja_contrib::globals::joiner);
    library.function("cycler", |items: Rest<Value>| minijinja_contrib::globals::cycler(items.0));
    lookups::register(library);
    json::register(library);
    yaml::register(library);
    filters::register(library);
}

/// What a render gives. A template that prints one value and nothing else gives that value, whatever its type.
pub(super) fn result(
    render: Captured,
    template: &str,
    newline: &str,
) -> Result<Option<Value>, Error> {
    let printed = render.state().get_extension::<Option<Printed>>().and_then(Option::as_ref);
    match printed {
        None if render.output().is_empty() => return Ok(None),
        Some(Printed(only, text))
            if only.as_str().is_none() && !only.is_undefined() && text == render.output() =>
        {
            return mutable::freeze(only).map(Some);
        }
        _ => {}
    }
    // The text ends in at least as many newlines as the template does.
    let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
    let missing = newlines(template).saturating_sub(newlines(render.output()));
    Ok(Some((render.into_output() + &newline.repeat(missing)).into()))
}

/// A template file as Jinja reads it, with `\n` at the end of each line. It also loses its byte-order mark.
pub(super) fn normalised(file: &Arc<Source>) -> Arc<Source> {
    match file.text().trim_start_matches('\u{feff}') {
        text if text.len() == file.text().len() && !text.contains('\r') => file.clone(),
        text => file.with_text(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

/// Whether Ansible renders a text in which sortie's own dialect finds no template.
pub(super) fn is_template_anyway(origin: &TemplateSource) -> bool {
    let text = origin.text();
    matches!(origin, TemplateSource::File(_))
        && (header::has_header(text) || text.contains("{#") && text.contains("#}"))
}
