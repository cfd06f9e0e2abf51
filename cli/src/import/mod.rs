//! Reading links from the files that people have.

mod table;
mod text;

pub(crate) use table::{Problem, Row, Table};
