//! The manual is held against the product.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use sortie_fleet::Fleet;
use sortie_tests::{Project, repository};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| match path.is_dir() {
        true => files(&path, extension),
        false => {
            Vec::from_iter(path.extension().is_some_and(|found| found == extension).then_some(path))
        }
    };
    entries.flat_map(within).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths =
        files(&repository().join("docs"), "md").into_iter().chain([repository().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The YAML blocks of a page that are whole plans.
fn plans(page: &str) -> Vec<&str> {
    let blocks = Regex::new("(?ms)^```yaml\n(.*?)^```").unwrap();
    let blocks = blocks.captures_iter(page).map(|found| found.get(1).unwrap().as_str());
    blocks.filter(|block| block.lines().any(|line| line.starts_with("steps:"))).collect()
}

#[test]
fn every_plan_in_the_docs_compiles() {
    let local_file = Regex::new(r"\b(?:src|script|defaults): ([\w.][\w./-]*)").unwrap();
    let mut checked = 0;
    for (path, page) in pages() {
        for plan in plans(&page) {
            let project = Project::new();
            project.write("plan.yaml", plan);
            // The files that an example names are the reader's own.
            for named in local_file.captures_iter(plan) {
                project.write(
                    if named[1].ends_with('/') {
                        format!("{}file", &named[1])
                    } else {
                        named[1].to_owned()
                    },
                    "",
                );
            }
            let outcome = project.run(["check", "plan.yaml"]);
            assert!(outcome.status.success(), "in {}:\n{}", path.display(), outcome.stderr);
            checked += 1;
        }
    }
    assert!(checked >= 10, "only {checked} plans were found");
}

#[test]
fn every_shipped_plan_compiles_without_a_warning() {
    Project::new()
        .sortie(["check", "--deny-warnings"])
        .arg(repository().join("plans"))
        .run()
        .success();
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^)#:]+)[)#]").unwrap();
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for (path, page) in pages() {
        for target in link.captures_iter(&page) {
            assert!(
                path.with_file_name(&target[1]).exists(),
                "{} links to {}",
                path.display(),
                &target[1]
            );
        }
        let name = path.strip_prefix(repository()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(name), "the README does not list {name}");
    }
}

#[test]
fn every_error_code_is_in_the_reference() {
    let reference = fs::read_to_string(repository().join("docs/errors.md")).unwrap();
    let code = Regex::new(r#""(([a-z]+)::[a-z_]+)""#).unwrap();
    let sources = files(&repository().join("crates"), "rs")
        .into_iter()
        .filter(|path| path.iter().any(|part| part == "src"));
    let text: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    // `run::` codes pass between a template and the engine, and are never shown.
    let listed = |code: &str, area: &str| {
        area == "run"
            || [format!("`{code}`"), format!("`{area}::…`")].iter().any(|it| reference.contains(it))
    };
    let missing: Vec<_> = code
        .captures_iter(&text)
        .filter(|found| !listed(&found[1], &found[2]))
        .map(|found| found[1].to_owned())
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_tutorial_goes_as_it_says() {
    let tutorial = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let plan = plans(&tutorial)[0];
    let fleet = Fleet::builder().names(["web1", "web2"]).start();
    let project =
        Project::new().fleet(&fleet).file("inventory.ini", "[web]\nweb1 rack=r1\nweb2 rack=r2\n");
    let deploy =
        |flags: &[&str]| project.sortie(["run", "deploy.yaml", "version=1.10"]).args(flags).run();

    project.write("deploy.yaml", plan.replace("rack", "rak"));
    project.run(["check", "deploy.yaml"]).code(2).stderr_has("`rak` is not set on");
    project.write("deploy.yaml", plan);
    project
        .run(["plan", "deploy.yaml", "version=1.10"])
        .success()
        .stdout_has("grep -q release shop/web1/app.conf");
    deploy(&["--dry-run"]).success().stdout_has("+version = 1.10");
    deploy(&[]).code(1).stderr_has("1 failed, 1 stopped");
    project.write("deploy.yaml", plan.replace("-q release", "-q version"));
    project.run(["resume"]).success().stdout_matches(r"(?s)web1.*restarting with 1\.10|web\[1-2\]");
    deploy(&["--dry-run", "--fail-on-change"]).success();
}
