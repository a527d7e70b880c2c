//! The rules for credentials and the audit log.

use jiff::Timestamp;
use sortie_journal::event::Operator;
use sortie_journal::{Action, AuditEntry, JournalError, Role, SignIn, Token};

use crate::runs::Run;
use crate::{Database, Sqlite, eventually};

pub fn a_credential_is_found_until_it_expires_or_is_revoked(database: &impl Database) {
    let store = database.open();
    let (credentials, now) = (store.credentials(), Timestamp::now());
    let token = |name: &str, expires_at| Token {
        name: name.into(),
        roles: vec![Role::Viewer],
        plans: None,
        project: None,
        created_by: "ann".into(),
        created_at: now,
        expires_at,
    };
    credentials.add_token("1", &token("ci", None)).unwrap();
    credentials.add_token("2", &token("old", Some(now))).unwrap();
    assert!(matches!(
        credentials.add_token("3", &token("ci", None)),
        Err(JournalError::TokenExists(_))
    ));
    let who = SignIn {
        operator: Operator::default(),
        server: "plans".into(),
        issuer: None,
        groups: Vec::new(),
    };
    credentials.sign_in("4", &who, Timestamp::MAX).unwrap();
    credentials.sign_in("5", &who, now).unwrap();
    let found = || ["1", "2", "3", "4", "5"].map(|hash| credentials.find(hash).unwrap().is_some());
    assert_eq!(found(), [true, false, false, true, false]);

    assert!(matches!(credentials.revoke_token(""), Err(JournalError::NoSuchToken(_))));
    credentials.revoke_token("ci").unwrap();
    credentials.sign_out("4").unwrap();
    assert_eq!(found(), [false; 5]);
    assert_eq!(
        Vec::from_iter(credentials.tokens().unwrap().into_iter().map(|it| it.name)),
        ["old"]
    );
}

pub fn the_audit_log_outlasts_its_runs_and_is_copied_once(database: &impl Database) {
    let store = database.open().on_behalf_of(Operator { user: "ann".into(), role: None });
    drop(Run::begin(&store, "a"));
    let ancient =
        AuditEntry { at: Timestamp::UNIX_EPOCH, ..AuditEntry::new("bob", Action::SignIn) };
    store.audit().add(&ancient).unwrap();
    store.cancel(&store.find("a").unwrap(), false).unwrap();
    eventually(|| store.acquire("a").ok()).delete().unwrap();

    let other = Sqlite::create();
    let copy = other.open();
    (0..2).for_each(|_| _ = sortie_journal::copy(&store, &copy, &|_| None).unwrap());
    for entries in [store.audit().of_run("a", 9), copy.audit().before(Timestamp::MAX, 9)] {
        let entries = entries.unwrap().into_iter().map(|it| (it.user, it.action));
        assert_eq!(Vec::from_iter(entries), [("ann".to_owned(), Action::Cancel)]);
    }
}
