//! Files of every kind, as their makers write them and as people then save them.

use std::io::{Cursor, Write};

use atalho_formats::{Reader, Rejects, Settings};
use atalho_protocol::v1::{ImportedLink, ReadingOptions};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const WORKBOOK: &[u8] = include_bytes!("cases/workbook.xlsx");

/// A link in one line. What it lacks is left out.
fn gist(row: ImportedLink) -> String {
    let link = row.link.unwrap();
    let mut words = vec![format!(
        "{} {}/{} {}",
        row.line,
        row.host.unwrap_or_default(),
        link.slug.as_deref().unwrap_or("?"),
        link.url
    )];
    words.extend(link.title.map(|title| format!("{title:?}")));
    words.extend(link.tags.iter().map(|tag| format!("#{tag}")));
    words.extend(
        row.created_at.into_iter().chain(link.expires_at.map(|end| format!("until {end}"))),
    );
    words.extend(
        link.redirect.map(|status| status.to_string()).into_iter().chain(link.forward_query),
    );
    words.extend(link.rules.iter().map(|rule| format!("{}:{}", rule.devices[0], rule.url)));
    words.extend(
        (row.clicks > 0)
            .then(|| format!("×{}", row.clicks))
            .into_iter()
            .chain((link.paused == Some(true)).then(|| "off".into()))
            .chain(row.deleted.then(|| "deleted".into())),
    );
    words.join(" ")
}

/// The format, a line for each link or fault, and the remarks.
fn read_with(
    bytes: impl AsRef<[u8]>,
    options: &ReadingOptions,
) -> Result<(&'static str, Vec<String>, String), String> {
    let input = Box::new(Cursor::new(bytes.as_ref().to_vec()));
    let mut reader = Reader::open(input, Settings::new(options)?.at_most(1 << 20))
        .map_err(|cause| cause.to_string())?;
    let mut lines = Vec::new();
    while let Some(entry) = reader.next_entry().map_err(|cause| cause.to_string())? {
        lines.extend(entry.links.map_or_else(
            |cause| vec![format!("{} ! {cause}", entry.line)],
            |links| links.into_iter().map(gist).collect(),
        ));
    }
    Ok((reader.format(), lines, reader.take_remarks().join("\n")))
}

/// Each expected line of a fault needs only to begin the one that is found.
#[track_caller]
fn assert_reads(
    bytes: impl AsRef<[u8]>,
    options: &ReadingOptions,
    format: &str,
    expected: &[&str],
) -> String {
    let (found_format, mut lines, remarks) = read_with(bytes, options).unwrap();
    for (line, expected) in lines
        .iter_mut()
        .zip(expected)
        .filter(|(line, expected)| expected.contains(" ! ") && line.starts_with(**expected))
    {
        *line = (*expected).into();
    }
    assert_eq!(
        (found_format, lines),
        (format, Vec::from_iter(expected.iter().map(|line| line.to_string())))
    );
    remarks
}

