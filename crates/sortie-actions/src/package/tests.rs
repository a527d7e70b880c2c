use super::*;
use crate::testing::{answer, commands, compare, summary};

fn tool(state: PackageState) -> Arguments {
    let (version, update, max_age, file, purge, autoremove, recommends) = Default::default();
    let name = vec!["tool".to_owned()];
    Arguments { name, version, state, update, max_age, file, purge, autoremove, recommends }
}

#[test]
fn a_missing_package_is_installed_with_its_version() {
    let pinned = Arguments { version: Some("1.2".to_owned()), ..tool(PackageState::Present) };
    let host = answer(&["manager dnf", "install tool", "simulation Installing tool 1.2"]);
    assert_eq!(commands(&pinned, &host), "dnf -y install tool-1.2");
}

#[test]
fn an_empty_simulation_means_that_another_package_provides_the_name() {
    let host = answer(&["manager apt", "install tool", "simulation "]);
    assert_eq!(summary(&tool(PackageState::Present), &host), None);
}

#[test]
fn stale_lists_leave_a_refusal_and_the_latest_version_undecided() {
    let stale = CompareContext { stale_package_lists: true, ..CompareContext::default() };
    let (refused, current) = (answer(&["refused E: no tool"]), answer(&["manager apt"]));
    for (state, host) in [(PackageState::Present, &refused), (PackageState::Latest, &current)] {
        let compared = tool(state).compare(host, &stale);
        assert!(matches!(compared, Err(ActionError::StalePackageLists { .. })));
    }
    assert!(matches!(tool(PackageState::Present).compare(&current, &stale), Ok(None)));
    let compared = compare(&tool(PackageState::Present), &refused);
    assert!(matches!(compared, Err(ActionError::Failed { help: Some(_), .. })));
}
