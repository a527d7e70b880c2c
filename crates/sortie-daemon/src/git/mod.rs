//! The daemon's copies of git repositories, in the state folder.

mod remote;
mod repository;

pub use remote::Remote;
pub(crate) use remote::mask_credentials;
pub(crate) use repository::{Checkout, Repository, RepositoryError};
