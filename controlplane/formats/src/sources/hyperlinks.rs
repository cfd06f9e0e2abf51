//! The addresses behind the cells of a sheet.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::xml::{Node, broken};
use crate::error::Error;
use crate::row::Detail;

/// They are held in memory, each with about this much beside its address.
const LINK_BYTES: usize = 64;
const BYTES_MAX: usize = 128 << 20;
/// Hyperlinks that cover several cells. Each cell is held against all of them.
const RANGES_MAX: usize = 1000;

/// A row and a column, from 1.
type CellPosition = (u64, usize);

#[derive(Default)]
pub(super) struct Hyperlinks {
    by_cell: HashMap<CellPosition, String>,
    ranges: Vec<(RangeInclusive<u64>, RangeInclusive<usize>, String)>,
    bytes: usize,
}

impl Hyperlinks {
    /// Takes a tag of the sheet, whose outside addresses are `targets`, by id.
    pub(super) fn add(
        &mut self,
        node: &Node,
        targets: &HashMap<String, String>,
    ) -> Result<(), Error> {
        let target = node.value("hyperlink", "id").and_then(|id| targets.get(id));
        let Some((cells, target)) = node.value("hyperlink", "ref").zip(target) else {
            return Ok(());
        };
        // Excel keeps the fragment apart.
        let address = node
            .value("hyperlink", "location")
            .map_or(target.clone(), |fragment| format!("{target}#{fragment}"));
        self.bytes += LINK_BYTES + address.len();
        match cells.split_once(':').map(|(first, last)| [first, last].map(position)) {
            Some([first, last]) => self.ranges.push((first.0..=last.0, first.1..=last.1, address)),
            None => drop(self.by_cell.insert(position(cells), address)),
        }
        if self.bytes > BYTES_MAX || self.ranges.len() > RANGES_MAX {
            return Err(broken(
                "it has too many hyperlinks: put the addresses themselves in the cells",
            ));
        }
        Ok(())
    }

    /// What is behind the cell at `place`, which has this `formula`.
    pub(super) fn behind(&self, position: CellPosition, formula: &str) -> Option<Detail> {
        let mut ranges = self.ranges.iter().filter(|(rows, columns, _)| {
            rows.contains(&position.0) && columns.contains(&position.1)
        });
        match self.by_cell.get(&position).or_else(|| Some(&ranges.next()?.2)) {
            Some(address) => Some(Detail::Hyperlink(Some(address.clone()))),
            None => formula.contains("HYPERLINK(").then(|| Detail::Hyperlink(address_in(formula))),
        }
    }
}

/// Of a reference such as `B2`.
pub(super) fn position(reference: &str) -> CellPosition {
    let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(4);
    let column = letters.fold(0, |column, letter| column * 26 + usize::from(letter - b'A') + 1);
    (reference.trim_start_matches(char::is_alphabetic).parse().unwrap_or(0), column)
}

/// That of `HYPERLINK("address", …)`, if it stands there as one text.
fn address_in(formula: &str) -> Option<String> {
    let quoted = formula
        .trim_start_matches(['=', ' '])
        .strip_prefix("HYPERLINK(")?
        .trim_start()
        .strip_prefix('"')?;
    let (address, rest) = quoted.split_once('"')?;
    rest.trim_start().starts_with([',', ';', ')']).then(|| address.into())
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[test]
    fn hyperlinks_are_bounded() {
        let taken = |cells: &str, address: String| {
            let tag = Node::Open(
                "hyperlink".into(),
                vec![("ref".into(), cells.into()), ("id".into(), "1".into())],
            );
            let (mut links, targets) =
                (Hyperlinks::default(), HashMap::from([("1".into(), address)]));
            (0..).take_while(|_| links.add(&tag, &targets).is_ok()).count()
        };
        let [bytes, ranges] = limit("Hyperlinks of a sheet, and those over several cells").values();
        assert_eq!(taken("A1:B2", "tel:1".into()), ranges);
        assert_eq!(taken("A1", "a".repeat((1 << 20) - LINK_BYTES)), bytes >> 20);
    }
}
