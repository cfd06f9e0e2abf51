//! What can be made of a damaged row of `links`: enough to tell whose it is, to keep its key from
//! answering 404, and to write a later version over it.

use atalho_link::{Clause, Target};
use atalho_store::{Row, from_row};
use serde_json::{Value, json};

use super::Record;

/// An option that no node knows, so that each answers 503.
const UNREADABLE: &str = "unreadable";

impl Record {
    /// None if not even its key can be read.
    pub fn salvage(mut row: Row) -> Option<Self> {
        // Nothing that a visitor gets depends on them.
        row.remove("tags");
        from_row(&row).ok().or_else(|| from_row(&placeholder(&row)).ok())
    }

    /// Whether it was salvaged without what it led to.
    pub fn is_placeholder(&self) -> bool {
        self.link.options.clauses().iter().eq([Clause::Unknown(UNREADABLE)])
    }
}

fn placeholder(row: &Row) -> Row {
    let text = |field| row.get(field).and_then(Value::as_str).unwrap_or_default();
    let number = |field| row.get(field).and_then(Value::as_u64);
    let mut kept = Row::default();
    for field in ["short_id", "region", "request_id", "link_id", "owner_id"] {
        kept.insert(field, text(field).into());
    }
    for field in ["created_at", "generation", "moderated_at", "toggled_at"] {
        kept.insert(field, number(field).unwrap_or(0).into());
    }
    // Just below the row's own version, so that the row wins if someone repairs it.
    let edited = number("edited_at").or(number("created_at")).unwrap_or(0).saturating_sub(1);
    let rest = [
        ("edited_at", json!(edited)),
        ("options", json!(UNREADABLE)),
        ("long_url", json!(Target::none().as_str())),
    ];
    kept.extend(rest);
    kept
}
