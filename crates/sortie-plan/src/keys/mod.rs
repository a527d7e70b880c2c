//! Every built-in key of the language, declared once. The parser, its suggestions and the schema all read
//! these tables.

pub(crate) mod actions;
pub(crate) mod header;
pub(crate) mod hints;
pub(crate) mod step;
