//! The status, and the calls that clear what it shows.

use atalho_model::{ApiError, Caller, Code, Event, Record, Role, name_in};
use atalho_protocol::v1;
use atalho_store::{Numeral, Stored};

use super::followers::NodeRow;
use crate::cluster::Cluster;
use crate::policy::PolicyRow;
use crate::region::Roster;
use crate::schema::TABLES;
use crate::service::Service;

impl Service {
    pub(crate) async fn status(
        &self,
        caller: &Caller,
        _: v1::GetStatusRequest,
    ) -> Result<v1::ClusterStatus, ApiError> {
        self.call("status", caller, Role::Admin, async { Ok(self.instance.status().await?) }).await
    }

    pub(crate) async fn forget_node(
        &self,
        caller: &Caller,
        request: v1::ForgetNodeRequest,
    ) -> Result<v1::NodeStatus, ApiError> {
        self.call("forget_node", caller, Role::Admin, async {
            let (instance, membership) = (&self.instance, self.instance.regions.membership());
            for &region in membership.regions.keys() {
                let mut nodes = instance.nodes(region).await?.into_iter();
                let Some(node) = nodes.find(|node| Numeral(node.id).to_string() == request.id)
                else {
                    continue;
                };
                if node.cut_off_since.is_none() {
                    return Err(Code::Conflict
                        .because("that node is following the feed: stop it, and it is forgotten"));
                }
                instance.followers.forget(node.id);
                NodeRow::delete(&instance.db, region, |row| row.id() == node.id).await?;
                return Ok(instance.present_node(node, membership.name(region)).await);
            }
            Err(Code::NotFound.because("there is no node with that id; `atalho status` lists them"))
        })
        .await
    }

    pub(crate) async fn remove_damaged_row(
        &self,
        caller: &Caller,
        key: v1::RowKey,
    ) -> Result<v1::DamagedRow, ApiError> {
        self.call("remove_damaged_row", caller, Role::Admin, async {
            let instance = &self.instance;
            let is_asked = |row: &v1::DamagedRow| {
                (&row.table, &row.partition, &row.sort) == (&key.table, &key.partition, &key.sort)
            };
            let row = instance.status().await?.damaged_rows.into_iter().find(is_asked);
            let Some((row, table)) = row.zip(TABLES.iter().find(|table| table.name == key.table))
            else {
                return Err(Code::NotFound.because("`atalho status` shows no such damaged row"));
            };
            let stored = instance.db.store.get(table, &row.partition, &row.sort).await?;
            if table.name == Record::TABLE.name && stored.and_then(Record::salvage).is_some() {
                return Err(Code::Conflict.because(
                    "that is a link, which nodes must hear of: remove it with `atalho link delete`",
                ));
            } else if [Cluster::TABLE.name, Roster::TABLE.name].contains(&table.name) {
                return Err(Code::Conflict.because(
                    "the cluster cannot do without that row: mend it, or restore a backup",
                ));
            }
            let policy = instance
                .policies
                .get(name_in(&row.sort))
                .filter(|_| table.name == PolicyRow::TABLE.name);
            if let Some(remedy) = policy.and_then(|policy| policy.terms.remedy()) {
                return Err(Code::Conflict.because(remedy));
            }
            instance.db.store.delete(table, &row.partition, &row.sort).await?;
            let event =
                Event::new(&instance.process, "row.removed", &caller.actor(), row.table.clone());
            instance.record(vec![Event { reason: Some(row.cause.clone()), ..event }]).await?;
            Ok(row)
        })
        .await
    }
}
