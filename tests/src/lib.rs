//! End-to-end tests of the sortie binary.
