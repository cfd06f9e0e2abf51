//! Replicas on a real disk: through random histories, crashes, a full disk and damage.

mod building;
mod crashes;
mod damage;
mod fixture;
mod golden;
mod histories;
mod limits;
mod rules;
