//! The storage system behind the simulated sidecars.

use serde_json::Value;

/// Why the storage system refused a call. The caller tries again.
pub(crate) type Failure = String;

/// The controller service of a CSI driver. A volume is given as its PersistentVolume, and a snapshot
/// by its handle. Every call can be repeated.
pub(crate) trait Backend: Send + Sync {
    fn create_volume(&self, volume: &Value, snapshot: Option<&str>) -> Result<(), Failure>;
    fn delete_volume(&self, volume: &Value) -> Result<(), Failure>;
    fn attach(&self, volume: &Value, node: &str) -> Result<(), Failure>;
    fn detach(&self, volume: &Value, node: &str) -> Result<(), Failure>;
    fn expand(&self, volume: &Value, bytes: u128) -> Result<(), Failure>;
    fn create_snapshot(&self, handle: &str, volume: &Value) -> Result<(), Failure>;
    fn delete_snapshot(&self, handle: &str) -> Result<(), Failure>;
}

/// For simulated nodes, whose data is only in the ledger.
pub(crate) struct NoStorage;

impl Backend for NoStorage {
    fn create_volume(&self, _: &Value, _: Option<&str>) -> Result<(), Failure> {
        Ok(())
    }

    fn delete_volume(&self, _: &Value) -> Result<(), Failure> {
        Ok(())
    }

    fn attach(&self, _: &Value, _: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn detach(&self, _: &Value, _: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn expand(&self, _: &Value, _: u128) -> Result<(), Failure> {
        Ok(())
    }

    fn create_snapshot(&self, _: &str, _: &Value) -> Result<(), Failure> {
        Ok(())
    }

    fn delete_snapshot(&self, _: &str) -> Result<(), Failure> {
        Ok(())
    }
}
