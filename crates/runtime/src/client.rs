//! Requests to the API server.
//!
//! ```text
//! Reader, Client ─► kube::Api<RawObject> ─► Middleware ─► Transport (kube's connection pool)
//! ```

mod connect;
mod dynamic;
mod exec;
mod limiter;
mod middleware;
mod query;
mod raw;
mod reader;
mod transport;
mod write;
mod writer;

pub use self::connect::ClusterArgs;
pub use self::dynamic::DiscoveredKind;
pub use self::exec::{Exec, ExecEnd, ExecEvent};
pub(crate) use self::limiter::{LaneLock, Limiter};
pub(crate) use self::middleware::{Middleware, is_watch};
pub use self::query::Query;
pub(crate) use self::raw::RawObject;
pub(crate) use self::reader::PAGE_SIZE;
pub use self::reader::Reader;
pub(crate) use self::transport::Transport;
pub use self::write::Write;
pub use self::writer::{Client, Reply};
