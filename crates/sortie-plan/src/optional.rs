//! An optional argument or key whose template gives none is not set.

use sortie_syntax::{Diagnostic, Script, Text, Value};

use crate::{Arg, FromValue};

/// A template that can be the value of an optional argument or key.
pub trait Optional {
    type Output;

    /// Returns `None` if the key is not set.
    fn if_set(&self, context: &Value) -> Result<Option<Self::Output>, Diagnostic>;
}

impl<T: Optional> Optional for Option<T> {
    type Output = T::Output;

    fn if_set(&self, context: &Value) -> Result<Option<T::Output>, Diagnostic> {
        self.as_ref().map_or(Ok(None), |value| value.if_set(context))
    }
}

impl Optional for Text {
    type Output = String;

    fn if_set(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        self.render_unless_none(context)
    }
}

impl Optional for Script {
    type Output = String;

    fn if_set(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        self.render_unless_none(context)
    }
}

impl<T: FromValue> Optional for Arg<T> {
    type Output = T;

    fn if_set(&self, context: &Value) -> Result<Option<T>, Diagnostic> {
        self.get_unless_none(context)
    }
}

/// Renders a script that must not give none.
pub fn required_script(script: &Script, context: &Value) -> Result<String, Diagnostic> {
    script.if_set(context)?.ok_or_else(|| Text::none_error(script.span()))
}
