//! The chart of the manual: a pair of bars for each server, as SVG.

const WIDTH: f64 = 720.0;
/// Room for the names on the left, and for a figure after the longest bar.
const LEFT: f64 = 160.0;
const RIGHT: f64 = 56.0;
const TOP: f64 = 64.0;
const BAR: f64 = 14.0;
const ROW: f64 = 2.0 * BAR + 12.0;
const COLOURS: [&str; 2] = ["#1f6feb", "#d97706"];

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) micros: [f64; 2],
}

pub(crate) fn draw(kinds: [&str; 2], mut rows: Vec<Row>) -> String {
    rows.sort_by(|a, b| a.micros[0].total_cmp(&b.micros[0]));
    let most = rows.iter().flat_map(|row| row.micros).fold(f64::MIN_POSITIVE, f64::max);
    let height = TOP + ROW * rows.len() as f64;
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="12" y="22" font-size="15" font-weight="bold">Server CPU for one redirect, in µs. Less is better.</text>"#.into(),
    ];
    for ((kind, colour), x) in kinds.into_iter().zip(COLOURS).zip([LEFT, LEFT + 120.0]) {
        lines.push(bar(x, 36.0, BAR, colour, kind));
    }
    for (index, Row { name, micros }) in rows.into_iter().enumerate() {
        let top = TOP + ROW * index as f64;
        let (x, y) = (LEFT - 10.0, top + BAR + 4.0);
        lines.push(format!(r#"<text x="{x}" y="{y}" text-anchor="end">{name}</text>"#));
        for ((micros, colour), y) in micros.into_iter().zip(COLOURS).zip([top, top + BAR]) {
            let length = micros / most * (WIDTH - LEFT - RIGHT);
            lines.push(bar(LEFT, y, length, colour, &format!("{micros:.1}")));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}

fn bar(x: f64, y: f64, length: f64, colour: &str, label: &str) -> String {
    let (height, label_x, label_y) = (BAR - 1.0, x + length + 6.0, y + BAR - 3.0);
    format!(
        r#"<rect x="{x}" y="{y}" width="{length:.1}" height="{height}" fill="{colour}"/><text x="{label_x:.1}" y="{label_y}">{label}</text>"#
    )
}
