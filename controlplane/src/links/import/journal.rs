//! What each import has written, and its undoing. A row goes in ahead of the writes that it tells of,
//! so it may name some that never came to be.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::v1;
use atalho_store::{Kind, PURGE_AT, Range, StoreError, Table};
use futures_util::future::join_all;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Import;
use crate::db::{Db, Numeral, Stored, all};
use crate::error::{ApiError, Code};
use crate::links::{Action, Wanted};
use crate::owners::{Caller, Role};
use crate::record::{Record, key_of, short_id};
use crate::service::Service;
use crate::trail::Event;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const ID_BYTES_MAX: usize = 64;
const LISTED_MAX: u32 = 100;
/// Of one import. With ten million links, each has 10 MB.
const PARTITIONS: u32 = 16;
/// Keys in a row. With the longest slugs they are 70 KB.
const ROW_KEYS: usize = 250;
/// Links after which one call to undo takes no more rows.
const UNDONE_PER_CALL: usize = 500;

/// One run of an import, in its owner's list.
#[derive(Serialize, Deserialize)]
pub(crate) struct ImportRow {
    owner_id: String,
    /// Its time and its id.
    run: String,
    import_id: String,
    name: String,
    started_at: Timestamp,
    purge_at: u64,
}

impl Stored for ImportRow {
    const TABLE: &'static Table = &Table {
        name: "imports",
        conditional: false,
        partition: "owner_id",
        sort: "run",
        fields: &[
            ("import_id", Kind::Text),
            ("name", Kind::Text),
            ("started_at", Kind::Integer),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JournalRow {
    list: String,
    entry: String,
    /// The `short_id` of each link that was created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    created: Vec<String>,
    /// Dead links had those keys, so an undo does not free them at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    over_dead: bool,
    /// A link before and after.
    updated: Option<[Record; 2]>,
    purge_at: u64,
}

impl Stored for JournalRow {
    const TABLE: &'static Table = &Table {
        name: "import_journal",
        conditional: false,
        partition: "list",
        sort: "entry",
        fields: &[
            ("created", Kind::Json),
            ("over_dead", Kind::Boolean),
            ("updated", Kind::Json),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

/// That of one import, which belongs to the owner of the key that ran it.
pub(super) struct Journal {
    db: Db,
    owner: String,
    pub(super) id: String,
}

impl Journal {
    pub(super) fn new(db: &Db, caller: &Caller, id: &str) -> Result<Self, ApiError> {
        if !(1..=ID_BYTES_MAX).contains(&id.len())
            || !id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(ApiError::invalid(
                "id",
                format_args!("expected 1 to {ID_BYTES_MAX} letters and digits"),
            ));
        }
        Ok(Self { db: db.clone(), owner: caller.owner.clone(), id: id.into() })
    }

    pub(super) async fn note_claims(
        &self,
        records: &[Record],
        over_dead: bool,
    ) -> Result<(), StoreError> {
        let row = |records: &[Record]| JournalRow {
            created: records.iter().map(|record| short_id(&record.link.key)).collect(),
            over_dead,
            ..self.row()
        };
        self.db.put(&Vec::from_iter(records.chunks(ROW_KEYS).map(row))).await
    }

    pub(super) async fn note_update(
        &self,
        before: &Record,
        after: &Record,
    ) -> Result<(), StoreError> {
        self.db
            .put(&[JournalRow { updated: Some([before, after].map(Record::clone)), ..self.row() }])
            .await
    }

    fn row(&self) -> JournalRow {
        let process = &self.db.process;
        let list = self.list(process.draw(|random| random.random_range(0..PARTITIONS)));
        let entry =
            format!("{}.{}", String::from(Numeral(process.now().millis())), process.request_id());
        JournalRow {
            list,
            entry,
            created: Vec::new(),
            over_dead: false,
            updated: None,
            purge_at: self.purge_at(),
        }
    }

    fn list(&self, partition: u32) -> String {
        format!("{}/{partition}/{}", self.id, self.owner)
    }

    fn purge_at(&self) -> u64 {
        (self.db.process.now() + KEPT_FOR).millis().div_ceil(1000)
    }

    /// Some of the rows that are left.
    async fn next(&self) -> Result<Vec<JournalRow>, StoreError> {
        let read = |partition| {
            self.db.range::<JournalRow>(Range { limit: 8, ..Range::all(self.list(partition)) })
        };
        let (rows, mut links) = (all((0..PARTITIONS).map(read)).await?, 0);
        let fits = |row: &JournalRow| {
            let before = links;
            links += row.created.len() + 1;
            before < UNDONE_PER_CALL
        };
        Ok(rows.into_iter().flatten().take_while(fits).collect())
    }
}

impl Service {
    pub(super) async fn open_import(
        &self,
        Import { journal, caller, now, .. }: &Import,
        name: String,
    ) -> Result<(), StoreError> {
        let (run, import_id) =
            (format!("{}.{}", String::from(Numeral(now.millis())), journal.id), journal.id.clone());
        self.tell_of_import("import.started", caller, journal, Some(name.clone())).await?;
        let row = ImportRow {
            owner_id: caller.owner.clone(),
            run,
            import_id,
            name,
            started_at: *now,
            purge_at: journal.purge_at(),
        };
        self.instance.db.put(&[row]).await
    }

    async fn tell_of_import(
        &self,
        kind: &str,
        caller: &Caller,
        journal: &Journal,
        name: Option<String>,
    ) -> Result<(), StoreError> {
        let event = Event::new(&self.instance.process, kind, &caller.actor(), journal.id.clone());
        self.instance
            .record(vec![Event { owner: Some(caller.owner.clone()), reason: name, ..event }])
            .await
    }

    async fn runs_of(&self, caller: &Caller) -> Result<Vec<ImportRow>, StoreError> {
        self.instance
            .db
            .range(Range { descending: true, limit: LISTED_MAX, ..Range::all(&caller.owner) })
            .await
    }

    pub(crate) async fn list_imports(
        &self,
        caller: &Caller,
        _: v1::ListImportsRequest,
    ) -> Result<v1::ListImportsResponse, ApiError> {
        self.call("list_imports", caller, Role::Editor, async {
            let mut seen = BTreeSet::new();
            let latest = self
                .runs_of(caller)
                .await?
                .into_iter()
                .filter(|run| seen.insert(run.import_id.clone()));
            let imports = latest.map(|run| v1::Import {
                id: run.import_id,
                name: run.name,
                started_at: run.started_at.to_string(),
            });
            Ok(v1::ListImportsResponse { imports: imports.collect() })
        })
        .await
    }

    pub(crate) async fn undo_import(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::UndoImportRequest,
    ) -> Result<v1::UndoImportResponse, ApiError> {
        self.call("undo_import", caller, Role::Editor, async {
            let journal = Journal::new(&self.instance.db, caller, &request.id)?;
            let (rows, mut runs) = (journal.next().await?, self.runs_of(caller).await?);
            runs.retain(|run| run.import_id == journal.id);
            if rows.is_empty() && runs.is_empty() {
                return Err(Code::NotFound.because(format_args!(
                    "this key's owner has no import {} to undo",
                    journal.id
                )));
            }
            let links = rows.iter().map(|row| row.created.len() + 1).sum();
            let (turn, caller) = (self.turn_to_import(&caller.owner, links).await?, caller.clone());
            self.write(links, async move |service| {
                let mut response = service.undo_rows(&caller, &journal, &rows).await?;
                response.done = journal.next().await?.is_empty();
                if response.done {
                    service.tell_of_import("import.undone", &caller, &journal, None).await?;
                    all(runs
                        .iter()
                        .map(|run| journal.db.delete::<ImportRow>(&run.owner_id, &run.run)))
                    .await?;
                }
                drop(turn);
                Ok(response)
            })
            .await
        })
        .await
    }

    async fn undo_rows(
        self: &Arc<Self>,
        caller: &Caller,
        journal: &Journal,
        rows: &[JournalRow],
    ) -> Result<v1::UndoImportResponse, ApiError> {
        let created = rows.iter().flat_map(|row| row.created.iter().map(move |id| (id, row)));
        let created = BTreeMap::from_iter(created).into_iter().map(|(id, row)| (key_of(id), row));
        let updated =
            rows.iter().filter_map(|row| Some((row.updated.as_ref()?[0].link.key.clone(), row)));
        let links = Vec::from_iter(created.chain(updated));
        let undo = async |index: usize| {
            let (key, row) = &links[index];
            let held = self.instance.held(key).await?.record;
            let is_ours = |record: &Record| {
                record.import.as_ref().is_some_and(|import| import.id == journal.id)
                    && !record.link.behaviour.withdrawn
            };
            let Some(record) = held.filter(is_ours) else { return Ok([0; 3]) };
            let (action, counts) = match &row.updated {
                None if record.is_as_imported() => {
                    (Action::Withdraw { frees: !row.over_dead }, [1, 0, 0])
                }
                Some([before, after])
                    if record.with_content_of(after) == record && record.owner == after.owner =>
                {
                    (Action::Become(Box::new(before.clone())), [0, 1, 0])
                }
                _ => return Ok([0, 0, 1]),
            };
            caller.must_act_for(&record.owner)?;
            let wanted = Wanted {
                key: key.clone(),
                if_match: Some(record.etag()),
                reason: Some(format!("import {} was undone", journal.id)),
            };
            match self.change(caller, &wanted, &action).await {
                // The rows stay, for a call that can do it.
                Err(error)
                    if matches!(
                        error.code,
                        Code::Unavailable | Code::Forbidden | Code::QuotaExceeded
                    ) =>
                {
                    Err(error)
                }
                changed => Ok(changed.map_or([0, 0, 1], |_| counts)),
            }
        };
        let mut response = v1::UndoImportResponse::default();
        for counts in join_all((0..links.len()).map(undo)).await {
            let [removed, reverted, kept] = counts?;
            (response.removed, response.reverted, response.kept) =
                (response.removed + removed, response.reverted + reverted, response.kept + kept);
        }
        all(rows.iter().map(|row| journal.db.delete::<JournalRow>(&row.list, &row.entry))).await?;
        Ok(response)
    }
}
