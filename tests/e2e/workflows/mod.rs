//! The plans and examples that sortie ships, run as their pages tell an operator to.

mod exec_by_glob;
mod rolling_upgrade;
mod site;
mod vms;

use std::fs;

use sortie_tests::repository;

/// The text of a file in this repository.
fn shipped(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The first code block in `language` that holds `text`, on a page under docs/.
#[track_caller]
fn documented(page: &str, language: &str, text: &str) -> String {
    let (page, fence) = (shipped(&format!("docs/{page}")), format!("```{language}\n"));
    let mut blocks = page.split(&fence).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
    blocks.find(|block| block.contains(text)).expect("the page has no such block").to_owned()
}
