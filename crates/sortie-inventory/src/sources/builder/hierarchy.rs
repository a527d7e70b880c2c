//! Checks the tree of groups, and orders it by precedence.

use std::sync::Arc;

use indexmap::IndexSet;
use sortie_syntax::Diagnostic;
use sortie_syntax::yaml::MAX_DEPTH;

use super::Builder;
use crate::inventory::{ALL, GroupId, GroupProfile};
use crate::vars::Layer;

pub(super) struct Hierarchy {
    parents: Vec<Vec<GroupId>>,
    /// Each group's depth, priority and name. The greater tuple wins.
    precedence: Vec<(usize, i64, Arc<str>)>,
}

impl Hierarchy {
    /// What a host that is listed in `direct` inherits. `tiers` holds each group's layers, first
    /// from the sources and then from each `group_vars` folder.
    pub(super) fn profile(
        &self,
        direct: &[GroupId],
        tiers: &[Vec<Vec<Arc<Layer>>>],
    ) -> GroupProfile {
        let mut found: IndexSet<GroupId> = direct.iter().copied().collect();
        let mut next = 0;
        while let Some(&group) = found.get_index(next) {
            found.extend(&self.parents[group]);
            next += 1;
        }
        let mut groups: Vec<GroupId> = found.into_iter().filter(|&group| group != ALL).collect();
        groups.sort_unstable_by_key(|&group| &self.precedence[group]);

        let (sources, folders) = tiers.split_at(1);
        let mut layers = Vec::new();
        for tiers in [sources, folders] {
            layers.extend(tiers.iter().flat_map(|tier| &tier[ALL]).cloned());
            for tier in tiers {
                layers.extend(groups.iter().flat_map(|&group| &tier[group]).cloned());
            }
        }
        groups.sort_unstable_by_key(|&group| &self.precedence[group].2);
        GroupProfile { groups, layers }
    }
}

impl Builder {
    pub(super) fn hierarchy(&mut self) -> Hierarchy {
        self.report_undeclared();
        let mut parents = vec![Vec::new(); self.groups.len()];
        for (parent, pending) in self.groups.values().enumerate() {
            pending.children.keys().for_each(|&child| parents[child].push(parent));
        }
        // Every group is a descendant of `all`, whether or not that is written.
        for orphan in parents.iter_mut().skip(ALL + 1).filter(|parents| parents.is_empty()) {
            orphan.push(ALL);
        }
        let depths = self.depths(&parents).unwrap_or_else(|diagnostic| {
            self.report(diagnostic);
            parents.iter_mut().for_each(Vec::clear);
            vec![0; parents.len()]
        });
        let groups = self.groups.iter().zip(depths);
        let precedence =
            groups.map(|((name, pending), depth)| (depth, pending.priority, name.clone()));
        Hierarchy { parents, precedence: precedence.collect() }
    }

    fn report_undeclared(&mut self) {
        const MAX_REPORTED: usize = 20;
        let declared = self.groups.iter().filter(|(_, pending)| pending.undeclared.is_none());
        let undeclared = self.groups.iter().filter_map(|(name, pending)| {
            let message = || format!("the group `{name}` is not declared");
            let span = pending.undeclared.as_ref()?;
            let diagnostic = Diagnostic::error("inventory::unknown_group", message())
                .at(span, "used here")
                .help(format!("add a `[{name}]` section, which may be empty"));
            Some(diagnostic.suggesting(name, declared.clone().map(|(name, _)| &**name)))
        });
        for diagnostic in undeclared.take(MAX_REPORTED).collect::<Vec<_>>() {
            self.report(diagnostic);
        }
    }

    /// The length of each group's longest chain of parents.
    fn depths(&self, parents: &[Vec<GroupId>]) -> Result<Vec<usize>, Diagnostic> {
        let mut children = vec![Vec::new(); parents.len()];
        for (child, parents) in parents.iter().enumerate() {
            parents.iter().for_each(|&parent| children[parent].push(child));
        }
        let mut waiting: Vec<usize> = parents.iter().map(Vec::len).collect();
        let mut depths = vec![0; parents.len()];
        let mut ready = if waiting[ALL] == 0 { vec![ALL] } else { Vec::new() };
        while let Some(parent) = ready.pop() {
            for &child in &children[parent] {
                depths[child] = depths[child].max(depths[parent] + 1);
                if depths[child] > MAX_DEPTH {
                    let message = format!("groups are nested more than {MAX_DEPTH} deep");
                    return Err(self.edge_error("inventory::too_deep", message, parent, child));
                }
                waiting[child] -= 1;
                if waiting[child] == 0 {
                    ready.push(child);
                }
            }
        }
        match waiting.iter().position(|&count| count > 0) {
            Some(stuck) => Err(self.cycle(stuck, parents, &waiting)),
            None => Ok(depths),
        }
    }

    /// Finds a cycle by following unresolved parents until a group repeats.
    fn cycle(&self, mut group: GroupId, parents: &[Vec<GroupId>], waiting: &[usize]) -> Diagnostic {
        let mut path = IndexSet::new();
        while path.insert(group) {
            group =
                parents[group].iter().copied().find(|&parent| waiting[parent] > 0).unwrap_or(group);
        }
        let mut cycle: Vec<GroupId> = path.into_iter().skip_while(|&id| id != group).collect();
        cycle.push(group);
        let names = cycle.iter().rev().filter_map(|&id| self.groups.get_index(id));
        let names: Vec<&str> = names.map(|(name, _)| &**name).collect();
        let message = format!("a group contains itself: {}", names.join(" -> "));
        self.edge_error("inventory::group_cycle", message, cycle[1], cycle[0])
    }

    fn edge_error(
        &self,
        code: &str,
        message: String,
        parent: GroupId,
        child: GroupId,
    ) -> Diagnostic {
        let diagnostic = Diagnostic::error(code, message);
        match self.groups[parent].children.get(&child) {
            Some(span) => diagnostic.at(span, "made a child here"),
            None => diagnostic,
        }
    }
}
