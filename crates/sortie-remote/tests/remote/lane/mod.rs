//! The shell protocol.

/// Makes a test of each named case, for each transport and shell. An attribute on a case applies
/// to its local test.
macro_rules! everywhere {
    ($($(#[$attribute:meta])* $case:ident),+ $(,)?) => {
        everywhere!(@host local: $($(#[$attribute])* $case),+);
        everywhere!(@host dash: $(#[ignore = "needs an SSH fleet"] $case),+);
        everywhere!(@host bash: $(#[ignore = "needs an SSH fleet"] $case),+);
        everywhere!(@host busybox: $(#[ignore = "needs an SSH fleet"] $case),+);
        everywhere!(@host dropbear: $(#[ignore = "needs an SSH fleet"] $case),+);
    };
    (@host $host:ident: $($(#[$attribute:meta])* $case:ident),+) => {
        mod $host {
            $(#[tokio::test]
            $(#[$attribute])*
            async fn $case() {
                $crate::lane::support::in_time(super::$case($crate::lane::support::$host())).await;
            })+
        }
    };
}

mod attach;
mod commands;
mod hosts;
mod kill;
mod lock;
mod queue;
mod silence;
mod subshell;
mod sudo;
mod support;
mod transfer;
