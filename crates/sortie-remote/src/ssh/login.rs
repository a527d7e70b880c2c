//! Logs in: with keys, a password, or answers to the host's questions.

use std::collections::VecDeque;
use std::sync::Arc;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use tracing::debug;

use super::agent::{AgentSigner, SignError};
use super::clock::Clock;
use super::handler::{Handler, MAX_LOGGED_TEXT};
use super::identities::{self, Identity};
use super::key_file::KeyFile;
use super::prompt::PromptQueue;
use super::route::Route;
use super::{Client, lock, rsa_bits};
use crate::error::out_of_descriptors;
use crate::text::printable;
use crate::{ConnectError, Stage};

/// A host that keeps asking is not going to let us in.
const MAX_CHALLENGES: usize = 16;

/// The host's answer to an attempt; `None` if the method has nothing more to try.
type Attempt = Result<Option<AuthResult>, ConnectError>;

pub(super) struct Login<'a> {
    client: &'a Client,
    route: &'a Route,
    clock: &'a Clock,
    handle: &'a mut Handle<Handler>,
    identities: VecDeque<Identity>,
    /// A password is sent once, because repeating a wrong password could lock the account.
    password: Option<&'a str>,
    /// How many more times the user may be prompted.
    prompts_left: u32,
    /// Whether keyboard-interactive may be started (again).
    may_ask_questions: bool,
    rsa_hash: Option<Option<Option<HashAlg>>>,
    tried: Vec<String>,
    unusable: Vec<String>,
}

impl<'a> Login<'a> {
    pub fn new(
        client: &'a Client,
        route: &'a Route,
        clock: &'a Clock,
        handle: &'a mut Handle<Handler>,
    ) -> Self {
        Self {
            client,
            route,
            clock,
            handle,
            identities: VecDeque::new(),
            password: route.password.as_ref().map(|password| password.expose()),
            prompts_left: route.settings.login.prompts,
            may_ask_questions: true,
            rsa_hash: None,
            tried: Vec::new(),
            unusable: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<(), ConnectError> {
        let login = &self.route.settings.login;
        debug!(
            user = login.user,
            methods = ?login.methods,
            agent = ?login.agent,
            has_password = self.password.is_some(),
            "logging in"
        );
        if login.methods.contains(&"publickey") {
            let mut identities = identities::gather(self.client, login, &mut self.unusable).await?;
            self.unusable.iter().for_each(|what| debug!("can't use {what}"));
            debug!(count = identities.len(), "found the keys to offer");
            // The hosts of one fleet mostly accept the same key.
            let last = lock(&self.client.last_key).clone();
            identities.sort_by_key(|key| {
                !key.configured && (last.is_none() || key.key_data() != last.as_ref())
            });
            self.identities = identities.into();
        }
        // A key is offered without asking which methods the host accepts, which saves a round trip. A password never
        // is.
        let opening =
            if login.methods.first() == Some(&"publickey") { self.next_key().await? } else { None };
        let mut verdict = match opening {
            Some(verdict) => verdict,
            None => {
                debug!("asking which methods the server accepts");
                self.handle.authenticate_none(&login.user).await.map_err(lost)?
            }
        };
        let mut accepted: Vec<&'static str> = Vec::new();
        'attempts: while let AuthResult::Failure { remaining_methods, partial_success } = &verdict {
            if remaining_methods.is_empty() {
                debug!("the server hung up, or accepts no more methods");
                return Err(self.refusal(&accepted, true));
            }
            if let (true, Some(last)) = (*partial_success, self.tried.last_mut()) {
                last.push_str(" (accepted, but not enough)");
            }
            accepted = remaining_methods.iter().map(<&str>::from).collect();
            let answer = if *partial_success { "accepted that, but wants more" } else { "refused" };
            debug!(accepts = ?accepted, "the server {answer}");
            for method in login.methods.iter().filter(|method| accepted.contains(method)) {
                let attempt = match *method {
                    "publickey" => self.next_key().await?,
                    "password" => self.send_password().await?,
                    _ => self.keyboard_interactive().await?,
                };
                if let Some(next) = attempt {
                    verdict = next;
                    continue 'attempts;
                }
            }
            debug!("nothing is left to try");
            return Err(self.refusal(&accepted, false));
        }
        debug!("logged in");
        Ok(())
    }

    fn user(&self) -> &'a str {
        &self.route.settings.login.user
    }

