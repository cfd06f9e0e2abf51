//! What the control plane calls outside itself: an HTTP [`Endpoint`], an [`Edge`] to purge, and a
//! [`Sink`] for events. The crates for CDNs and for Kafka depend on this one alone.

mod edge;
mod endpoint;
mod sink;

pub use edge::{Edge, Limits};
pub use endpoint::{Endpoint, Refusal};
pub use sink::{Sink, Undelivered};
