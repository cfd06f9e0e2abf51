//! As much of CQL's wire protocol, version 4, as runs a statement and reads text. It shares no code
//! with the store's adapter, so a change there cannot hide by changing both sides.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::harness::variable;

const REQUEST: u8 = 0x04;
const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const QUERY: u8 = 0x07;
const AUTH_RESPONSE: u8 = 0x0f;
const CONSISTENCY_ONE: [u8; 2] = [0, 1];
const SKIP_METADATA: u8 = 0x02;
const HAS_WARNINGS: u8 = 0x08;
const ROWS: usize = 2;
const HAS_MORE_PAGES: usize = 0x02;
const NO_METADATA: usize = 0x04;

/// A connection to the Cassandra of `testbed/stores`.
pub(crate) struct Cql(TcpStream);

impl Cql {
    pub(crate) fn connect() -> Self {
        let mut this = Self(TcpStream::connect(variable("TESTBED_CQL")).unwrap());
        this.0.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let password = std::fs::read_to_string(variable("ATALHO_CQL_PASSWORD_FILE")).unwrap();
        let login = format!("\0{}\0{}", variable("ATALHO_CQL_USER"), password.trim());
        this.call(STARTUP, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0").unwrap();
        this.call(AUTH_RESPONSE, &sized(login.as_bytes())).unwrap();
        this
    }

    /// The rows of the answer, if it has any. Their columns must be text.
    pub(crate) fn run(&mut self, statement: &str) -> Vec<Vec<String>> {
        let query = [&sized(statement.as_bytes())[..], &CONSISTENCY_ONE, &[SKIP_METADATA]].concat();
        let answer = self.call(QUERY, &query);
        let answer = answer.unwrap_or_else(|error| panic!("{statement:.300}: {error}"));
        let rest = &mut &answer[..];
        if number(rest, 4) != ROWS {
            return Vec::new();
        }
        assert_eq!(number(rest, 4) & (NO_METADATA | HAS_MORE_PAGES), NO_METADATA);
        let (columns, rows) = (number(rest, 4), number(rest, 4));
        Vec::from_iter((0..rows).map(|_| (0..columns).map(|_| text(rest, 4)).collect()))
    }

    fn call(&mut self, opcode: u8, body: &[u8]) -> Result<Vec<u8>, String> {
        self.0.write_all(&[&[REQUEST, 0, 0, 0, opcode], &sized(body)[..]].concat()).unwrap();
        let mut head = [0; 9];
        self.0.read_exact(&mut head).unwrap();
        let [_, flags, _, _, opcode, length @ ..] = head;
        let mut body = vec![0; number(&mut &length[..], 4)];
        self.0.read_exact(&mut body).unwrap();
        let rest = &mut &body[..];
        if flags & HAS_WARNINGS != 0 {
            (0..number(rest, 2)).for_each(|_| drop(text(rest, 2)));
        }
        if opcode == ERROR { Err(text(&mut &rest[4..], 2)) } else { Ok(rest.to_vec()) }
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

fn number(rest: &mut &[u8], bytes: usize) -> usize {
    rest.split_off(..bytes).unwrap().iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

fn text(rest: &mut &[u8], length_bytes: usize) -> String {
    let length = number(rest, length_bytes);
    String::from_utf8(rest.split_off(..length).unwrap().into()).unwrap()
}
