//! The shell protocol.

/// Makes a test of each named case, for each transport and shell.
macro_rules! everywhere {
    ($($case:ident),+ $(,)?) => {
        everywhere!(@place local: $($case),+);
        everywhere!(@place dash: $($case),+);
        everywhere!(@place bash: $($case),+);
        everywhere!(@place busybox: $($case),+);
        everywhere!(@place dropbear: $($case),+);
    };
    (@place $place:ident: $($case:ident),+) => {
        mod $place {
            $(#[tokio::test]
            async fn $case() {
                $crate::lane::support::in_time(super::$case($crate::lane::support::$place())).await;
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
