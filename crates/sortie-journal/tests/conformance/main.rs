//! The rules that every kind of store must follow.
//!
//! To check a new kind, implement [`Database`] for it, and add a module to `conformance!`.

#![allow(clippy::unwrap_used)]

mod access;
mod runs;
mod schedules;

use std::sync::LazyLock;

use sortie_journal::{Location, Store};
use tempfile::TempDir;

/// An empty journal that one test has to itself.
trait Database: Sync {
    fn create() -> Self;

    /// Opens the journal as another process would.
    fn open(&self) -> Store;

    /// Ends a run's lease without its holder knowing, as when a frozen controller misses a renewal.
    fn revoke_lease(&self, run: &str);
}

struct Sqlite(TempDir);

impl Database for Sqlite {
    fn create() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn open(&self) -> Store {
        Store::open(&Location::Folder(self.0.path().into())).unwrap()
    }

    fn revoke_lease(&self, run: &str) {
        std::fs::remove_file(self.0.path().join("locks").join(run)).unwrap();
    }
}

/// The name of a database on the one server that all tests share.
struct Postgres(String);

static SERVER: LazyLock<(sortie_fleet::Postgres, u16)> = LazyLock::new(|| {
    let server = sortie_fleet::Postgres::start();
    let pooler = server.pooler();
    (server, pooler)
});

impl Database for Postgres {
    fn create() -> Self {
        Self(SERVER.0.create_database())
    }

    /// What works through the pooler works without it too.
    fn open(&self) -> Store {
        let url = sortie_fleet::Postgres::url("alice", SERVER.1, &self.0);
        let settings =
            sortie_journal::PostgresSettings::new(&url, "/".as_ref(), &|_| None).unwrap();
        Store::open(&Location::Postgres(settings.into())).unwrap()
    }

    fn revoke_lease(&self, name: &str) {
        SERVER.0.sql(
            &self.0,
            &format!(
                "UPDATE sortie.leases SET token = name, expires_at = now() WHERE name = '{name}'"
            ),
        );
    }
}

/// Retries until `attempt` succeeds. A dropped lease need not end at once: another test's child
/// process holds a copy of every open file between its fork and its exec.
fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let retry = |_| {
        attempt().or_else(|| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            None
        })
    };
    (0..6000).find_map(retry).expect("it never happened")
}

/// Makes a test of each rule for each kind. The compiler warns of a rule that is missing here, as dead code.
macro_rules! conformance {
    ($($module:ident::$rule:ident),*) => {
        mod sqlite {
            $(#[test]
            fn $rule() {
                crate::$module::$rule(&<crate::Sqlite as crate::Database>::create());
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $rule() {
                crate::$module::$rule(&<crate::Postgres as crate::Database>::create());
            })*
        }
    };
}

conformance!(
    runs::events_are_read_in_order_by_another_process,
    runs::an_observer_of_events_may_use_the_store,
    runs::a_run_is_live_only_while_its_lease_is_held,
    runs::a_lease_that_was_taken_over_writes_nothing,
    runs::requests_reach_their_run_once_and_in_order,
    runs::a_resume_replaces_the_recipe_and_clears_a_cancel,
    runs::of_runs_that_begin_at_once_only_one_finds_itself_alone,
    runs::a_run_is_unfinished_while_it_may_be_at_work,
    runs::a_run_is_idle_only_until_it_has_more_events,
    runs::each_query_lists_its_runs_newest_first,
    runs::a_filter_finds_runs_by_what_they_did,
    runs::a_run_is_in_progress_until_its_last_event_or_while_it_is_live,
    runs::a_command_counts_as_a_change_unless_its_session_ends_without_one,
    runs::a_reader_goes_on_from_its_position,
    runs::a_page_of_events_has_at_least_one_and_no_more_than_fit,
    runs::a_server_keeps_a_run_until_it_is_released_cancelled_or_resumed_by_hand,
    runs::tails_last_until_their_session_ends,
    access::a_credential_is_found_until_it_expires_or_is_revoked,
    access::the_audit_log_outlasts_its_runs_and_is_copied_once,
    runs::a_new_run_does_not_begin_twice,
    runs::old_runs_expire_except_for_the_newest,
    schedules::a_plan_keeps_only_the_cursors_of_its_timetables,
    schedules::changes_under_a_lock_are_private_until_its_commit,
    schedules::a_plan_is_locked_by_one_process_at_a_time,
    schedules::a_series_has_one_firing_at_each_time,
    schedules::each_query_lists_its_firings,
    schedules::pruning_keeps_open_firings_and_the_last_of_each_result,
    schedules::only_a_deleted_plans_firings_expire_with_age,
    schedules::a_run_can_be_killed_under_a_plans_lock,
    schedules::a_firings_lease_has_one_holder_and_carries_a_childs_input,
    schedules::copied_firings_are_in_the_order_of_time_and_none_is_open_in_both,
    schedules::a_running_firing_is_copied_only_with_its_run_and_away_from_no_daemon,
    schedules::a_daemon_is_known_while_it_lives,
    schedules::each_plan_remembers_whether_its_last_run_failed
);
