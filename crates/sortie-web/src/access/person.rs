//! Who makes a request, and what they may do.

use sortie_journal::event::Operator;
use sortie_journal::{Role, Token};
use sortie_project::serve::{PlanGlobs, Team};

#[derive(Clone)]
pub(crate) struct Person {
    pub operator: Operator,
    /// Each role, with the plans that it is for. None means all plans, and the runs that have no plan.
    grants: Vec<(Role, Option<PlanGlobs>)>,
}

impl Person {
    /// Whoever started the server may do everything.
    pub fn owner(operator: Operator) -> Self {
        Self { operator, grants: Role::ALL.map(|role| (role, None)).into() }
    }

    /// Returns None if the token's globs can't be read.
    pub fn of_token(token: Token) -> Option<Self> {
        let plans = token.plans.map(PlanGlobs::try_from).transpose().ok()?;
        let grants = token.roles.into_iter().map(|role| (role, plans.clone())).collect();
        Some(Self {
            operator: Operator { user: format!("{}@token", token.name), role: None },
            grants,
        })
    }

    pub fn of_groups(operator: Operator, groups: &[String], team: &Team) -> Self {
        let grants = team.grants.iter().filter(|grant| groups.contains(&grant.group));
        let grants = grants.map(|grant| (grant.role, grant.plans.clone())).collect();
        Self { operator, grants }
    }

    fn grants_of(&self, role: Role) -> impl Iterator<Item = &Option<PlanGlobs>> {
        let grants =
            self.grants.iter().filter(move |(own, _)| *own == role || role == Role::Viewer);
        grants.map(|(_, plans)| plans)
    }

    /// Whether they have the role for any plan.
    pub fn has(&self, role: Role) -> bool {
        self.grants_of(role).next().is_some()
    }

    pub fn may(&self, role: Role, plan: Option<&str>) -> bool {
        self.grants_of(role).any(|globs| {
            globs.as_ref().is_none_or(|globs| plan.is_some_and(|plan| globs.matches(plan)))
        })
    }
}
