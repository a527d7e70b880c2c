//! A request as its handler sees it. A plan or a run is reached through it, so that no handler can forget the role.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use serde::de::DeserializeOwned;
use sortie_journal::{AuditEntry, JournalError, Role, RunSummary, Store};
use sortie_text::fit;

use crate::access::{Person, Proof};
use crate::problem::Problem;
use crate::site::Site;
use crate::snapshot::{Served, Snapshot};

/// The most that the audit log keeps of a text that a client chose.
const AUDITED_COLUMNS: usize = 1000;

/// Any request.
pub(crate) struct Request {
    pub site: Arc<Site>,
    pub snapshot: Arc<Snapshot>,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The `{id}` in the route's path.
    pub id: String,
}

/// The request of somebody who is known.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    pub person: Person,
    pub proof: Proof,
    /// The role that the route needs.
    pub role: Role,
    /// What the audit log is to say, whether the request is accepted or refused.
    pub entry: RefCell<AuditEntry>,
}

/// A run that the person may see.
pub(crate) struct Run {
    pub summary: RunSummary,
    pub plan: Option<String>,
}

/// The fields of a query or a form.
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// An empty field counts as missing.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn require(&self, name: &str) -> Result<&str, Problem> {
        self.get(name).ok_or_else(|| Problem::bad_request(format!("`{name}` is missing")))
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }
}

impl Request {
    pub fn query(&self) -> Fields {
        Fields(
            form_urlencoded::parse(self.uri.query().unwrap_or("").as_bytes())
                .into_owned()
                .collect(),
        )
    }

    pub fn form(&self) -> Fields {
        Fields(form_urlencoded::parse(&self.body).into_owned().collect())
    }

    /// An empty body is an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let body: &[u8] = if self.body.trim_ascii().is_empty() { b"{}" } else { &self.body };
        serde_json::from_slice(body).map_err(|error| {
            Problem::bad_request(format!("the body is not what this takes: {error}"))
        })
    }
}

impl std::ops::Deref for Call<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.request
    }
}

impl Call<'_> {
    /// The journal, in the person's name.
    pub fn store(&self) -> Store {
        self.site.store().on_behalf_of(self.person.operator.clone())
    }

    pub fn plans(&self) -> impl Iterator<Item = &Served> {
        self.snapshot.plans.values().filter(|it| self.person.may(Role::Viewer, Some(&it.name)))
    }

    /// The plan with this name, or the only one whose name ends so.
    pub fn plan(&self, name: &str) -> Result<&Served, Problem> {
        let exact = self.snapshot.plans.get(name).map(|served| vec![served]);
        let ends_so =
            |served: &&Served| !name.is_empty() && Path::new(&served.name).ends_with(name);
        self.snapshot.in_force()?;
        let [served] = exact.unwrap_or_else(|| self.plans().filter(ends_so).collect())[..] else {
            let help = "the page of plans and `GET /api/plans` have their names";
            return Err(Problem::new(
                "serve::not_found",
                format!("`{name}` does not name one plan"),
                help,
            ));
        };
        self.entry.borrow_mut().plan = Some(served.name.clone());
        self.require_role(Some(&served.name)).map(|()| served)
    }

    /// The run in the route's path.
    pub fn run(&self) -> Result<Run, Problem> {
        self.run_named(&self.id)
    }

    pub fn run_named(&self, id: &str) -> Result<Run, Problem> {
        let summary = match self.site.store().find(id) {
            // The error would list runs that the person may not see.
            Err(JournalError::Ambiguous { .. }) => None,
            found => Some(found?).filter(|run| self.snapshot.shows_project(project_of(run))),
        };
        let summary = summary.ok_or_else(|| JournalError::NoSuchRun(id.to_owned()))?;
        let plan = self.snapshot.name_of_run(&summary);
        let mut entry = self.entry.borrow_mut();
        (entry.run, entry.plan) = (Some(summary.id.clone()), plan.clone());
        entry.project = project_of(&summary).map(str::to_owned);
        self.require_role(plan.as_deref()).map(|()| Run { summary, plan })
    }

    pub fn visible(&self, summary: RunSummary) -> Option<Run> {
        let plan = self.snapshot.name_of_run(&summary);
        let is_shown = self.snapshot.shows_project(project_of(&summary));
        (is_shown && self.person.may(Role::Viewer, plan.as_deref()))
            .then_some(Run { summary, plan })
    }

    fn require_role(&self, plan: Option<&str>) -> Result<(), Problem> {
        if self.person.may(self.role, plan) {
            Ok(())
        } else {
            Err(self.forbidden(" for this plan"))
        }
    }

    pub fn audit_refusal(&self, problem: &Problem) {
        let refusal = Some(fit(&problem.to_string(), AUDITED_COLUMNS));
        self.site.audit(&AuditEntry { refusal, ..self.entry.borrow().clone() });
    }

    pub fn forbidden(&self, scope: &str) -> Problem {
        let message = format!("{} lacks the role `{}`{scope}", self.person.operator, self.role);
        let help = "a person's roles are granted in sortie.toml, and a token's when it is created";
        Problem::new("serve::forbidden", message, help)
    }
}

fn project_of(run: &RunSummary) -> Option<&str> {
    run.project.as_ref().map(|project| &*project.name)
}
