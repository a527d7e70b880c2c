//! `http`: has a host send a request. One that only reads is a probe, and any other is sent once.

pub mod arguments;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use crate::action::{Change, Prepared, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::shell::SCRATCH;
use crate::step::StepContext;
use crate::web::Request;
use arguments::{Arguments, only_reads};

const LONGEST_BODY: usize = 8 << 20;

struct Http {
    /// Shell code that defines `send`.
    functions: String,
    /// As in `POST https://example.com/a`, without a query or a password.
    summary: String,
    is_read_only: bool,
    statuses: Option<Vec<u16>>,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { url, method, body, json, form, status, read_only, client } = arguments;
    let mut request = Request::new(&url, &client, step.has_timeout())?;
    let form = form.map(|fields| {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let pairs =
            fields.0.iter().map(|(name, text)| format!("{}={}", encode(name), encode(text)));
        (pairs.collect::<Vec<_>>().join("&"), "application/x-www-form-urlencoded")
    });
    let json = json.map(|json| (json.0.to_string(), "application/json"));
    let body = body.map(|body| (body.text, "text/plain; charset=utf-8")).or(json).or(form);
    let usual = if body.is_some() { "POST" } else { "GET" };
    let method = method.as_deref().unwrap_or(usual).to_ascii_uppercase();
    if method.is_empty() || !method.chars().all(|c| c.is_ascii_uppercase()) {
        return Err(ActionError::new(format!("`{method}` is not an HTTP method")));
    }
    let wants_redirect = status.iter().flatten().any(|status| (300..400).contains(status));
    request.follows_redirects = only_reads(&method) && body.is_none() && !wants_redirect;
    match &*method {
        "HEAD" => request.add_flag("head"),
        _ => request.add("request", &method)?,
    }
    // Some servers refuse these methods without a length.
    if body.is_some() || matches!(&*method, "POST" | "PUT" | "PATCH") {
        request.add("data-binary", "@-")?;
    }
    if let Some((text, kind)) = body {
        if !client.headers.0.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            request.add_header("Content-Type", kind)?;
        }
        request.body = text;
    }
    if method != "HEAD" {
        request.add_flag(&format!("max-filesize = {LONGEST_BODY}"));
    }
    let limits = format!("longest={LONGEST_BODY} method={method}\n");
    Ok(Box::new(Http {
        functions: [SCRATCH, &request.functions(), &limits, include_str!("send.sh")].concat(),
        summary: format!("{method} {}", request.shown_url(url.is_secret)),
        is_read_only: read_only.unwrap_or(only_reads(&method)),
        statuses: status,
    }))
}

impl StateAction for Http {
    fn probe(&self) -> Option<Probe> {
        Some(Probe::new(match self.is_read_only {
            true => format!("{}send", self.functions),
            false => "has curl || fail 'the host needs curl for this request'".to_owned(),
        }))
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        if self.is_read_only {
            return self.check(answer, context).map(|()| None);
        }
        let mut commands = Commands::default();
        commands.setup = format!("{}send\n", self.functions);
        commands.add(format!("send {}", self.summary), [format!("# {}", self.summary)]);
        Ok(Change::of_commands(commands))
    }

    fn commands_answer(&self) -> bool {
        true
    }

    fn check(&self, answer: &Answer, _: &CompareContext) -> Result<(), ActionError> {
        let status = answer.text("status").parse().unwrap_or(0);
        if self.statuses.as_ref().map_or((200..300).contains(&status), |all| all.contains(&status))
        {
            return Ok(());
        }
        Err(ActionError::new(format!("{} got the status {status}", self.summary))
            .help("the answer is in the step's `value`; `status` lists the ones that are success"))
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        let Some(status) = answer.number("status") else { return Ok(None) };
        let (all, mut headers) = (answer.text("headers"), serde_json::Map::new());
        // A proxy's answer, or a `100 Continue`, may come first.
        let own = all.trim_end().rsplit("\r\n\r\n").next().unwrap_or_default();
        for (name, text) in own.lines().skip(1).filter_map(|line| line.split_once(':')) {
            let name = name.to_ascii_lowercase();
            let earlier =
                headers.get(&name).and_then(Json::as_str).map(|earlier| format!("{earlier}, "));
            headers.insert(name, (earlier.unwrap_or_default() + text.trim()).into());
        }
        let text = String::from_utf8_lossy(answer.content.as_deref().unwrap_or_default());
        let is_json = headers
            .get("content-type")
            .and_then(Json::as_str)
            .is_some_and(|it| it.contains("json"));
        let parsed =
            is_json.then(|| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok());
        let body: Json = parsed.flatten().unwrap_or_else(|| text.into());
        Ok(Some(json!({"status": status, "headers": headers, "body": body})))
    }
}
