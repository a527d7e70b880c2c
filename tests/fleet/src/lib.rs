//! Real SSH servers for sortie's tests, benchmarks and first tries.
