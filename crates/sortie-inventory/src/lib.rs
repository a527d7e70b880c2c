//! Internal to sortie: hosts, groups, their sources and selectors.