#[rustfmt::skip]
const SAMPLES: &[(&str, &str, &[&str])] = &[
    ("Bitly", "Link,Custom Link,Date created,Title,Destination URL,Engagements,Status\n\
        bit.ly/3a,\"bit.ly/x, go.example/y\",2020-10-26T17:20:40+0000,\"A, b\",https://e.example/1,\"1,204\",Active\n\
        https://bit.ly/4b,,,,https://e.example/2,0,Disabled\nbit.ly/5c,,,,https://e.example/3,,Hidden\nbit.ly/6d,,,,https://e.example/4,,Odd\n",
     &["2 bit.ly/3a https://e.example/1 \"A, b\" 2020-10-26T17:20:40Z ×1204", "2 bit.ly/x https://e.example/1 \"A, b\" 2020-10-26T17:20:40Z",
       "2 go.example/y https://e.example/1 \"A, b\" 2020-10-26T17:20:40Z", "3 bit.ly/4b https://e.example/2 off", "4 bit.ly/5c https://e.example/3", "5 ! state: \"Odd\""]),
    ("Bitly", "{\"pagination\": {\"next\": \"\"}, \"links\": [\n {\"id\": \"bit.ly/3a\", \"link\": \"https://bit.ly/3a\", \"custom_bitlinks\": [\"https://bit.ly/x\"],\n \
        \"long_url\": \"https://e.example/{[\", \"tags\": [\"a,b\"], \"deeplinks\": [{}]}\n]}\n",
     &["2 bit.ly/3a https://e.example/{[ #a,b", "2 bit.ly/x https://e.example/{[ #a,b"]),
    ("YOURLS", "source,target,hits\n/007/,https://e.example/1,3\n", &["2 /007 https://e.example/1 ×3"]),
    ("YOURLS", "-- MySQL dump 10.13\n/*!40101 SET NAMES utf8mb4 */;\nINSERT INTO `y_log` VALUES (1,'it''s ); INSERT INTO y_url VALUES (');\n\
        CREATE TABLE `links` (\n  `keyword` varchar(100) NOT NULL DEFAULT '',\n  `url` text,\n  `title` text,\n  `clicks` decimal(10,0),\n  PRIMARY KEY (`keyword`)\n) ENGINE=InnoDB;\n\
        INSERT INTO `links` VALUES ('1','https://e.example/1','It\\'s (a), \\\"b\\\"',4),\n(_binary 'b',0x74656C3A31,NULL,0),('c');\n\
        INSERT IGNORE INTO y_url VALUES ('d','tel:2','','2012-03-04 05:06:07','192.0.2.1',1);\n",
     &["11 /1 https://e.example/1 \"It's (a), \\\"b\\\"\" ×4", "12 /b tel:1", "12 ! it has 1 values", "13 /d tel:2 2012-03-04T05:06:07Z ×1"]),
    ("Shlink", "Long URL;Tags;Domain;Short code;Title\nhttps://e.example/1;a|b;DEFAULT;caf%C3%A9;\nhttps://e.example/2;a|b,c;s.example;;T\n",
     &["2 /café https://e.example/1 #a #b", "3 s.example/? https://e.example/2 \"T\" #a|b #c"]),
    ("Shlink", "{\"shortUrls\": {\"data\": [{\"shortCode\": \"a\", \"longUrl\": \"tel:1\", \"forwardQuery\": true, \"visitsSummary\": {\"total\": 2}, \
        \"meta\": {\"validUntil\": \"2030-01-01T00:00:00+01:00\", \"maxVisits\": null}},\n{\"shortCode\": \"b\", \"longUrl\": \"tel:2\", \"meta\": {\"maxVisits\": 5}}]}}\n",
     &["1 /a tel:1 until 2029-12-31T23:00:00Z visitor_wins ×2", "2 ! it ends after a number of visits"]),
    ("Kutt", "address,target,description,expire_in,visit_count,banned,password,link,created_at\n\
        a,https://e.example/1,D,NULL,5,0,,https://k.example/a,2021-07-15 07:12:15\nb,tel:2,,,0,1,NULL,,\nc,tel:3,,,0,0,$2a$12$x,,\n",
     &["2 k.example/a https://e.example/1 \"D\" 2021-07-15T07:12:15Z ×5", "3 /b tel:2 off", "4 ! it has a password"]),
    ("Dub", "Short link,Destination URL,Clicks,Tags,Archived\nhttps://d.example/a/b,https://e.example/1,3,\"'-x, y\",Yes\nhttps://d.example,tel:2,0,,No\n",
     &["2 d.example/a/b https://e.example/1 #-x #y ×3", "3 ! slug: it is the root"]),
    ("Rebrandly", "[{\"slashtag\": \"a\", \"destination\": \"tel:1\", \"domain\": {\"fullName\": \"r.example\"}, \"tags\": [{\"name\": \"t\"}]}]\n", &["1 r.example/a tel:1 #t"]),
    ("Short.io", "idString,shortURL,originalPath,originalURL,iphoneURL\nx,https://s.example/a,A,https://e.example/1,https://e.example/i\n",
     &["2 s.example/A https://e.example/1 ios:https://e.example/i"]),
    ("Cloudflare bulk redirects", "go.example/a,https://e.example/1\nhttps://go.example/b,https://e.example/2,307,TRUE\ngo.example/c,https://e.example/3,,,,true\ngo.example,https://e.example/4\n",
     &["1 go.example/a https://e.example/1 301", "2 go.example/b https://e.example/2 307 visitor_wins", "3 ! it matches the paths below", "4 ! slug: it is the root"]),
    ("Cloudflare bulk redirects", "sep=;\nOur redirects;;\ngo.example/a;https://e.example/1;302.0;false;false;false;false;\n", &["3 go.example/a https://e.example/1 302 off"]),
    ("Netlify _redirects", "# note\n/a  https://e.example/#x  302!  # why\n/b\thttps://e.example/?a,b\n/c/:id tel:1\n/d id=:id tel:1\n/e tel:1 302 Country=pt\n/f /g\n/h tel:1 200\n",
     &["2 /a https://e.example/#x 302", "3 /b https://e.example/?a,b 301", "4 ! it has a wildcard", "5 ! it matches a query", "6 ! it has conditions", "7 ! url: it is a path", "8 ! the status 200"]),
    ("nginx map", "map $uri $to {\n  default \"\";\n  /a https://e.example/#x; \"/b\" 'tel:2'; # note\n  ~^/c tel:3;\n  /d https://e.example$uri;\n  include more.map;\n}\nserver { if ($to) { return 301 $to; } }\n",
     &["3 /a https://e.example/#x 301", "3 /b tel:2 301", "4 ! it is a regular", "5 ! its target holds a variable", "6 ! it includes"]),
    ("nginx map", "map $uri $far {\n/a tel:1;\n}\nmap $uri $near {\n/b tel:2;\n}\nif ($near) { return 307 $near; }\nif ($far) { return 301 $far; }\n", &["2 /a tel:1 301", "5 /b tel:2 307"]),
    ("JSON", "{\n \"slug\": \"a\",\n \"split\": [{\"url\": \"tel:0\"}],\n \"url\": \"tel:1\"\n}\n{\n \"url\": \"tel:2\"\n}\n", &["1 /a tel:1", "6 /? tel:2"]),
    ("CSV", "URL,Source,Medium\ntel:1,newsletter,email\n", &["2 /? tel:1"]),
    ("nginx map", "/a https://e.example/1;\n/b https://e.example/2;\n", &["1 /a https://e.example/1", "2 /b https://e.example/2"]),
    ("list of URLs", "# mine\nhttps://e.example/?a=1,https://b.example\n\ne.example/2\nhttps://e.example/3 and more\n",
     &["2 /? https://e.example/?a=1,https://b.example", "4 /? e.example/2", "5 ! it holds white space"]),
    ("CSV", "URL\nhttps://e.example/?a=1,2\n", &["2 /? https://e.example/?a=1,2"]),
    ("CSV", "Link\n\nAlias\tDestination\tOwner\tDate\n=\"007\"\ttel:1\tAnn\t25/03/2025\n1.2E+05\ttel:2\t\t\nblog/*\ttel:3\t\t\nb\ttel:4\t\t03/04/2025\n",
     &["4 /007 tel:1 2025-03-25T00:00:00Z", "5 ! slug: 1.2E+05", "6 ! slug: it has a wildcard", "7 /b tel:4 2025-04-03T00:00:00Z"]),
    ("JSON Lines", "{\"slug\": \"a\", \"url\": \"tel:1\", \"title\": \" NULL \"}\n{\"url\": \n{\"slug\": \"b\"}\n{\"url\": \"tel:2\"}\n",
     &["1 /a tel:1 \" NULL \"", "2 ! it is not a JSON object", "3 ! nothing is named as the target", "4 /? tel:2"]),
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn each_format_is_recognised_however_it_was_saved() {
    for (format, text, expected) in SAMPLES {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [
            text.as_bytes(),
            text.trim_end().as_bytes(),
            windows.as_bytes(),
            text.replace('\n', "\r").as_bytes(),
            &utf16,
            &gzip(&utf16),
        ] {
            assert_reads(bytes, &ReadingOptions::default(), format, expected);
        }
    }
}

#[test]
fn a_workbook_is_read_as_it_is_shown() {
    let expected = [
        "4 /007 https://example.com/a?x=1&y=2 \"A & <B>\" 2025-03-04T05:06:07Z ×1204",
        "5 /promoção https://example.com/b 2025-04-03T00:00:00Z",
        "7 /12 https://example.com/c \"2025\" 2025-01-02T00:00:00Z",
        "8 ! slug: the spreadsheet has made a date",
    ];
    let remarks = assert_reads(WORKBOOK, &ReadingOptions::default(), "xlsx workbook", &expected);
    assert!(
        remarks.contains("only the sheet Links") && remarks.contains("stored as numbers"),
        "{remarks}"
    );
    let sheet = |name: &str| {
        read_with(WORKBOOK, &ReadingOptions { sheet: Some(name.into()), ..Default::default() })
    };
    assert!(
        sheet("links").is_ok()
            && sheet("Notes").unwrap_err().contains("no row names")
            && sheet("x").unwrap_err().contains("Notes, Links")
    );
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let (none, text) = (ReadingOptions::default, |text: &str| Some(text.to_owned()));
    let dated = "slug,url,created\na,/b,03/04/2025 12:00\n";
    assert_reads(
        dated,
        &ReadingOptions { base_url: text("https://e.example"), ..none() },
        "CSV",
        &[
            "2 ! created_at: 03/04/2025 12:00 could begin with the day or the month: give --date-order",
        ],
    );
    let settled = ReadingOptions {
        base_url: text("https://e.example"),
        date_order: text("mdy"),
        timezone: text("America/Sao_Paulo"),
        ..none()
    };
    assert_reads(dated, &settled, "CSV", &["2 /a https://e.example/b 2025-03-04T15:00:00Z"]);
    for (file, map, expected) in [
        ("Kürzel;Ziel, lang;Title\na;tel:1;T\n", "slug=kürzel,url=Ziel, lang,title=", "2 /a tel:1"),
        ("tel:1,a\n", "slug=2,url=1", "1 /a tel:1"),
        (
            "URL,Destination\ns.example/a,tel:1\n",
            "short_url=URL,url=Destination",
            "2 s.example/a tel:1",
        ),
    ] {
        assert!(read_with(file, &none()).is_err(), "{file}");
        assert_reads(file, &ReadingOptions { map: text(map), ..none() }, "CSV", &[expected]);
    }
    for options in [
        ReadingOptions { map: text("name=1"), ..none() },
        ReadingOptions { timezone: text("Mars"), ..none() },
        ReadingOptions { encoding: text("x"), ..none() },
    ] {
        assert!(read_with(dated, &options).unwrap_err().contains("expected"));
    }
}

#[test]
fn a_guess_is_told_once() {
    for (file, remark) in [
        ("Code,URL\na,tel:1\n", "from the column Code"),
        ("Alias,URL\nbit.ly/a,tel:1\nbit.ly/b,tel:2\n", "begin like a host"),
        (
            "{\"url\": \"tel:1\"}\n{\"url\": \"tel:2\", \"geo\": 1}\n{\"geo\": 1, \"id\": 1, \"url\": \"tel:3\"}\n",
            "not used: geo",
        ),
        ("/a tel:1;\n", "get 302"),
    ] {
        let remarks = read_with(file, &Default::default()).unwrap().2;
        assert_eq!(remarks.matches(remark).count(), 1, "{remarks}");
    }
}

#[test]
fn a_rejected_row_keeps_bytes_that_are_not_utf8() {
    let file = &b"slug,url,title\n\xc3\xa9\xc3\xa9,tel:1,=caf\xe9\n"[..];
    let mut reader =
        Reader::open(Box::new(file), Settings::new(&Default::default()).unwrap()).unwrap();
    let mut rejected = Vec::new();
    Rejects::new(&mut rejected).add(&reader.next_entry().unwrap().unwrap(), "why").unwrap();
    assert!(rejected.ends_with(b"\"tel:1\",\"'=caf\xe9\"\n"));
}

#[test]
fn rejected_rows_read_back_as_they_were() {
    for (_, text, _) in
        SAMPLES.iter().filter(|(_, text, _)| !text.contains("map $") && !text.starts_with("--"))
    {
        let mut reader =
            Reader::open(Box::new(text.as_bytes()), Settings::new(&Default::default()).unwrap())
                .unwrap();
        let (mut file, mut links) = (Vec::new(), Vec::new());
        let mut rejects = Rejects::new(&mut file);
        while let Some(entry) = reader.next_entry().unwrap() {
            if let Ok(found) = &entry.links {
                links.extend(found.iter().map(|row| gist(ImportedLink { line: 0, ..row.clone() })));
                rejects.add(&entry, "=a,\n\"b\"").unwrap();
            }
        }
        let again = read_with(&file, &Default::default())
            .unwrap()
            .1
            .into_iter()
            .map(|line| format!("0 {}", line.split_once(' ').unwrap().1));
        assert!(again.eq(links), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn a_file_that_cannot_be_read_surely_says_why() {
    let list = gzip("https://e.example/\n".repeat(100_000).as_bytes());
    for (bytes, cause) in [
        (&list[..], "too large"),
        (&list[..list.len() / 4], "near line"),
        (&WORKBOOK[..2000], "xlsx"),
        (b"[{\"url\": \"tel:1\"}, {\"url\"", "ends before"),
        (b"INSERT INTO yourls_url VALUES ('a','tel:1','','','',1),", "ends within"),
        (b"{\"a\": \"tel:1\"}", "no array"),
        (b"https://e.example/a,promo\nhttps://e.example/b,\n", "every line holds ','"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
    ] {
        let error = read_with(bytes, &Default::default()).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn no_damage_reaches_a_panic() {
    let (mut random, mut readable) = (StdRng::seed_from_u64(1), 0);
    for sample in SAMPLES.iter().map(|(_, text, _)| text.as_bytes()).chain([WORKBOOK]) {
        for _ in 0..100 {
            let mut bytes = sample.to_vec();
            for _ in 0..random.random_range(1..4) {
                let [to, from] = [(); 2].map(|()| random.random_range(0..bytes.len()));
                bytes[to] = if random.random_bool(0.8) { bytes[from] } else { random.random() };
            }
            readable += usize::from(read_with(&bytes, &Default::default()).is_ok());
        }
    }
    assert!(readable > 1000, "{readable}");
}
