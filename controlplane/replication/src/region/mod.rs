//! What is known of regions: who is a member, which slots each holds, and who writes there. No I/O.

mod membership;
mod registry;
mod slots;
mod state;

pub use membership::{Member, MemberState, Membership, region_name};
pub use registry::{Seal, WriterInfo, WriterRegistry};
pub use slots::{Slot, Slots};
pub(crate) use state::Checkpoint;
pub use state::{RegionState, Watermark};
