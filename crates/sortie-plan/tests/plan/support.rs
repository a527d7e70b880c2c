//! Plans in a temporary folder, compiled against a small inventory.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{GraphicalReportHandler, GraphicalTheme};
use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{
    Actions, CompileOptions, Given, Node, Plan, PlanFiles, Program, Step, Wait, check, compile,
};
use sortie_syntax::{Diagnostics, Source};
use tempfile::TempDir;

const INVENTORY: &str = "\
[web]
web1 port=81 rack=a
web2 port=82 rack=a
web3 rack=b
[db]
db1
db2
[lb]
lb1
[spare]
";

pub struct Project {
    folder: TempDir,
    given: Vec<(String, Given)>,
    pub actions: &'static Actions,
}

pub fn project(plan: &str) -> Project {
    let empty = Project {
        folder: TempDir::new().unwrap(),
        given: Vec::new(),
        actions: &sortie_actions::ALL,
    };
    empty.file("plan.yaml", plan).file("hosts.ini", INVENTORY)
}

/// A plan for `web` whose steps are the items of a flow list.
pub fn steps(list: &str) -> Project {
    project(&format!("targets: web\nsteps: [{list}]\n"))
}

impl Project {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(self, name: &str, text: &str) -> Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn param(mut self, name: &str, text: &str) -> Project {
        self.given.push((name.to_owned(), Given::Text(text.to_owned())));
        self
    }

    pub fn load(&self) -> Result<Arc<Plan>, Diagnostics> {
        let read = |path: &Path| {
            let name = path.strip_prefix(self.folder.path()).unwrap().display().to_string();
            Ok(Source::new(name, Source::read(path, 1 << 24)?.text()))
        };
        Plan::load_with(
            &self.path("plan.yaml"),
            self.actions,
            PlanFiles { read: &read, ..PlanFiles::ON_DISK },
        )
    }

    pub fn inventory(&self) -> Arc<Inventory> {
        let source = InventorySource::Path(self.path("hosts.ini"));
        Arc::new(Inventory::load(&[source], &LoadOptions::default()).unwrap())
    }

    pub fn compile_with(&self, options: &CompileOptions) -> Result<Arc<Program>, Diagnostics> {
        let plan = self.load()?;
        compile(&plan, &plan.bind(&self.given)?, &self.inventory(), options)
    }

    #[track_caller]
    pub fn program(&self) -> Arc<Program> {
        match self.compile_with(&CompileOptions::default()) {
            Ok(program) => program,
            Err(problems) => panic!("{}", self.render(&problems)),
        }
    }

    /// The plan's errors, which are empty if it compiles.
    pub fn errors(&self) -> Diagnostics {
        self.compile_with(&CompileOptions::default()).err().unwrap_or_default()
    }

    pub fn codes(&self) -> Vec<String> {
        codes(&self.errors())
    }

    /// What `check` says with no inventory.
    pub fn checked(&self) -> Diagnostics {
        check(&self.load().unwrap(), &self.given, None)
    }

    pub fn render(&self, problems: &Diagnostics) -> String {
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
            .with_wrap_lines(false);
        let mut text = String::new();
        for problem in problems {
            handler.render_report(&mut text, problem).unwrap();
            text.push('\n');
        }
        text.replace(&format!("{}/", self.folder.path().display()), "")
    }

    pub fn rendered(&self) -> String {
        self.render(&self.errors())
    }
}

pub fn codes(problems: &Diagnostics) -> Vec<String> {
    problems.iter().map(|problem| problem.code.trim_start_matches("plan::").to_owned()).collect()
}

/// Each case is a list of steps and the codes of its errors, with spaces between them.
#[track_caller]
pub fn assert_codes(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|&(list, expected)| {
        let project = steps(list);
        (project.codes().join(" ") != expected)
            .then(|| format!("{list}\nexpected [{expected}]\n{}", project.rendered()))
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
pub fn step<'a>(program: &'a Program, key: &str) -> &'a Step {
    &program[program.find(key).unwrap()]
}

#[track_caller]
pub fn node<'a>(program: &'a Program, key: &str) -> &'a Node {
    &program.graph[program.find(key).unwrap()]
}

#[track_caller]
pub fn hosts(program: &Program, key: &str) -> String {
    let names = node(program, key).hosts.iter().map(|&host| program.inventory.name(host));
    names.collect::<Vec<_>>().join(" ")
}

/// Every need: `a>b` where b waits for a on each host, and `a|b` across a barrier.
pub fn edges(program: &Program) -> String {
    let mut edges = Vec::new();
    for step in program.graph.ids() {
        for (needed, wait) in program.graph.needs(step) {
            let mark = if wait == Wait::Barrier { '|' } else { '>' };
            edges.push(format!("{}{mark}{}", program[needed].key, program[step].key));
        }
    }
    edges.sort();
    edges.join(" ")
}

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
