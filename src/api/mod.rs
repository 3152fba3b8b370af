//! The RolloutPolicy as it is stored. The CRD is generated from these types.

mod conform;
mod crd;
pub mod file;
mod spec;
mod status;
mod values;

pub use crd::crd_yaml;
pub use spec::*;
pub use status::*;
pub use values::*;

pub const API_VERSION: &str = "ondelete.dev/v1";
pub const POLICY_KIND: &str = "RolloutPolicy";
/// On a target; compared with `spec.release`.
pub const RELEASE_ANNOTATION: &str = "ondelete.dev/release";
