//! Sending events out: the sink for a webhook, each sink's cursor, and the events that one would not take.

mod failed;
mod sinks;
mod webhook_sink;

pub(crate) use failed::{FailedEventRow, FailedEvents, Tries};
pub(crate) use sinks::{REPORT_EVERY, SinkRow, SinkStates};
pub(crate) use webhook_sink::{WebhookSink, secret_text};
