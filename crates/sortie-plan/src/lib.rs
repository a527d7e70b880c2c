//! Internal to sortie: the plan's types, checks and schema.
