//! Events on their way out: listed as the audit trail, or as CloudEvents to webhooks and to whoever watches.
//!
//! The trail's pages are the queue. Each reader has only a cursor in them, so none waits for another.

mod audit;
mod cloud_event;
mod failed;
mod reader;
mod watch;
mod webhooks;

pub(crate) use audit::AuditTrail;
pub(crate) use reader::{EventReader, POLL};
pub(crate) use watch::EventStreams;
pub(crate) use webhooks::Webhooks;
