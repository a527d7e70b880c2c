//! HTTP requests that a host makes, for `download`, `http` and `repository`. No secret of one is in an argv.

use sortie_plan::{Content, FromValue, Shape, ValueType, arguments, expected, invalid};
use sortie_syntax::{Diagnostic, Value, value};
use sortie_system::http::names_loopback;

use crate::error::ActionError;
use crate::shell::assign;

const FUNCTIONS: &str = include_str!("request.sh");

arguments! {
    pub struct Client {
        /// More headers for the request.
        headers: Fields = Fields::default(),
        /// The user, for basic authentication.
        #[argument(known_as(&["url_username"]))]
        user: Option<String>,
        /// That user's password.
        #[argument(known_as(&["url_password"]))]
        password: Option<Content>,
        /// With `false`, any certificate is accepted. The default is true.
        #[argument(known_as(&["validate_certs"]))]
        verify_tls: bool = true,
    }
}

impl Default for Client {
    fn default() -> Self {
        Self { headers: Fields::default(), user: None, password: None, verify_tls: true }
    }
}

/// Names with their texts. A name whose value is none is left out.
#[derive(Clone, Debug, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl ValueType for Fields {
    const SHAPE: Shape = Shape::Templated(&Shape::Names(&Shape::Text));
}

impl FromValue for Fields {
    fn from_value(map: &Value) -> Result<Self, Diagnostic> {
        let serde_json::Value::Object(fields) = value::to_json(map) else {
            return Err(expected("a map", map));
        };
        let set = fields.into_iter().filter(|(_, value)| !value.is_null());
        let field = |(name, value): (String, serde_json::Value)| match value {
            serde_json::Value::String(text) => Ok((name, text)),
            _ if value.is_array() || value.is_object() => {
                Err(invalid(format!("`{name}` must be text")))
            }
            _ => Ok((name, value.to_string())),
        };
        set.map(field).collect::<Result<_, _>>().map(Self)
    }
}

pub(crate) struct Request {
    url: String,
    /// The scheme and the authority of the URL.
    origin: String,
    /// Lines of curl's configuration for any server, and for the origin alone, since a redirect may lead elsewhere.
    options: String,
    own_options: String,
    /// The URL holds no secret and is all there is to send, so wget can do it.
    is_plain: bool,
    pub body: String,
    pub follows_redirects: bool,
}

fn option(name: &str, text: &str) -> String {
    format!("{name} = \"{}\"\n", text.replace('\\', r"\\").replace('"', "\\\""))
}

impl Request {
    /// Without `has_timeout`, a server that stays silent for a minute fails the request.
    pub fn new(url: &Content, client: &Client, has_timeout: bool) -> Result<Self, ActionError> {
        let text = url.text.trim().replace(' ', "%20");
        let rest =
            text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        if authority.is_empty() || text.contains(char::is_control) {
            return Err(ActionError::new(format!("`{}` is not an http or https URL", url.text)));
        }
        let mut request = Self {
            origin: text[..text.len() - rest.len() + authority.len()].to_owned(),
            options: "connect-timeout = 30\nproto = \"=http,https\"\n".to_owned(),
            own_options: String::new(),
            is_plain: !url.is_secret && !authority.contains('@') && client.verify_tls,
            body: String::new(),
            follows_redirects: true,
            url: text,
        };
        request.options += if has_timeout { "" } else { "speed-limit = 1\nspeed-time = 60\n" };
        request.options += if client.verify_tls { "" } else { "insecure\n" };
        request.own_options +=
            if names_loopback(&request.origin) { "noproxy = \"*\"\n" } else { "" };
        for (name, text) in &client.headers.0 {
            request.add_header(name, text)?;
        }
        if let Some(user) = &client.user {
            let password = client.password.as_ref().map_or("", |password| &password.text);
            request.add("user", &format!("{user}:{password}"))?;
        }
        Ok(request)
    }

    pub fn add_header(&mut self, name: &str, text: &str) -> Result<(), ActionError> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(ActionError::new(format!("`{name}` is not the name of a header")));
        }
        match text.trim() {
            "" => self.add("header", &format!("{name};")),
            text => self.add("header", &format!("{name}: {text}")),
        }
    }

    /// Sets one of curl's options for the URL's own server.
    pub fn add(&mut self, name: &str, text: &str) -> Result<(), ActionError> {
        if text.contains(['\n', '\r']) {
            return Err(ActionError::new(format!("a {name} of the request holds a line break")));
        }
        self.own_options += &option(name, text);
        self.is_plain = false;
        Ok(())
    }

    /// Sets one of curl's options that take no value, for any server.
    pub fn add_flag(&mut self, flag: &str) {
        self.options += &format!("{flag}\n");
    }

    /// The URL without a user, a password or a query. No mask would match a part of a secret, so its path goes too.
    pub fn shown_url(&self, is_secret: bool) -> String {
        let (scheme, authority) = self.origin.split_once("://").unwrap_or_default();
        let path = if is_secret { "/…" } else { self.path() };
        format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
    }

    fn path(&self) -> &str {
        self.url[self.origin.len()..].split(['?', '#']).next().unwrap_or_default()
    }

    /// The last component of the URL's path.
    pub fn file_name(&self) -> Option<String> {
        let name = percent_encoding::percent_decode_str(self.path().rsplit('/').next()?)
            .decode_utf8()
            .ok()?;
        (!matches!(&*name, "" | "." | "..") && !name.contains(['/', '\0']))
            .then(|| name.into_owned())
    }

    /// Whether nobody on the way can change the answer.
    pub fn is_authenticated(&self) -> bool {
        self.url.starts_with("https://") || names_loopback(&self.origin)
    }

    /// Shell code that defines `request` and `fetch`. They need `$scratch`.
    pub fn functions(&self) -> String {
        let variables = assign([
            ("url", &self.url),
            ("origin", &self.origin),
            ("options", &self.options),
            ("own_options", &self.own_options),
            ("body", &self.body),
            ("is_plain", &self.is_plain.to_string()),
            ("follows", &self.follows_redirects.to_string()),
        ]);
        variables + FUNCTIONS
    }
}
