//! Who may come in: the holder of the server's link, of a token, or of a sign-in.

pub(crate) mod oidc;
mod person;
mod secret;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite};
use sortie_journal::{Credential, JournalError, SignIn, Store};

pub(crate) use person::Person;
pub use secret::Secret;

use crate::address::{self, Address};
use crate::snapshot::Snapshot;

/// The cookie of a sign-in.
pub(crate) const SESSION: &str = "session";

pub(crate) struct Access {
    pub address: Address,
    /// What the server watches.
    pub server: String,
    /// It opens the site to whoever started the server, unless a team signs in at a provider.
    pub link: Secret,
    pub store: Store,
}

/// The secret that a request shows.
#[derive(Clone)]
pub(crate) struct Proof {
    pub secret: Secret,
    /// A browser sends a cookie by itself, whichever page makes the request.
    pub is_cookie: bool,
}

impl Access {
    pub fn proof(&self, headers: &HeaderMap) -> Option<Proof> {
        let given = address::text(headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let bearer = bearer.map(|(_, token)| token.trim().to_owned());
        let is_cookie = bearer.is_none();
        Some(Proof { secret: Secret(bearer.or_else(|| self.cookie(headers, SESSION))?), is_cookie })
    }

    pub fn is_link(&self, secret: &Secret, snapshot: &Snapshot) -> bool {
        snapshot.team.is_none() && secret.hash() == self.link.hash()
    }

    pub fn identify(
        &self,
        secret: &Secret,
        snapshot: &Snapshot,
    ) -> Result<Option<Person>, JournalError> {
        if self.is_link(secret, snapshot) {
            return Ok(Some(Person::owner(self.store.operator())));
        }
        Ok(self.store.credentials().find(&secret.hash())?.and_then(|found| match found {
            Credential::Token(token)
                if token.project.as_ref().is_none_or(|it| snapshot.has_project(it)) =>
            {
                Person::of_token(token)
            }
            Credential::SignIn(sign_in) if sign_in.server == self.server => {
                person_of(sign_in, snapshot)
            }
            _ => None,
        }))
    }

    pub fn cookie(&self, headers: &HeaderMap, purpose: &str) -> Option<String> {
        let name = self.address.cookie_name(purpose);
        let lines = headers.get_all(header::COOKIE).iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    /// The value of a `Set-Cookie` header. It is lax, so that a link in a chat message opens a run.
    pub fn set_cookie(&self, purpose: &str, value: &str, seconds: i64) -> String {
        let cookie = Cookie::build((self.address.cookie_name(purpose), value))
            .path("/")
            .http_only(true)
            .secure(self.address.is_secure())
            .same_site(SameSite::Lax)
            .max_age(cookie::time::Duration::seconds(seconds));
        cookie.build().encoded().to_string()
    }
}

/// Roles are looked up for each request, so an edit of `sortie.toml` also applies to those who have signed in.
pub(crate) fn person_of(sign_in: SignIn, snapshot: &Snapshot) -> Option<Person> {
    let SignIn { operator, issuer, groups, .. } = sign_in;
    match (issuer, &snapshot.team) {
        (None, None) => Some(Person::owner(operator)),
        (Some(issuer), Some(team)) if issuer == team.oidc.issuer.0 => {
            Some(Person::of_groups(operator, &groups, team))
        }
        _ => None,
    }
}
