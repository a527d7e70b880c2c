//! A state action's arguments as a plain struct, evaluated for one task.
//!
//! The type of each field decides how the argument is read, checked, previewed and hashed.

use std::path::PathBuf;

use sortie_syntax::{Diagnostic, Text, Value};

use crate::{
    ActionCall, Argument, ArgumentKind, Optional, PathGuard, ScopeId, ValueType, WrittenArgument,
    local_path,
};

/// Declares a struct of evaluated arguments, and implements [`Arguments`] for it.
///
/// A field's doc comment is the argument's help, and its type is an [`ArgumentType`]. The argument is required
/// unless the type is an `Option` or the field ends in `= DEFAULT`. `#[argument(…)]` calls methods of
/// [`Argument`]. A field whose type is another such struct stands for all of that struct's arguments.
#[macro_export]
macro_rules! arguments {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $help:literal])*
            $(#[argument($($option:ident $(($value:expr))?),+)])?
            $field:ident: $type:ty $(= $default:expr)?,
        )+}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {$(
            $(#[doc = $help])*
            pub $field: $type,
        )+}

        impl $crate::Arguments for $name {
            fn declare() -> Vec<$crate::Argument> {
                let mut all = Vec::new();
                $(
                    let declared = <$type as $crate::ArgumentField>::declare_field(
                        stringify!($field).trim_start_matches("r#"),
                        concat!($($help),*).trim(),
                        None$(.or(Some($default)))?,
                    );
                    all.extend(declared.into_iter().map(|it| it$($(.$option($($value)?))+)?));
                )+
                all
            }

            fn evaluate(task: &$crate::Evaluation) -> Result<Self, sortie_syntax::Diagnostic> {
                Ok(Self {$(
                    $field: $crate::ArgumentField::evaluate_field(
                        stringify!($field).trim_start_matches("r#"),
                        task,
                        None$(.or(Some($default)))?,
                    )?,
                )+})
            }
        }

        impl $crate::ArgumentField for $name {
            fn declare_field(_: &str, _: &str, _: Option<Self>) -> Vec<$crate::Argument> {
                <Self as $crate::Arguments>::declare()
            }

            fn evaluate_field(
                _: &str,
                task: &$crate::Evaluation,
                _: Option<Self>,
            ) -> Result<Self, sortie_syntax::Diagnostic> {
                <Self as $crate::Arguments>::evaluate(task)
            }
        }
    };
}

/// A struct that [`arguments!`](crate::arguments) has declared.
pub trait Arguments: Sized {
    fn declare() -> Vec<Argument>;
    fn evaluate(task: &Evaluation) -> Result<Self, Diagnostic>;
}

/// The task for which arguments are evaluated.
pub struct Evaluation<'a> {
    call: &'a ActionCall,
    guard: &'a PathGuard,
    pub context: Value,
}

impl ActionCall {
    /// Evaluates the arguments at the guard's site. `A` must be the struct that the declaration was made from.
    pub fn evaluate<A: Arguments>(&self, guard: &PathGuard) -> Result<A, Diagnostic> {
        let context = guard.contexts.at(guard.site.clone());
        A::evaluate(&Evaluation { call: self, guard, context })
    }
}

/// A type that an argument can have.
pub trait ArgumentType: Sized {
    const KIND: ArgumentKind;

    /// Returns `None` if the argument's template gives none.
    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self>;
}

pub type Evaluated<T> = Result<Option<T>, Diagnostic>;

/// A type that a field in [`arguments!`](crate::arguments) can have.
pub trait ArgumentField: Sized {
    fn declare_field(
        name: &'static str,
        help: &'static str,
        default: Option<Self>,
    ) -> Vec<Argument>;
    fn evaluate_field(
        name: &str,
        task: &Evaluation,
        default: Option<Self>,
    ) -> Result<Self, Diagnostic>;
}

impl<T: ArgumentType> ArgumentField for T {
    fn declare_field(name: &'static str, help: &'static str, default: Option<T>) -> Vec<Argument> {
        vec![Argument::new(name, help, T::KIND, default.is_none())]
    }

