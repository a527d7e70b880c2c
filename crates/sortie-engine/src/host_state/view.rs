//! A result as a template sees it. Each field is made when it is read, since output can be large.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use sortie_journal::event::{Loss, Stream, TaskResult, TaskStatus};
use sortie_syntax::minijinja::value::{Enumerator, Object};
use sortie_syntax::value::NOT_UTF8;
use sortie_syntax::{Diagnostic, Value, value};

pub(crate) const FIELDS: [&str; 14] = [
    "status",
    "ok",
    "failed",
    "skipped",
    "changed",
    "attempts",
    "duration_s",
    "exit_code",
    "stdout",
    "stderr",
    "value",
    "outputs",
    "item",
    "items",
];

#[derive(Debug)]
pub(crate) struct ResultView {
    pub result: Arc<TaskResult>,
    /// These fields replace the result's own.
    fields: Vec<(&'static str, Value)>,
    value: OnceLock<Value>,
    outputs: OnceLock<Value>,
}

thread_local! {
    /// While `print` evaluates, this holds the loss in the output that it has read, if any.
    static SHOWN: Cell<Option<Option<Loss>>> = const { Cell::new(None) };
}

/// Lets `evaluate` read incomplete output, and returns the loss if it did.
pub(crate) fn showing<T>(evaluate: impl FnOnce() -> T) -> (T, Option<Loss>) {
    SHOWN.set(Some(None));
    let shown = evaluate();
    (shown, SHOWN.take().flatten())
}

pub(crate) fn has_shown_loss() -> bool {
    SHOWN.get().flatten().is_some()
}

/// Returns whether `print` is reading, and if so records the loss for it.
fn is_shown(loss: Loss) -> bool {
    let shown = SHOWN.get();
    SHOWN.set(shown.map(|earlier| earlier.into_iter().chain([loss]).min()));
    shown.is_some()
}

/// Returns the error for using output that has this loss.
pub(crate) fn refusal(loss: Loss, stream: &str) -> Diagnostic {
    let (cause, help) = match loss {
        Loss::Cut => (
            "it was longer than `max_output`, so its middle was cut",
            "raise `max_output` on the step that printed it, or filter the output on the host",
        ),
        Loss::NotStored => (
            "the host could not store all of it",
            "free some space where the host keeps its spools, such as /var/tmp: a step needs up to 1.5 times its `max_output`",
        ),
        _ => return value::not_utf8(),
    };
    Diagnostic::error("template::incomplete_output", format!("{stream} is incomplete: {cause}"))
        .help(help)
}

impl ResultView {
    pub fn new(result: Arc<TaskResult>, fields: Vec<(&'static str, Value)>) -> Arc<Self> {
        Arc::new(Self { result, fields, value: OnceLock::new(), outputs: OnceLock::new() })
    }

    /// Whether building the view again would cost more than reading one field.
    pub fn is_worth_keeping(&self) -> bool {
        !self.fields.is_empty() || self.result.value.is_some() || self.result.outputs.is_some()
    }

    /// Returns a command's output or parsed value, or an error if it is masked or incomplete.
    fn output(&self, stream: Option<(Stream, &str)>, make: impl FnOnce() -> Value) -> Value {
        // Only a result that came from the journal can be masked.
        if self.result.masked {
            let message = "this output held a secret, and the journal has it masked";
            return value::failed(Diagnostic::error("resume::masked", message));
        }
        match stream.and_then(|(stream, name)| Some((self.result.loss(stream)?, name))) {
            Some((loss, name)) if !is_shown(loss) => {
                value::failed(refusal(loss, &format!("this `{name}`")))
            }
            _ => make(),
        }
    }
}

/// `exact` holds the bytes of output that is not UTF-8.
fn text(lossy: &str, exact: Option<&str>) -> Value {
    let bytes = exact.and_then(|exact| BASE64.decode(exact).ok());
    let Some(bytes) = bytes.filter(|_| !is_shown(Loss::NotUtf8)) else {
        return lossy.trim_end_matches('\n').into();
    };
    let mut marked = String::new();
    for chunk in bytes.utf8_chunks() {
        marked += chunk.valid();
        marked.extend((!chunk.invalid().is_empty()).then_some(NOT_UTF8));
    }
    marked.trim_end_matches('\n').into()
}

impl Object for ResultView {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if let Some((_, field)) = self.fields.iter().find(|(own, _)| *own == name) {
            return Some(field.clone());
        }
        let result = &*self.result;
        let ran = !matches!(result.status, TaskStatus::Skipped | TaskStatus::NotRun);
        let (stdout, stderr) = (Some((Stream::Stdout, name)), Some((Stream::Stderr, name)));
        let kept =
            |cell: &OnceLock<Value>, json| cell.get_or_init(|| value::from_json(json)).clone();
        Some(match name {
            "status" => result.status.as_str().into(),
            "ok" => (result.status == TaskStatus::Ok).into(),
            "failed" => matches!(result.status, TaskStatus::Failed | TaskStatus::Unknown).into(),
            "skipped" => (result.status == TaskStatus::Skipped).into(),
            "changed" => result.changed.into(),
            "attempts" => result.attempts.into(),
            "duration_s" => result.duration_s.into(),
            "exit_code" if ran => result.exit_code.map_or(Value::from(()), Value::from),
            "stdout" if ran => {
                self.output(stdout, || text(&result.stdout, result.stdout_base64.as_deref()))
            }
            "stderr" if ran => {
                self.output(stderr, || text(&result.stderr, result.stderr_base64.as_deref()))
            }
            "value" => match result.value.as_deref() {
                Some(json) => self.output(stdout, || kept(&self.value, json)),
                // The output could not be parsed, and `default` must not hide that.
                None => value::failed(refusal(result.loss(Stream::Stdout)?, "the output")),
            },
            "outputs" => {
                let json = result.outputs.as_deref()?;
                self.output(None, || kept(&self.outputs, json))
            }
            "item" => {
                let json = result.item.as_deref()?;
                self.output(None, || value::from_json(json))
            }
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let result = &self.result;
        let has = |name: &&str| match *name {
            _ if self.fields.iter().any(|(own, _)| own == name) => true,
            "exit_code" | "stdout" | "stderr" => {
                !matches!(result.status, TaskStatus::Skipped | TaskStatus::NotRun)
            }
            "value" => result.value.is_some(),
            "outputs" => result.outputs.is_some(),
            "item" => result.item.is_some(),
            name => name != "items",
        };
        Enumerator::Values(FIELDS.into_iter().filter(has).map(Value::from).collect())
    }
}
