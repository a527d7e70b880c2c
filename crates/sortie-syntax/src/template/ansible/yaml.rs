//! YAML as Ansible writes and reads it. The emitter is a port of libyaml, which Ansible uses.

use std::collections::HashMap;
use std::sync::LazyLock;

use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};
use regex::Regex;

use super::{mutable, python};
use crate::template::environment::Library;
use crate::template::filters::{Bound, Given, expected, invalid};
use crate::yaml::v1_1;
use crate::{data, value};

const ARGUMENTS: [&str; 6] =
    ["indent", "default_flow_style", "width", "sort_keys", "explicit_start", "explicit_end"];

/// What YAML 1.1 reads as a time, a merge key or a value key.
static RESERVED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^(?: << | = | [0-9]{4}-[0-9]{2}-[0-9]{2}
        | [0-9]{4}-[0-9]{1,2}-[0-9]{1,2} (?:[Tt]|[\ \t]+) [0-9]{1,2}:[0-9]{2}:[0-9]{2} (?:\.[0-9]*)?
          (?: [\ \t]* (?: Z | [-+][0-9]{1,2}(?::[0-9]{2})? ) )? )$";
    Regex::new(pattern).expect("a valid regex")
});

pub(super) fn register(library: &mut Library) {
    library.filter_with("to_yaml", ARGUMENTS, to_yaml);
    library.filter_with("to_nice_yaml", ARGUMENTS, |state, input, mut arguments| {
        arguments[0].get_or_insert(4.into());
        arguments[1].get_or_insert(false.into());
        to_yaml(state, input, arguments)
    });
    library.filter("from_yaml", |input: Value| match input.as_str() {
        Some(text) => {
            data::from_yaml_1_1(text).map_err(|error| invalid(format!("this is not YAML: {error}")))
        }
        None => Ok(input),
    });
}

fn to_yaml(_: &mut State, input: &Value, arguments: Bound<6>) -> Result<String, Error> {
    let [indent, flows, width, sorts, start, end] = arguments;
    let mut document = Document {
        flows: flows.map(|it| it.is_true()),
        sorts: sorts.is_true_or(true),
        anchors: HashMap::new(),
        anchor_count: 0,
        events: vec![
            Event::stream_start(Encoding::Utf8),
            Event::document_start(None, &[], !start.is_true_or(false)),
        ],
    };
    document.find_repeats(input, 0)?;
    document.add(input)?;
    document.events.extend([Event::document_end(!end.is_true_or(false)), Event::stream_end()]);

    let (mut written, mut emitter) = (Vec::new(), Emitter::new());
    let small =
        |number: Option<i64>, default| number.map_or(default, |it| it.clamp(-1, 1 << 30) as i32);
    emitter.set_indent(small(indent.integer()?, 2));
    emitter.set_width(small(width.integer()?, 80));
    emitter.set_unicode(true);
    emitter.set_output_string(&mut written);
    let emitted = document.events.into_iter().try_for_each(|event| emitter.emit(event));
    emitted.map_err(|error| invalid(format!("can't write YAML: {error}")))?;
    drop(emitter);
    Ok(String::from_utf8_lossy(&written).into_owned())
}

struct Document {
    /// Whether lists and maps are in flow style. By default, those are that hold only scalars.
    flows: Option<bool>,
    sorts: bool,
    /// The anchor of each list or map that occurs twice, with whether it has been written.
    anchors: HashMap<usize, Option<(String, bool)>>,
    anchor_count: usize,
    events: Vec<Event>,
}

impl Document {
    /// The items of a list, or the keys and values of a map in turn.
    fn parts(&self, input: &Value) -> Result<Option<Vec<Value>>, Error> {
        Ok(match input.kind() {
            ValueKind::Map => Some(
                python::entries(input, self.sorts)
                    .into_iter()
                    .flat_map(<[Value; 2]>::from)
                    .collect(),
            ),
            _ => value::is_list(input).then(|| python::items(input)).transpose()?,
        })
    }

    fn find_repeats(&mut self, input: &Value, depth: usize) -> Result<(), Error> {
        value::check_depth(depth)?;
        if let Some(identity) = mutable::identity(input) {
            let Some(anchor) = self.anchors.get_mut(&identity) else {
                self.anchors.insert(identity, None);
                return self.find_in_parts(input, depth);
            };
            self.anchor_count += usize::from(anchor.is_none());
            anchor.get_or_insert((format!("id{:03}", self.anchor_count), false));
            return Ok(());
        }
        self.find_in_parts(input, depth)
    }

    fn find_in_parts(&mut self, input: &Value, depth: usize) -> Result<(), Error> {
        self.parts(input)?.iter().flatten().try_for_each(|part| self.find_repeats(part, depth + 1))
    }

    fn add(&mut self, input: &Value) -> Result<(), Error> {
        let Some(parts) = self.parts(input)? else {
            return scalar(input).map(|event| self.events.push(event));
        };
        let anchor = mutable::identity(input).and_then(|it| self.anchors.get_mut(&it)?.as_mut());
        let anchor =
            anchor.map(|(name, is_written)| (name.clone(), std::mem::replace(is_written, true)));
        if let Some((name, true)) = &anchor {
            self.events.push(Event::alias(name));
            return Ok(());
        }
        let anchor = anchor.as_ref().map(|(name, _)| name.as_str());
        let flows = self.flows.unwrap_or_else(|| parts.iter().all(|it| it.as_object().is_none()));
        let (start, end) = if input.kind() == ValueKind::Map {
            let style = if flows { MappingStyle::Flow } else { MappingStyle::Block };
            (Event::mapping_start(anchor, None, true, style), Event::mapping_end())
        } else {
            let style = if flows { SequenceStyle::Flow } else { SequenceStyle::Block };
            (Event::sequence_start(anchor, None, true, style), Event::sequence_end())
        };
        self.events.push(start);
        parts.iter().try_for_each(|part| self.add(part))?;
        self.events.push(end);
        Ok(())
    }
}

fn scalar(input: &Value) -> Result<Event, Error> {
    let text = match input.kind() {
        ValueKind::None | ValueKind::Bool | ValueKind::String => value::print_exactly(input)?,
        ValueKind::Number => match python::number(input) {
            text if input.is_integer() || text.contains('.') => text,
            text => text.replace('e', ".0e").replace("inf", ".inf").replace("nan", ".nan"),
        },
        _ => return Err(expected("a value that YAML has", input)),
    };
    let may_be_plain =
        input.as_str().is_none() || v1_1::resolve(&text).is_none() && !RESERVED.is_match(&text);
    Ok(Event::scalar(None, None, &text, may_be_plain, true, ScalarStyle::Plain))
}
