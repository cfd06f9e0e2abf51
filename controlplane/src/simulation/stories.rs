//! Runs whose faults are written out, for sequences that a seed would hardly draw.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Key, Slug};
use atalho_model::{ApiError, Caller, Code, EntryRow, EventKind, Record, Role};
use atalho_protocol::v1::{self, Amendment};
use atalho_replication::Job;
use atalho_store::Stored;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::clients::Call;
use super::planes::Plane;
use super::world::{FaultConfig, NAMES, World};
use crate::services::erasure::Redaction;

const SETTLE: Duration = Duration::from_secs(10);

/// The first has two control planes, and each other one.
async fn regions(count: usize) -> Arc<World> {
    let world = World::with(FaultConfig::none(), StdRng::seed_from_u64(0), false);
    let cluster = world.new_cluster();
    let start = |region| tokio::spawn(world.clone().supervise(region, true, cluster.clone()));
    drop([start(0), start(0)]);
    for (region, name) in NAMES.into_iter().enumerate().take(count).skip(1) {
        let addition = Amendment { add: vec![name.into()], ..Default::default() };
        world.change_regions(0..1, addition).await;
        world.fill_site(region, 0);
        drop(start(region));
    }
    sleep(SETTLE).await;
    world
}

fn create(slug: Option<&str>, url: &str) -> Call {
    Call::Create { slug: slug.map(String::from), url: url.into(), ttl: None, idempotency_key: None }
}

fn make(plane: &Plane, call: Call) -> impl Future<Output = Result<v1::Link, ApiError>> + use<> {
    call.make(plane.core.services.clone(), Caller::internal("ann", Role::Admin))
}

/// A control plane of each of the first two regions, and a slug that both know. It is a token,
/// so the second is its home, and only that one's row will have its next link.
async fn link_of_the_second_region(world: &World) -> (Arc<Plane>, Arc<Plane>, String) {
    let (first, second) = (world.planes_in(0).remove(0), world.planes_in(1).remove(0));
    let slug = make(&second, create(None, "https://example.com/first")).await.unwrap().slug;
    sleep(SETTLE).await;
    (first, second, slug)
}

fn removal(region: usize, lost: bool) -> Amendment {
    Amendment { add: vec![], remove: vec![NAMES[region].into()], lost }
}

#[tokio::test(start_paused = true)]
async fn after_a_cut_a_paused_writers_link_crosses_by_way_of_its_neighbour() {
    let world = regions(2).await;
    let cuts = [(0, 1), (1, 0)];
    world.state.lock().peer_cuts.extend(cuts);
    world.state.lock().replication_cuts.extend(cuts);
    sleep(SETTLE).await;
    let (writer, far) = (world.planes_in(0).remove(0), world.planes_in(1).remove(0));
    let link = make(&writer, create(None, "https://example.com/"));
    let key = Key::from(link.await.unwrap().slug.parse::<Slug>().unwrap());

    // The stores stay apart, as Cassandra's do until it next replays its hints.
    *writer.machine.paused_until.lock() = Instant::now() + SETTLE;
    world.state.lock().peer_cuts.clear();
    sleep(Duration::from_secs(3)).await;
    assert!(far.replication().log.received(&key).is_some());
    assert_eq!(world.end().1, None);
}

#[tokio::test(start_paused = true)]
async fn a_link_whose_writer_died_has_its_event_though_it_is_erased_before_recovery() {
    let world = World::with(FaultConfig::none(), StdRng::seed_from_u64(0), false);
    let cluster = world.new_cluster();
    for _ in 0..2 {
        tokio::spawn(world.clone().supervise(0, true, cluster.clone()));
        sleep(Duration::from_secs(5)).await;
    }
    let mut planes = world.planes();
    planes.sort_by_key(|plane| plane.replication().leadership.is_leader(Job::Maintenance));
    let (writer, leader) = (&planes[0], &planes[1]);

    writer.machine.process.spawn(make(writer, create(Some("gone"), "https://example.com/")));
    while world.stored(0).is_empty() {
        sleep(Duration::from_millis(1)).await;
    }
    writer.crash();
    make(leader, Call::Erase("gone".into())).await.unwrap();
    sleep(Duration::from_secs(60)).await;

    let events = world.events(0);
    assert_eq!(events.iter().filter(|event| event.kind == EventKind::LinkCreated).count(), 1);
    for row in world.site(0, |site| site.table(EntryRow::TABLE)) {
        let entry = EntryRow::deserialize(&row).unwrap();
        let intended = entry.intents.iter().map(|intent| &intent.record);
        let mut records = entry.links.iter().map(|record| &**record).chain(intended);
        assert!(records.all(|record| record.link.behaviour.tombstone));
    }
    assert_eq!(world.end().1, None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_erasure_spares_the_next_link_of_a_region_that_has_left_meanwhile() {
    let world = regions(2).await;
    let (eraser, leaving, slug) = link_of_the_second_region(&world).await;

    eraser.machine.process.spawn(make(&eraser, Call::Erase(slug.clone())));
    while !world.stored(0).iter().any(|record| record.link.behaviour.tombstone) {
        sleep(Duration::from_millis(1)).await;
    }
    *eraser.machine.paused_until.lock() = Instant::now() + 6 * SETTLE;
    sleep(SETTLE).await;
    let next = make(&leaving, create(Some(&slug), "https://example.com/next")).await.unwrap();
    let neighbour = world.planes_in(0).remove(1);
    neighbour.core.services.region_service.change(removal(1, false)).await.unwrap();
    sleep(6 * SETTLE).await;

    assert!(world.stored(0).iter().any(|record| record.etag() == next.etag));
    assert_eq!(world.end().1, None);
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_erased_before_its_region_is_given_up_leaves_no_target() {
    let world = regions(2).await;
    let (eraser, _, slug) = link_of_the_second_region(&world).await;

    world.switch_off(1, true);
    make(&eraser, Call::Erase(slug)).await.unwrap();
    let for_a_backup = Redaction::pending(&eraser.replication().db).await.unwrap();
    for row in world.site(0, |site| site.table(Record::TABLE)) {
        let backed_up = for_a_backup.apply(Record::TABLE, row).unwrap();
        assert!(Record::deserialize(&backed_up).unwrap().link.behaviour.tombstone);
    }
    sleep(6 * SETTLE).await;
    world.change_regions(0..1, removal(1, true)).await;
    sleep(6 * SETTLE).await;

    let rows = world.stored(0);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.link.behaviour.tombstone)), [true; 2]);
    assert_eq!(world.end().1, None);
}

