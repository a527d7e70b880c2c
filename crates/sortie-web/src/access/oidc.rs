//! Signs a person in at an OpenID Connect provider, with a code and PKCE.
//!
//! The state, the nonce and the verifier all derive from one secret in a cookie, so any server can finish a sign-in.

use std::error::Error;
use std::time::Duration;

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sortie_project::serve::Oidc;
use sortie_syntax::Source;
use sortie_system::http::{Tls, TlsError, agent, is_protected};

use super::Secret;
use crate::problem::Problem;

pub(crate) const CALLBACK: &str = "/login/callback";
const TIMEOUT: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type AnyIdToken = IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

#[derive(Debug, thiserror::Error)]
enum HttpError {
    #[error("{0} is not an https:// URL")]
    Unprotected(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Request(#[from] ureq::Error),
}

fn http(request: HttpRequest) -> Result<HttpResponse, HttpError> {
    if !is_protected(request.uri()) {
        return Err(HttpError::Unprotected(request.uri().to_string()));
    }
    let agent = agent(request.uri(), TIMEOUT, Tls::default())?;
    let (parts, mut body) = agent.run(request)?.into_parts();
    Ok(HttpResponse::from_parts(parts, body.read_to_vec()?))
}

fn failed(error: impl Error) -> Problem {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    let message = format!("the sign-in at the provider failed: {}", causes.join(": "));
    Problem::new("serve::provider", message, "try again, or check `[serve.oidc]` in sortie.toml")
}

pub(crate) struct Provider<'a> {
    settings: &'a Oidc,
    client: Client,
}

impl<'a> Provider<'a> {
    /// Asks the provider for its endpoints and its present keys.
    pub fn discover(settings: &'a Oidc, origin: &str) -> Result<Self, Problem> {
        let issuer = IssuerUrl::new(settings.issuer.0.clone()).map_err(failed)?;
        let metadata = CoreProviderMetadata::discover(&issuer, &http).map_err(failed)?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = settings.client_secret_file.as_ref().map(|path| Source::read(path, 4096));
        let secret = secret.transpose().map_err(failed)?;
        let secret = secret.map(|file| ClientSecret::new(file.text().trim().to_owned()));
        let client = CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(settings.client_id.clone()),
            secret,
        )
        .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
        .set_redirect_uri(RedirectUrl::new(format!("{origin}{CALLBACK}")).map_err(failed)?);
        Ok(Self { settings, client })
    }

    /// Where to send the browser.
    pub fn sign_in_url(&self, secret: &Secret) -> String {
        let (state, nonce) =
            (CsrfToken::new(secret.derive("state")), Nonce::new(secret.derive("nonce")));
        let verifier = PkceCodeVerifier::new(secret.derive("verifier"));
        let scopes = self.settings.scopes.iter().filter(|scope| *scope != "openid");
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let request = (self.client.authorize_url(flow, move || state, move || nonce))
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier));
        request.url().0.into()
    }

    /// Redeems a code for the person's name and groups.
    pub fn identify(&self, code: &str, secret: &Secret) -> Result<(String, Vec<String>), Problem> {
        let request = self.client.exchange_code(AuthorizationCode::new(code.to_owned()));
        let verifier = PkceCodeVerifier::new(secret.derive("verifier"));
        let tokens =
            request.map_err(failed)?.set_pkce_verifier(verifier).request(&http).map_err(failed)?;
        let token: AnyIdToken = serde_json::from_value(json!(tokens.id_token())).map_err(failed)?;
        let nonce = Nonce::new(secret.derive("nonce"));
        let verified = token.claims(&self.client.id_token_verifier(), &nonce).map_err(failed)?;

        let (mut claims, Oidc { name_claim, groups_claim, .. }) =
            (vec![json!(verified)], self.settings);
        // Some providers keep these out of the ID token.
        if [name_claim, groups_claim].iter().any(|name| claims[0].get(name).is_none())
            && let Ok(request) = self
                .client
                .user_info(tokens.access_token().clone(), Some(verified.subject().clone()))
        {
            let info: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request(&http).map_err(failed)?;
            claims.push(json!(info));
        }
        read_claims(&claims, name_claim, groups_claim)
    }
}

fn read_claims(
    claims: &[Value],
    name_claim: &str,
    groups_claim: &str,
) -> Result<(String, Vec<String>), Problem> {
    let claim = |name: &str| claims.iter().find_map(|claims| claims.get(name));
    let refuse = |message| {
        Problem::new(
            "serve::sign_in",
            message,
            "`name_claim` in `[serve.oidc]` says which claim names a person",
        )
    };
    let name = claim(name_claim).and_then(Value::as_str).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| refuse(format!("the provider gave no claim `{name_claim}`")))?;
    // Anybody could otherwise act under a colleague's name, or approve their own run under a second one.
    if name_claim == "email" && claim("email_verified") == Some(&Value::Bool(false)) {
        return Err(refuse(format!("the provider has not verified the address {name}")));
    }
    let groups = match claim(groups_claim) {
        Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).collect(),
        other => Vec::from_iter(other.and_then(Value::as_str)),
    };
    Ok((name.to_owned(), groups.into_iter().map(str::to_owned).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_be_there_and_verified_and_one_group_needs_no_list() {
        let read = |claims: &[Value]| read_claims(claims, "email", "groups").ok();
        let ann = Some(("ann@example.com".to_owned(), vec!["ops".to_owned()]));
        assert_eq!(read(&[json!({"email": "ann@example.com", "groups": "ops"})]), ann);
        assert_eq!(
            read(&[json!({"email": "ann@example.com"}), json!({"groups": ["ops", 1]})]),
            ann
        );
        assert_eq!(read(&[json!({"email": "ann@example.com", "email_verified": false})]), None);
        assert_eq!(read(&[json!({"sub": "ann", "groups": ["ops"]})]), None);
    }
}
