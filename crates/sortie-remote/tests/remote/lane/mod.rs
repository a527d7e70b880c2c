//! The shell protocol.

/// Makes a test of each named case, for each transport and shell.
macro_rules! everywhere {
    ($($case:ident),+ $(,)?) => {
        everywhere!(@host local: $($case),+);
        everywhere!(@host dash: $($case),+);
        everywhere!(@host bash: $($case),+);
        everywhere!(@host busybox: $($case),+);
        everywhere!(@host dropbear: $($case),+);
    };
    (@host $host:ident: $($case:ident),+) => {
        mod $host {
            $(#[tokio::test]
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
mod sudo;
mod support;
mod transfer;
