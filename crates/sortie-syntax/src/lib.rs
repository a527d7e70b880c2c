//! Internal to sortie: source files, spanned YAML, templates and diagnostics.