    fn prompter(&self) -> Option<&'a PromptQueue> {
        self.client.prompter.as_ref().filter(|_| self.prompts_left > 0)
    }

    async fn next_key(&mut self) -> Attempt {
        while let Some(identity) = self.identities.pop_front() {
            debug!(
                key = identity.label(),
                fingerprint = identity
                    .public
                    .as_ref()
                    .map(|key| key.fingerprint(HashAlg::Sha256).to_string()),
                "offering a key"
            );
            match self.offer(&identity).await? {
                Ok(verdict) => {
                    if verdict.success() && !self.route.is_jump {
                        *lock(&self.client.last_key) = identity.key_data().cloned();
                    }
                    self.tried.push(identity.label());
                    return Ok(Some(verdict));
                }
                Err(reason) => {
                    debug!(reason, "can't use the key");
                    self.unusable.push(format!("{} ({reason})", identity.label()));
                }
            }
        }
        Ok(None)
    }

    /// Returns the host's answer to a key, or why the key can't be used.
    async fn offer(
        &mut self,
        identity: &Identity,
    ) -> Result<Result<AuthResult, String>, ConnectError> {
        let private =
            match (identity.file.as_ref().and_then(|file| file.private()), &identity.agent) {
                (Some(Ok(key)), _) => Some(key),
                (Some(Err(reason)), None) => return Ok(Err(reason)),
                _ => None,
            };
        if let (None, Some(public)) = (&private, &identity.public) {
            let hash = match self.signature_hash(public, identity).await? {
                Ok(hash) => hash,
                Err(reason) => return Ok(Err(reason)),
            };
            // For an encrypted file this only asks, so that nobody types a passphrase for a key that the host would
            // refuse.
            match self.offer_unsigned(identity, public, hash).await {
                Ok(verdict) => return Ok(Ok(verdict)),
                Err(SignError::Locked) => {}
                Err(SignError::Lost(error)) => return Err(lost(error)),
                Err(SignError::Agent(error)) if out_of_descriptors(&error) => {
                    return Err(ConnectError::from_io(
                        Stage::Login,
                        "can't reach the agent",
                        &error,
                    ));
                }
                Err(error) => return Ok(Err(error.to_string())),
            }
        }
        let private = match (private, &identity.file) {
            (Some(key), _) => Ok(key),
            (None, Some(file)) => self.unlock(file).await,
            (None, None) => Err(SignError::Locked.to_string()),
        };
        match private {
            Ok(key) => self.offer_signed(identity, key).await,
            Err(reason) => Ok(Err(reason)),
        }
    }

    async fn unlock(&mut self, file: &Arc<KeyFile>) -> Result<Arc<PrivateKey>, String> {
        let prompter = self
            .prompter()
            .ok_or("it needs a passphrase and nobody can be asked; add it to ssh-agent")?;
        self.clock.paused(file.unlock(prompter, self.prompts_left)).await
    }

    async fn offer_unsigned(
        &mut self,
        identity: &Identity,
        public: &PublicKey,
        hash: Option<HashAlg>,
    ) -> Result<AuthResult, SignError> {
        let user = self.user();
        let agent = identity.agent.as_ref().map(|(agent, entry)| (agent.as_ref(), entry));
        let mut signer =
            AgentSigner { agent, binding: self.handle.agent_session_binding().cloned() };
        match identity.certificate.clone() {
            Some(certificate) => {
                self.handle
                    .authenticate_certificate_with(user, certificate, hash, &mut signer)
                    .await
            }
            None => {
                self.handle
                    .authenticate_publickey_with(user, public.clone(), hash, &mut signer)
                    .await
            }
        }
    }

    async fn offer_signed(
        &mut self,
        identity: &Identity,
        key: Arc<PrivateKey>,
    ) -> Result<Result<AuthResult, String>, ConnectError> {
        let key = match self.signature_hash(key.public_key(), identity).await? {
            Ok(hash) => PrivateKeyWithHashAlg::new(key, hash),
            Err(reason) => return Ok(Err(reason)),
        };
        let user = self.user();
        let verdict = match identity.certificate.clone() {
            Some(certificate) => {
                self.handle.authenticate_openssh_cert(user, key, certificate).await
            }
            None => self.handle.authenticate_publickey_direct(user, key).await,
        };
        verdict.map(Ok).map_err(lost)
    }

    /// The hash to sign with if the key is RSA, or why the settings rule the key out.
    async fn signature_hash(
        &mut self,
        key: &PublicKey,
        identity: &Identity,
    ) -> Result<Result<Option<HashAlg>, String>, ConnectError> {
        let settings = &self.route.settings;
        let mut candidates = vec![key.algorithm()];
        if let Some(bits) = rsa_bits(key.key_data()) {
            if bits < settings.min_rsa_bits {
                return Ok(Err("it is shorter than RequiredRSASize".to_owned()));
            }
            if self.rsa_hash.is_none() {
                self.rsa_hash = Some(self.handle.best_supported_rsa_hash().await.map_err(lost)?);
            }
            let hashes: &[_] = match self.rsa_hash.flatten() {
                Some(Some(HashAlg::Sha512)) => {
                    &[Some(HashAlg::Sha512), Some(HashAlg::Sha256), None]
                }
                Some(Some(_)) => &[Some(HashAlg::Sha256), None],
                // A host that names no better hash is probably too old to support any.
                Some(None) | None => &[None, Some(HashAlg::Sha256)],
            };
            candidates = hashes.iter().map(|hash| Algorithm::Rsa { hash: *hash }).collect();
        }
        let allowed = candidates.into_iter().find(|algorithm| {
            let name = match (&identity.certificate, algorithm) {
                (Some(_), Algorithm::Rsa { .. }) => format!("{algorithm}-cert-v01@openssh.com"),
                (Some(_), _) => algorithm.to_certificate_type(),
                (None, _) => algorithm.to_string(),
            };
            settings.algorithms.user_keys.contains(&name.as_str())
        });
        Ok(match allowed {
            Some(Algorithm::Rsa { hash }) => Ok(hash),
            Some(_) => Ok(None),
            None => Err("PubkeyAcceptedAlgorithms leaves its type out".to_owned()),
        })
    }

    async fn ask(&mut self, question: &str) -> Option<String> {
        let question =
            format!("({}@{}) {}", self.user(), self.route.settings.host, printable(question));
        self.clock.paused(self.prompter()?.ask(question)).await
    }

    /// Only a jump host's password is prompted for. For a fleet, there would be one prompt for each host.
    async fn find_password(&mut self, question: &str) -> Option<String> {
        match self.password.take() {
            Some(password) => Some(password.to_owned()),
            None if self.route.is_jump => self.ask(question).await,
            None => None,
        }
    }

    async fn send_password(&mut self) -> Attempt {
        let Some(password) = self.find_password("Password: ").await else { return Ok(None) };
        debug!("sending the password");
        self.tried.push("the password".to_owned());
        let verdict =
            self.handle.authenticate_password(self.user(), password).await.map_err(lost)?;
        self.count_round(&verdict);
        Ok(Some(verdict))
    }

    fn count_round(&mut self, verdict: &AuthResult) {
        if matches!(verdict, AuthResult::Failure { partial_success: false, .. }) {
            self.prompts_left = self.prompts_left.saturating_sub(1);
        }
    }

    /// Logs in by the keyboard-interactive method.
    async fn keyboard_interactive(&mut self) -> Attempt {
        if !std::mem::take(&mut self.may_ask_questions)
            || (self.password.is_none() && self.prompter().is_none())
        {
            return Ok(None);
        }
        debug!("trying keyboard-interactive");
        let mut challenge = self
            .handle
            .authenticate_keyboard_interactive_start(self.user(), None)
            .await
            .map_err(lost)?;
        for _ in 0..MAX_CHALLENGES {
            let (instructions, prompts) = match challenge {
                Challenge::Success => return Ok(Some(AuthResult::Success)),
                Challenge::Failure { remaining_methods, partial_success } => {
                    let verdict = AuthResult::Failure { remaining_methods, partial_success };
                    self.count_round(&verdict);
                    self.may_ask_questions &= !partial_success;
                    return Ok(Some(verdict));
                }
                Challenge::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let question = format!("{instructions} {}", prompt.prompt);
                let is_password =
                    !prompt.echo && asks_for_password(&prompt.prompt, self.prompter().is_some());
                debug!(is_password, "the server asks: {:.MAX_LOGGED_TEXT$}", prompt.prompt);
                let answer = match is_password {
                    true => self.find_password(question.trim_start()).await,
                    false => self.ask(question.trim_start()).await,
                };
                // The exchange can't be left half-way, and a made-up answer would count as a failed login.
                let Some(answer) = answer else {
                    self.unusable
                        .push(format!("the question {:?} (no answer)", prompt.prompt.trim()));
                    return Err(self.refusal(&["keyboard-interactive"], false));
                };
                self.tried
                    .push(if is_password { "the password" } else { "your answer" }.to_owned());
                self.may_ask_questions = !is_password || self.route.is_jump;
                answers.push(answer);
            }
            challenge = self
                .handle
                .authenticate_keyboard_interactive_respond(answers)
                .await
                .map_err(lost)?;
        }
        Err(ConnectError::new(Stage::Login, "the host keeps asking questions"))
    }

    fn refusal(&self, accepted: &[&str], hung_up: bool) -> ConnectError {
        let mut message = format!("can't log in as {}", self.user());
        if hung_up {
            message.push_str(": the host hung up");
        }
        for (title, list) in [("tried", &self.tried), ("could not use", &self.unusable)] {
            if !list.is_empty() {
                message.push_str(&format!("; {title} {}", list.join(", ")));
            }
        }
        if self.tried.is_empty() && self.unusable.is_empty() {
            message.push_str("; found no key to offer");
        }
        if !accepted.is_empty() {
            message.push_str(&format!("; the host takes {}", accepted.join(", ")));
        }
        let too_many = hung_up && !accepted.is_empty();
        let takes_password =
            accepted.contains(&"password") || accepted.contains(&"keyboard-interactive");
        let help = match (too_many, takes_password, &self.route.password) {
            (true, ..) => {
                "it may allow only a few attempts (MaxAuthTries): name the right key with --key or IdentityFile"
            }
            (_, true, None) => {
                "check the user (-u) and the key (--key, ssh-add -l), or give a password with --ask-pass"
            }
            (_, true, Some(_)) => "check the user (-u) and the password",
            _ => {
                "check the user (-u) and the key (--key, ssh-add -l), and that the host has it in authorized_keys"
            }
        };
        ConnectError {
            transient: hung_up && !too_many,
            ..ConnectError::new(Stage::Login, message).with_help(help)
        }
    }
}

/// If no user can be asked, a hidden answer can only be the password, whatever the prompt's language.
fn asks_for_password(prompt: &str, can_ask: bool) -> bool {
    let prompt = prompt.to_lowercase();
    let one_time = ["one-time", "otp", "code", "token"].iter().any(|word| prompt.contains(word));
    prompt.starts_with("password") || (!one_time && (prompt.contains("passw") || !can_ask))
}

fn lost(error: impl std::fmt::Display) -> ConnectError {
    ConnectError::transient(
        Stage::Login,
        format!("the connection was lost while logging in: {error}"),
    )
}
