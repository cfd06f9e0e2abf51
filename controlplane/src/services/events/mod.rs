//! Events on their way out: listed as the audit trail, or as CloudEvents to webhooks and to whoever watches.
//!
//! The trail's pages are the queue. Each reader has only a cursor in them, so none waits for another.

mod audit;
pub(crate) mod reader;
mod watch;
pub(crate) mod webhooks;

pub(crate) use audit::AuditTrail;
pub(crate) use watch::EventStreams;
