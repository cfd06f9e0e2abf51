//! Links from another shortener, a batch to a call.
//!
//! A call can be repeated, and so can a whole import: each `row` is held against the store, and only
//! what is missing is written. New keys of our own region go in `bulk`, and the rest one by one like
//! any write. The `journal` keeps what an `undo` needs.

mod bulk;
mod file;
mod journal;
mod row;
mod undo;

use std::collections::HashSet;
use std::sync::Arc;

use atalho_link::{Timestamp, Ttl};
use atalho_protocol::v1;
pub(crate) use bulk::Budget;
use futures_util::future::join_all;
use journal::Journal;
pub(crate) use journal::{ImportRow, JournalRow};
pub use row::imported_link;
use row::{Row, Step};

use super::countries::remarks_on_countries;
use super::create::BATCH_LINKS_MAX;
use super::{Action, Wanted};
use crate::error::{ApiError, Code, InField};
use crate::owners::{Caller, Role, check_owner};
use crate::record::Record;
use crate::service::Service;
use crate::trail::note;

/// Races lost, and tokens that were taken.
const ATTEMPTS_MAX: usize = 256;

/// What holds for every row of a call.
struct Import {
    journal: Journal,
    caller: Caller,
    owner: Option<String>,
    ttl: Ttl,
    updates: bool,
    is_dry: bool,
    now: Timestamp,
}

/// What became of a row, and its link.
type Outcome = Result<(&'static str, Record), ApiError>;

impl Service {
    pub(crate) async fn import_links(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::ImportLinksRequest,
    ) -> Result<v1::ImportLinksResponse, ApiError> {
        self.call("import_links", caller, Role::Editor, async {
            let v1::ImportLinksRequest { id, name, links, owner, ttl, update, dry_run } = request;
            super::input::at_most(links.len(), BATCH_LINKS_MAX, "links").in_field("links")?;
            if let Some(owner) = &owner {
                caller.must_act_for(owner)?;
                check_owner(owner).in_field("owner")?;
            }
            let import = Import {
                journal: Journal::new(&self.instance.db, caller, &id)?,
                caller: caller.clone(),
                owner,
                ttl: ttl.map_or(Ok(Ttl::Never), |ttl| ttl.parse()).in_field("ttl")?,
                updates: update,
                is_dry: dry_run,
                now: self.instance.process.now(),
            };
            let name = note("name", name)?;
            let turn = self.turn_to_import(&caller.owner, links.len()).await?;
            if links.iter().any(|row| self.lacks_domain_of(row)) {
                // Another control plane may have created it just now.
                self.instance.refresh_policies().await?;
            }
            self.write(links.len(), async move |service| {
                let _turn = turn;
                if !dry_run && let Some(name) = name {
                    service.open_import(&import, name).await?;
                }
                service.import_all(&import, &links).await
            })
            .await
        })
        .await
    }

    async fn import_all(
        self: &Arc<Self>,
        import: &Import,
        links: &[v1::ImportedLink],
    ) -> Result<v1::ImportLinksResponse, ApiError> {
        let mut outcomes = Vec::with_capacity(links.len());
        let mut keys = HashSet::new();
        let (mut firsts, mut repeats) = (Vec::new(), Vec::new());
        for (index, link) in links.iter().enumerate() {
            match self.read_row(import, link) {
                Ok(row) if keys.insert(row.record.link.key.clone()) => firsts.push((index, row)),
                Ok(mut row) => {
                    row.is_repeat = true;
                    repeats.push((index, row));
                }
                Err(error) => outcomes.push((index, Err(error))),
            }
        }
        let left = self.import_in_bulk(import, firsts, &mut outcomes).await?;
        let one = async |(index, row)| (index, self.import_one(import, row).await);
        outcomes.extend(join_all(Vec::from_iter(left.into_iter().map(one))).await);
        // Of two with one key, the first goes first.
        for repeat in repeats {
            outcomes.push(one(repeat).await);
        }
        outcomes.sort_unstable_by_key(|&(index, _)| index);
        let has_rules =
            links.iter().filter_map(|row| row.link.as_ref()).any(|link| !link.rules.is_empty());
        let knows_countries = !has_rules || self.instance.knows_countries().await?;
        let results =
            outcomes.into_iter().map(|(_, outcome)| self.present_outcome(outcome, knows_countries));
        Ok(v1::ImportLinksResponse { results: results.collect::<Result<_, _>>()? })
    }

    async fn import_one(self: &Arc<Self>, import: &Import, mut row: Row<'_>) -> Outcome {
        let _turn = self.imports.one_by_one().await;
        for _ in 0..ATTEMPTS_MAX {
            let ticket = self.ticket()?;
            let held = self.instance.held(&row.record.link.key).await?;
            match self.step(import, &row, held.record.as_ref())? {
                Step::Keep(old) => return Ok(("unchanged", old.clone())),
                Step::Redraw => row.redraw(),
                Step::Update(_, wanted) if import.is_dry => return Ok(("updated", *wanted)),
                Step::Update(old, wanted) => {
                    drop(ticket);
                    import.journal.note_update(old, &wanted).await?;
                    let which = Wanted {
                        key: old.link.key.clone(),
                        if_match: Some(old.etag()),
                        reason: None,
                    };
                    match self.change(&import.caller, &which, &Action::Become(wanted)).await {
                        Err(error) if error.code == Code::PreconditionFailed => {}
                        changed => return Ok(("updated", changed?.0)),
                    }
                }
                Step::Claim(record) => {
                    self.refuse_shadowing(&import.caller, &record, held.record.as_ref()).await?;
                    let _no_loop = self.refuse_loop(&record, &import.caller.owner).await?;
                    if import.is_dry {
                        return Ok(("created", *record));
                    }
                    let is_over_dead =
                        held.record.as_ref().is_some_and(|old| !old.link.behaviour.withdrawn);
                    import.journal.note_claims(std::slice::from_ref(&record), is_over_dead).await?;
                    if let Some(ours) =
                        self.claim_within_quota(&ticket, &record, held, false).await?
                    {
                        return Ok(("created", ours));
                    }
                }
            }
        }
        Err(Code::Unavailable.because("every attempt to claim a key met another writer"))
    }

    /// A failure that a repeat may mend fails the whole call.
    fn present_outcome(
        &self,
        outcome: Outcome,
        knows_countries: bool,
    ) -> Result<v1::ImportResult, ApiError> {
        match outcome {
            Ok((outcome, record)) => Ok(v1::ImportResult {
                outcome: outcome.into(),
                detail: String::new(),
                short_url: self.short_url(&record.link.key),
                url: record.link.target.to_string(),
                state: self.state(&record, self.instance.process.now()).name().into(),
                varies: !record.link.options.as_str().is_empty(),
                remarks: remarks_on_countries(&record, knows_countries),
            }),
            Err(error) if error.code == Code::Unavailable => Err(error),
            Err(error) => Ok(v1::ImportResult {
                outcome: "failed".into(),
                detail: error.to_string(),
                ..Default::default()
            }),
        }
    }
}
