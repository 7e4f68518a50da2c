//! The driver's calls that a scenario can make fail, and the gRPC codes that they fail with.

use std::fmt;

/// A call to the CSI driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsiCall {
    /// The provisioner makes a volume. A snapshot that it is made from has the finalizer by then.
    CreateVolume,
    /// The provisioner deletes a Released volume.
    DeleteVolume,
    /// The resizer grows a volume.
    ControllerExpandVolume,
    /// The resizer applies a VolumeAttributesClass.
    ControllerModifyVolume,
    /// A kubelet grows a file system.
    NodeExpandVolume,
}

/// A gRPC status code. The code alone decides what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrpcCode {
    /// The call may still be running.
    DeadlineExceeded,
    /// The volume is in use.
    FailedPrecondition,
    /// The call failed, and may work next time.
    Internal,
    /// The request can never be met.
    InvalidArgument,
    /// The size can never be met.
    OutOfRange,
    /// The storage system is full. Callers assume that the call may still be running.
    ResourceExhausted,
}

impl GrpcCode {
    /// Whether the call is known to have ended.
    pub(super) fn is_final(self) -> bool {
        !matches!(self, Self::DeadlineExceeded | Self::ResourceExhausted)
    }

    /// Whether an expansion that fails so counts as infeasible.
    pub(super) fn refuses_size(self) -> bool {
        matches!(self, Self::InvalidArgument | Self::OutOfRange)
    }
}

/// The driver's answer to a call that failed.
pub(super) struct RpcError {
    pub(super) code: GrpcCode,
    pub(super) message: String,
}

impl RpcError {
    pub(super) fn new(code: GrpcCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, message } = self;
        write!(formatter, "rpc error: code = {code:?} desc = {message}")
    }
}
