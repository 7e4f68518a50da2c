//! A node's BMC: which machine it must be, how it is reached, and its regular check. The fence by
//! power itself is in `plan/power_off.rs` and `plan/power_on.rs`.

pub mod address;
pub mod check;
pub mod machine;
pub mod redfish;
pub mod timing;
pub mod uuid;