#[tokio::test(start_paused = true)]
async fn an_erasure_undoes_no_row_of_a_lost_region_that_only_a_third_has_got() {
    let world = regions(3).await;
    let (eraser, lost, slug) = link_of_the_second_region(&world).await;

    world.state.lock().replication_cuts.extend([(1, 0), (2, 0)]);
    world.state.lock().peer_cuts.extend([(0, 1), (1, 0), (0, 2), (2, 0)]);
    make(&lost, Call::Erase(slug.clone())).await.unwrap();
    let next = make(&lost, create(Some(&slug), "https://example.com/next")).await.unwrap();
    sleep(SETTLE).await;
    world.switch_off(1, true);
    world.change_regions(0..1, removal(1, true)).await;
    make(&eraser, Call::Erase(slug)).await.unwrap();
    sleep(SETTLE).await;

    assert!(world.stored(2).iter().any(|record| record.etag() == next.etag));
    assert_eq!(world.end().1, None);
}

#[tokio::test(start_paused = true)]
async fn a_region_that_is_still_joining_takes_over_when_the_only_active_one_is_lost() {
    let world = World::with(FaultConfig::none(), StdRng::seed_from_u64(0), false);
    let cluster = world.new_cluster();
    tokio::spawn(world.clone().supervise(0, true, cluster.clone()));
    world
        .change_regions(0..1, Amendment { add: vec![NAMES[1].into()], ..Default::default() })
        .await;
    let create = |slug| create(Some(slug), "https://example.com/");
    make(&world.planes_in(0)[0], create("old")).await.unwrap();
    world.fill_site(1, 0);
    world.switch_off(0, true);
    tokio::spawn(world.clone().supervise(1, true, cluster));
    sleep(SETTLE).await;

    let survivor = world.planes_in(1).remove(0);
    survivor.core.services.region_service.change(removal(0, true)).await.unwrap();
    sleep(SETTLE).await;
    assert_eq!(make(&survivor, create("old")).await.unwrap_err().code, Code::SlugTaken);
    make(&survivor, create("new")).await.unwrap();
    assert_eq!(world.end().1, None);
}

/// The second region blocks a host and is lost. Only one control plane of the first has heard of it.
async fn a_lost_regions_block_that_one_control_plane_has_got(is_the_leader: bool) {
    let world = regions(2).await;
    let mut planes = world.planes_in(0);
    planes.sort_by_key(|plane| {
        plane.replication().leadership.is_leader(Job::Maintenance) == is_the_leader
    });
    let (deaf, hearing, lost) = (&planes[0], &planes[1], world.planes_in(1).remove(0));
    let is_blocked =
        |plane: &Arc<Plane>| plane.core.handles.policies.get("block/host/bad.example").is_some();

    world.state.lock().replication_cuts.extend([(1, 0)]);
    *deaf.machine.paused_until.lock() = Instant::now() + Duration::from_secs(2);
    let moderator = Caller::internal("mo", Role::Moderator);
    let block = v1::BlockRequest { name: "bad.example".into(), reason: None };
    lost.core.services.moderation.block_host(&moderator, block).await.unwrap();
    sleep(Duration::from_millis(1500)).await;
    world.switch_off(1, true);
    assert!(is_blocked(hearing) && !is_blocked(deaf));
    if is_the_leader {
        hearing.crash();
    }
    sleep(SETTLE).await;
    world.change_regions(0..1, removal(1, true)).await;
    for _ in 0..3 {
        sleep(SETTLE).await;
        world.reconcile_everywhere();
    }

    assert!(world.planes().iter().all(is_blocked));
    let blocks = world.events(0).into_iter().filter(|event| event.kind == EventKind::HostBlocked);
    assert_eq!(blocks.count(), 1);
    assert_eq!((world.rules_in_dispute(), world.end().1), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_lost_regions_block_spreads_though_the_leader_died_after_storing_it() {
    a_lost_regions_block_that_one_control_plane_has_got(true).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_regions_block_spreads_though_the_leader_never_got_it() {
    a_lost_regions_block_that_one_control_plane_has_got(false).await;
}
