//! Signing in and out.

use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::{SignedDuration, Timestamp};
use sortie_journal::event::Operator;
use sortie_journal::{Action, AuditEntry, Role, SignIn};
use sortie_text::{fit, one_line};

use crate::access::oidc::Provider;
use crate::access::{SESSION, Secret, person_of};
use crate::call::{Call, Request};
use crate::problem::Problem;

const LIFETIME: SignedDuration = SignedDuration::from_hours(12);
/// The cookie of a sign-in that is at the provider. It holds a secret, and the page to go on to.
const PENDING: &str = "sign-in";
const PENDING_SECONDS: i64 = 15 * 60;

fn refused(message: impl Into<String>, help: impl Into<String>) -> Problem {
    Problem::new("serve::sign_in", message, help)
}

pub(crate) fn begin(request: &Request) -> Result<Response, Problem> {
    let (access, query) = (&request.site.access, request.query());
    let next = query.get("next").unwrap_or("/");
    if let Some(team) = &request.snapshot.team {
        let (provider, secret) =
            (Provider::discover(&team.oidc, &access.address.origin)?, Secret::generate()?);
        let cookie = access.set_cookie(PENDING, &format!("{} {next}", secret.0), PENDING_SECONDS);
        return Ok(
            ([(SET_COOKIE, cookie)], Redirect::to(&provider.sign_in_url(&secret))).into_response()
        );
    }
    let token = Secret(query.get("token").unwrap_or_default().to_owned());
    if !access.is_link(&token, &request.snapshot) {
        return Err(refused(
            "this is not the server's sign-in link",
            "`sortie serve` prints a new link each time that it starts",
        ));
    }
    let (operator, server) = (access.store.operator(), access.server.clone());
    sign_in(request, SignIn { operator, server, issuer: None, groups: Vec::new() }, next)
}

pub(crate) fn finish(request: &Request) -> Result<Response, Problem> {
    let (access, query) = (&request.site.access, request.query());
    let pending = access.cookie(&request.headers, PENDING).unwrap_or_default();
    let pending = pending.split_once(' ').map(|(secret, next)| (Secret(secret.to_owned()), next));
    let pending = pending.filter(|(secret, _)| query.get("state") == Some(&secret.derive("state")));
    let Some(((secret, next), team)) = pending.zip(request.snapshot.team.as_ref()) else {
        let help = format!("sign in again, at {}", access.address.origin);
        return Err(refused("this sign-in did not begin in this browser, or took too long", help));
    };
    if let Some(error) = query.get("error") {
        let reason = fit(&one_line(query.get("error_description").unwrap_or(error)), 200);
        return Err(refused(format!("the provider refused the sign-in: {reason}"), "try again"));
    }
    let provider = Provider::discover(&team.oidc, &access.address.origin)?;
    let (user, groups) = provider.identify(query.require("code")?, &secret)?;
    let (server, issuer) = (access.server.clone(), Some(team.oidc.issuer.0.clone()));
    sign_in(
        request,
        SignIn { operator: Operator { user, role: None }, server, issuer, groups },
        next,
    )
}

fn sign_in(request: &Request, who: SignIn, next: &str) -> Result<Response, Problem> {
    let Request { site, snapshot, .. } = request;
    let project = snapshot.project().map(str::to_owned);
    let entry = AuditEntry { project, ..AuditEntry::new(&who.operator, Action::SignIn) };
    if !person_of(who.clone(), snapshot).is_some_and(|person| person.has(Role::Viewer)) {
        let groups = if who.groups.is_empty() {
            "none".to_owned()
        } else {
            fit(&who.groups.join(", "), 300)
        };
        let message = format!(
            "no group of {} has a role here; the provider named these: {groups}",
            who.operator
        );
        site.audit(&AuditEntry { refusal: Some(message.clone()), ..entry });
        return Err(Problem::new(
            "serve::forbidden",
            message,
            "`[[serve.grant]]` in sortie.toml gives a group a role",
        ));
    }
    let secret = Secret::generate()?;
    let until = Timestamp::now().saturating_add(LIFETIME).unwrap_or(Timestamp::MAX);
    site.store().credentials().sign_in(&secret.hash(), &who, until)?;
    site.audit(&entry);
    let cookies = [
        site.access.set_cookie(SESSION, &secret.0, LIFETIME.as_secs()),
        site.access.set_cookie(PENDING, "", 0),
    ];
    Ok((AppendHeaders(cookies.map(|it| (SET_COOKIE, it))), Redirect::to(own_page(next)))
        .into_response())
}

/// A browser takes `//host` and `/\host` for other sites, and skips tabs and newlines in them.
fn own_page(path: &str) -> &str {
    let is_plain = path.chars().all(|it| it.is_ascii_graphic() && it != '\\');
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

pub(crate) fn sign_out(call: &Call) -> Result<Response, Problem> {
    call.site.store().credentials().sign_out(&call.proof.secret.hash())?;
    call.site.audit(&call.entry.borrow());
    Ok(([(SET_COOKIE, call.site.access.set_cookie(SESSION, "", 0))], Redirect::to("/"))
        .into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_to_no_other_site() {
        assert_eq!(own_page("/runs/3fa2?hosts=web"), "/runs/3fa2?hosts=web");
        for path in
            ["//example.com", "/\\example.com", "/\t/example.com", "https://example.com", ""]
        {
            assert_eq!(own_page(path), "/", "{path}");
        }
    }
}