    fn evaluate_field(name: &str, task: &Evaluation, default: Option<T>) -> Result<T, Diagnostic> {
        let Some(written) = task.call.argument(name) else {
            return Ok(default.expect("the parser refuses a step that lacks a required argument"));
        };
        let default = default.filter(|_| !written.needs_value);
        T::evaluate(written, task)?.or(default).ok_or_else(|| Text::none_error(written.span()))
    }
}

impl<T: ArgumentType> ArgumentField for Option<T> {
    fn declare_field(name: &'static str, help: &'static str, _: Option<Self>) -> Vec<Argument> {
        vec![Argument::new(name, help, T::KIND, false)]
    }

    fn evaluate_field(name: &str, task: &Evaluation, _: Option<Self>) -> Evaluated<T> {
        match task.call.argument(name) {
            Some(written) if written.declared.is_alternative => {
                T::evaluate_field(name, task, None).map(Some)
            }
            Some(written) => T::evaluate(written, task),
            None => Ok(None),
        }
    }
}

impl<T: ValueType> ArgumentType for T {
    const KIND: ArgumentKind = ArgumentKind::value::<T>(T::SHAPE);

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<T> {
        written.typed().map_or(Ok(None), |arg| arg.if_set(&task.context))
    }
}

impl ArgumentType for String {
    const KIND: ArgumentKind = ArgumentKind::Name;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        written.text().map_or(Ok(None), |text| text.if_set(&task.context))
    }
}

/// Text that goes into a file on the host.
#[derive(Clone, Debug)]
pub struct Content {
    pub text: String,
    /// Its template reads a secret.
    pub is_secret: bool,
}

impl ArgumentType for Content {
    const KIND: ArgumentKind = ArgumentKind::Content;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let PathGuard { contexts, site, .. } = task.guard;
        let is_secret =
            written.text().is_some_and(|text| contexts.program().reads_secret(site.step, text));
        Ok(String::evaluate(written, task)?.map(|text| Self { text, is_secret }))
    }
}

/// A path in which no value is none. It keeps its template for the other checks of the [`PathGuard`].
#[derive(Clone, Debug)]
pub struct GuardedPath {
    pub key: &'static str,
    pub text: String,
    pub template: Text,
}

impl ArgumentType for GuardedPath {
    const KIND: ArgumentKind = ArgumentKind::GuardedPath;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let Some((text, template)) = String::evaluate(written, task)?.zip(written.text()) else {
            return Ok(None);
        };
        task.guard.check_none(template, &text)?;
        Ok(Some(Self { key: written.name(), text, template: template.clone() }))
    }
}

/// A local file or folder that is sent to the host.
#[derive(Clone, Debug)]
pub struct LocalSource {
    pub written: GuardedPath,
    /// The absolute path.
    pub path: PathBuf,
}

impl ArgumentType for LocalSource {
    const KIND: ArgumentKind = ArgumentKind::LocalSource;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let folder = &task.guard.contexts.program()[task.guard.site.step].folder;
        let written = GuardedPath::evaluate(written, task)?;
        Ok(written.map(|written| Self { path: local_path(folder, &written.text), written }))
    }
}

/// A local template file.
#[derive(Clone, Debug)]
pub struct LocalTemplate {
    pub source: LocalSource,
    /// The file's template, if it could be read along with the plan.
    pub parsed: Option<Text>,
}

impl ArgumentType for LocalTemplate {
    const KIND: ArgumentKind = ArgumentKind::LocalTemplate;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let parsed = task.call.template.clone();
        Ok(LocalSource::evaluate(written, task)?.map(|source| Self { source, parsed }))
    }
}

/// An absolute local path that the action writes to.
#[derive(Clone, Debug)]
pub struct LocalOutput(pub PathBuf);

impl ArgumentType for LocalOutput {
    const KIND: ArgumentKind = ArgumentKind::LocalOutput;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let Some(LocalSource { path, .. }) = LocalSource::evaluate(written, task)? else {
            return Ok(None);
        };
        let program = task.guard.contexts.program();
        let folder = &program[task.guard.site.step].folder;
        if program[ScopeId::ROOT]
            .plan
            .libraries
            .iter()
            .any(|it| folder.starts_with(it) && path.starts_with(it))
        {
            let problem =
                Diagnostic::error("library::outside", "this would write into the library");
            return Err(problem.at(written.span(), "").help("give an absolute path"));
        }
        Ok(Some(Self(path)))
    }
}
