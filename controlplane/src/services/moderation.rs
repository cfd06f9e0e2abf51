//! Blocks of a host or an owner. Each is one rule, which nodes apply as they answer, so it costs
//! the same however many links it stops.

use std::sync::Arc;

use atalho_link::{Host, OwnerMark};
use atalho_model::{
    ApiError, BLOCK, Caller, Code, Event, EventKind, InField, Policy, PolicyKind, Role,
    check_owner, note,
};
use atalho_protocol::v1;
use atalho_store::Process;

use crate::fleet::Fleet;
use crate::handles::Handles;
use crate::repo::policies::{PolicyCache, PolicyRepo};
use crate::services::shared::{BlockList, Calls, PolicyUpdates, Shared};

type Answer = Result<v1::Block, ApiError>;

/// Sets, lifts, lists and exports those blocks. [`BlockList`] checks against them.
pub(crate) struct Moderation {
    process: Arc<Process>,
    policies: Arc<PolicyCache>,
    policy_repo: Arc<PolicyRepo>,
    fleet: Arc<Fleet>,
    calls: Arc<Calls>,
    blocks: Arc<BlockList>,
    policy_updates: Arc<PolicyUpdates>,
}

impl Moderation {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            policies: handles.policies.clone(),
            policy_repo: handles.policy_repo.clone(),
            fleet: handles.fleet.clone(),
            calls: shared.calls.clone(),
            blocks: shared.blocks.clone(),
            policy_updates: shared.policy_updates.clone(),
        })
    }

    pub(crate) async fn block_host(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::BlockRequest,
    ) -> Answer {
        self.calls
            .run("block_host", caller, Role::Moderator, self.set_host(caller, request, true))
            .await
    }

    pub(crate) async fn unblock_host(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::BlockRequest,
    ) -> Answer {
        self.calls
            .run("unblock_host", caller, Role::Moderator, self.set_host(caller, request, false))
            .await
    }

    pub(crate) async fn block_owner(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::BlockRequest,
    ) -> Answer {
        self.calls
            .run(
                "block_owner",
                caller,
                Role::Moderator,
                self.set_owner_block(caller, request, true),
            )
            .await
    }

    pub(crate) async fn unblock_owner(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::BlockRequest,
    ) -> Answer {
        self.calls
            .run(
                "unblock_owner",
                caller,
                Role::Moderator,
                self.set_owner_block(caller, request, false),
            )
            .await
    }

    pub(crate) async fn list_blocks(
        &self,
        caller: &Caller,
        request: v1::ListBlocksRequest,
    ) -> Result<v1::ListBlocksResponse, ApiError> {
        self.calls
            .run("list_blocks", caller, Role::Moderator, async {
                self.policy_repo.refresh().await?;
                let in_force = |policy: &Policy| present(policy).filter(|block| block.blocked);
                let (blocks, next_page_token) = self.policies.page(
                    BLOCK,
                    (request.page_size, &request.page_token),
                    in_force,
                )?;
                Ok(v1::ListBlocksResponse { blocks, next_page_token })
            })
            .await
    }

    pub(crate) fn exported_blocks(&self) -> Result<Vec<v1::ExportedBlock>, ApiError> {
        let in_force = |policy: &Policy| present(policy).filter(|block| block.blocked);
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let (blocks, next) = self.policies.page(BLOCK, (Some(1000), &token), in_force)?;
            all.extend(blocks.into_iter().map(|v1::Block { kind, name, reason, .. }| {
                v1::ExportedBlock { kind, name, reason }
            }));
            token = next;
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Whether this very block is in force. It fails for one that could not be.
    pub(crate) fn has_block(
        &self,
        v1::ExportedBlock { kind, name, reason }: &v1::ExportedBlock,
    ) -> Result<bool, ApiError> {
        let (blocked, reason) = (true, note("reason", reason.clone())?);
        let policy = match &**kind {
            "host" => PolicyKind::HostBlock { host: host_to_block(name)?, blocked, reason },
            "owner" => check_owner_to_block(name).map(|()| PolicyKind::OwnerBlock {
                owner: name.clone(),
                blocked,
                reason,
            })?,
            _ => return Err(ApiError::invalid("kind", "expected host or owner")),
        };
        Ok(self
            .policies
            .get(&policy.name())
            .and_then(|held| present(&held))
            .is_some_and(|held| held.blocked))
    }

    pub(crate) async fn restore_block(
        self: &Arc<Self>,
        caller: &Caller,
        v1::ExportedBlock { kind, name, reason }: v1::ExportedBlock,
    ) -> Answer {
        let request = v1::BlockRequest { name, reason };
        if kind == "host" {
            self.set_host(caller, request, true).await
        } else {
            self.set_owner_block(caller, request, true).await
        }
    }

    async fn set_host(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::BlockRequest,
        blocked: bool,
    ) -> Answer {
        let host = host_to_block(&request.name)?;
        let kind = if blocked { EventKind::HostBlocked } else { EventKind::HostUnblocked };
        let reason = note("reason", request.reason)?;
        let event = Event {
            reason: reason.clone(),
            ..Event::new(&self.process, kind, &caller.actor(), host.to_string())
        };
        let updated = self.policy_updates.apply(self, move |this| {
            // Lifting it would seem to work, and change nothing.
            let above = host.as_str().split_once('.').and_then(|(_, parent)| {
                this.blocks.blocked_host_of(format!("x://{parent}").as_bytes())
            });
            let is_own = this
                .blocks
                .blocked_host_of(format!("x://{host}").as_bytes())
                .is_some_and(|found| found == host.as_str());
            match above.filter(|_| !blocked && !is_own) {
                Some(above) => Err(Code::Conflict
                    .because(format_args!("it is blocked as part of {above}; unblock that"))),
                None => Ok((PolicyKind::HostBlock { host, blocked, reason }, event)),
            }
        });
        self.present_change(&updated.await?).await
    }

    async fn set_owner_block(
        self: &Arc<Self>,
        caller: &Caller,
        v1::BlockRequest { name: owner, reason }: v1::BlockRequest,
        blocked: bool,
    ) -> Answer {
        check_owner_to_block(&owner)?;
        let kind = if blocked { EventKind::OwnerBlocked } else { EventKind::OwnerUnblocked };
        let reason = note("reason", reason)?;
        let event = Event::new(&self.process, kind, &caller.actor(), owner.clone());
        let event = Event { owner: Some(owner.clone()), reason: reason.clone(), ..event };
        let updated = self
            .policy_updates
            .apply(self, move |_| Ok((PolicyKind::OwnerBlock { owner, blocked, reason }, event)));
        self.present_change(&updated.await?).await
    }

    async fn present_change(&self, policy: &Policy) -> Answer {
        // The block holds, whether or not they can be counted.
        let nodes_behind = self.fleet.nodes_behind().await.ok();
        Ok(v1::Block { nodes_behind, ..present(policy).unwrap_or_default() })
    }
}

fn host_to_block(name: &str) -> Result<Host, ApiError> {
    name.trim_start_matches("*.").parse().in_field("host")
}

fn check_owner_to_block(owner: &str) -> Result<(), ApiError> {
    check_owner(owner).in_field("owner")?;
    OwnerMark::of(owner)
        .map(drop)
        .ok_or("the first key's owner cannot be blocked as a whole")
        .in_field("owner")
}

fn present(Policy { stamp, kind }: &Policy) -> Option<v1::Block> {
    let (kind, name, blocked, reason) = match kind.clone() {
        PolicyKind::HostBlock { host, blocked, reason } => {
            ("host", host.to_string(), blocked, reason)
        }
        PolicyKind::OwnerBlock { owner, blocked, reason } => ("owner", owner, blocked, reason),
        _ => return None,
    };
    Some(v1::Block {
        kind: kind.into(),
        name,
        blocked,
        reason,
        updated_at: stamp.0.to_string(),
        nodes_behind: None,
    })
}
