//! Every region's events as a stream, which a client resumes by its cursor.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::{ApiError, Bookmark, Caller, Code, Filter, InField, Role, given};
use atalho_protocol::v1;
use atalho_store::Process;
use tokio::sync::mpsc;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::time::{Instant, sleep};

use super::reader::{EventReader, POLL};
use crate::handles::Handles;
use crate::repo::policies::Policies;
use crate::services::shared::Shares;
use crate::services::shared::{Calls, Shared, Writes};

/// With the longest targets they are 2 MB, which any client takes.
const EVENTS_PER_ANSWER: usize = 100;
const SILENCE_MAX: Duration = Duration::from_secs(15);
const PAST_THE_END: &str =
    "it is past the last event, so it is from another store; begin again at start";

type Answer = Result<v1::WatchEventsResponse, ApiError>;

pub(crate) struct EventStreams {
    process: Arc<Process>,
    policies: Arc<Policies>,
    calls: Arc<Calls>,
    tenant_limits: Arc<Shares>,
    writes: Arc<Writes>,
    event_reader: Arc<EventReader>,
}

impl EventStreams {
    pub(crate) fn new(
        handles: &Handles,
        shared: &Shared,
        event_reader: &Arc<EventReader>,
    ) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            policies: handles.policies.clone(),
            calls: shared.calls.clone(),
            tenant_limits: shared.tenant_limits.clone(),
            writes: shared.writes.clone(),
            event_reader: event_reader.clone(),
        })
    }

    pub(crate) async fn watch_events(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::WatchEventsRequest,
    ) -> Result<Receiver<Answer>, ApiError> {
        self.calls
            .run("watch_events", caller, Role::Moderator, async {
                let filter = Filter::new(&request.types, None)?;
                let place = self.tenant_limits.of(&caller.owner).room_for_an_export()?;
                let bookmark = match given(&request.cursor) {
                    Some(text) => Bookmark::try_from(text.to_owned()).in_field("cursor")?,
                    None => self.event_reader.cursor_now().await?,
                };
                if self.event_reader.is_past_the_end(&bookmark).await? {
                    return Err(ApiError::invalid("cursor", PAST_THE_END));
                }
                let (answers, stream) = mpsc::channel(1);
                let service = self.clone();
                let caller = caller.clone();
                self.process.spawn(async move {
                    let sending = service.send_events(&caller, &filter, bookmark, &answers);
                    let ended = tokio::select! {
                        biased;
                        () = answers.closed() => None,
                        ended = sending => ended.err(),
                    };
                    drop(place);
                    if let Some(error) = ended {
                        drop(answers.send(Err(error)).await);
                    }
                });
                Ok(stream)
            })
            .await
    }

    async fn send_events(
        &self,
        caller: &Caller,
        filter: &Filter,
        mut bookmark: Bookmark,
        answers: &Sender<Answer>,
    ) -> Result<(), ApiError> {
        let send = async |events, bookmark: &Bookmark| {
            let answer = v1::WatchEventsResponse { events, cursor: bookmark.clone().into() };
            let room = answers.reserve().await;
            self.policies.check_not_revoked(caller)?;
            if let Ok(room) = room {
                room.send(Ok(answer));
            }
            Ok::<_, ApiError>(Instant::now())
        };
        let mut sent_at = send(Vec::new(), &bookmark).await?;
        while !self.writes.is_closed() {
            self.policies.check_not_revoked(caller)?;
            let (mut events, after) = self
                .event_reader
                .read_on(bookmark.clone(), &self.event_reader.all_regions())
                .await?;
            events.retain(|event| filter.admits(event));
            // A cursor is between pages, so only the last answer of these moves it.
            while !events.is_empty() || sent_at.elapsed() >= SILENCE_MAX {
                let some = Vec::from_iter(events.drain(..events.len().min(EVENTS_PER_ANSWER)));
                sent_at = send(
                    self.event_reader.cloud_events(some).await?,
                    if events.is_empty() { &after } else { &bookmark },
                )
                .await?;
            }
            if std::mem::replace(&mut bookmark, after) == bookmark {
                sleep(POLL).await;
            }
        }
        Err(Code::Unavailable.because("the control plane is stopping; go on from the last cursor"))
    }
}
