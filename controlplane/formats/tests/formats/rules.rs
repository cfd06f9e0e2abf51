//! Web servers' rules. Those of nginx and Apache are also held against the real programs, by the tests of the command.

use std::io::Cursor;

use atalho_formats::{Reader, Rejects, Settings};
use atalho_limits::limit;
use atalho_protocol::v1::ReadingOptions;

use crate::read_with;

#[rustfmt::skip]
pub(crate) const SAMPLES: &[(&str, &str, &[&str])] = &[
    ("Netlify _redirects", "# note\n/a  https://e.example/#x  302!  # why\n/b/\thttps://e.example/?a,b\n/c/:id tel:1\n/d id=:id tel:1\n/f /g\n/h tel:1 200\n\
        /c/x tel:2\n/d tel:3\nhttps://n.example/caf%C3%A9 tel:4\n/* tel:5\n/late tel:6\n",
     &["2 /a https://e.example/#x 302 visitor_wins", "3 /b https://e.example/?a,b 301", "4 ! it is a pattern", "5 ! it depends on the visitor's query",
       "6 ! url: it is a path", "7 ! the status 200", "8 ! no visitor reached it, since line 4", "9 ! line 5 sends some of its visitors elsewhere",
       "10 n.example/café tel:4 301 visitor_wins", "11 ! it is for every path", "12 ! no visitor reached it, since line 11"]),
    ("Netlify _redirects", "/a https://e.example/a\n/a/* https://e.example/a/:splat\n/a/x tel:1\n/b/* https://e.example/b\n/c/* https://e.example/:splat/edit\n\
        /p tel:1 302 Country=pt,br Language=pt\n/p tel:2 302\n/q tel:1 302 Country=pt\n/r tel:1 302 Role=admin\n/b https://e.example/b\n",
     &["1 /a https://e.example/a 301 visitor_wins forwards", "2 /a https://e.example/a 301 visitor_wins forwards", "3 ! no visitor reached it, since line 2",
       "4 /b https://e.example/b 301 visitor_wins prefix", "5 ! no link can answer as it does", "6 /p tel:2 302 visitor_wins pt,br,pt:tel:1",
       "7 /p tel:2 302 visitor_wins pt,br,pt:tel:1", "8 ! it is only for some visitors", "9 ! it depends on Role=admin", "10 /b https://e.example/b 301 visitor_wins prefix"]),
    ("vercel.json", r#"{"rewrites": [{"source": "/x", "destination": "/y"}], "redirects": [
        {"source": "/a", "destination": "https://e.example/?a=1"},
        {"source": "/b/", "destination": "tel:1", "permanent": false},
        {"source": "/c\\(1\\)", "destination": "tel:1", "statusCode": 301, "has": [{"type": "host", "value": "v.example"}]},
        {"source": "/docs/:path*", "destination": "https://e.example/n/:path*"},
        {"source": "/old/(.*)", "destination": "https://e.example/n/$1"},
        {"source": "/gone/:path+", "destination": "https://e.example/"},
        {"source": "/blog/:slug", "destination": "https://e.example/:slug"},
        {"source": "/uk", "destination": "tel:2", "has": [{"type": "header", "key": "x-vercel-ip-country", "value": "GB"}]},
        {"source": "/uk", "destination": "tel:3"},
        {"source": "/m", "destination": "tel:3", "missing": [{"type": "cookie", "key": "a"}]},
        {"source": "/r", "destination": "tel:4"}],
        "routes": [{"src": "/r", "status": 302, "headers": {"Location": "tel:5"}}, {"handle": "filesystem"}]}"#,
     &["2 /a https://e.example/?a=1 308 target_wins exact", "3 /b tel:1 307 target_wins slash", "4 v.example/c(1) tel:1 301 target_wins exact",
       "5 /docs https://e.example/n/ 308 target_wins forwards", "6 /old https://e.example/n/ 308 target_wins below forwards",
       "7 /gone https://e.example/ 308 target_wins below", "8 ! it is a pattern", "9 /uk tel:3 308 target_wins exact GB:tel:2",
       "10 /uk tel:3 308 target_wins exact GB:tel:2", "11 ! it depends on `missing`", "12 ! no visitor reached it, since line 13", "13 /r tel:5 302 target_wins exact"]),
    ("vercel.json", r#"{"redirects": [{"source": "/a", "destination": "tel:1"},
        {"source": "/b/", "destination": "tel:1"},
        {"source": "/c.html", "destination": "tel:1"}], "trailingSlash": false, "cleanUrls": true}"#,
     &["1 /a tel:1 308 target_wins", "2 ! no visitor reached it, since trailingSlash", "3 ! no visitor reached it, since cleanUrls"]),
    ("nginx", "map $uri $to {\n  default \"\";\n  /a https://e.example/#x; \"/b\" 'tel:2'; # note\n  ~^/c/[a-z] tel:3;\n  /d https://e.example$uri;\n  include more.map;\n}\n\
        map $uri $cache { /e 1h; }\nserver { expires $cache; if ($to != \"\") { return 301 $to; } }\n",
     &["3 /a https://e.example/#x 301 exact", "3 /b tel:2 301 exact", "4 ! it is a pattern", "5 /d https://e.example/d 301 exact", "6 ! it includes"]),
    ("nginx", "map $uri $far {\n/a tel:1;\n}\nmap $request_uri $near {\n/caf%C3%A9 tel:2;\n/b?c tel:3;\n}\nif ($near) { return 307 $near; }\nif ($far) { return 301 $far$is_args$args; }\n",
     &["2 /a tel:1 301 visitor_wins exact", "5 /café tel:2 307 exact", "6 ! slug: it holds '?'"]),
    ("nginx", "/a https://e.example/1;\n/a/ https://e.example/1;\n/b https://e.example/2;\n", &["1 /a https://e.example/1 302", "2 /a https://e.example/1 302", "3 /b https://e.example/2 302 exact"]),
    ("nginx", "server {\n server_name _ n.example www.n.example;\n location / {\n  rewrite ^/a$ https://e.example/?a=1 permanent;\n  rewrite ^/b$ /c last;\n  try_files $uri =404;\n }\n\
        location /d/\n {\n  return 302\n   https://e.example$request_uri;\n }\n location ~ \\.php$ { return 200 'a } {\n b'; }\n location ~ ^/e.php$ { return 301 tel:1; }\n\
        location @f { return 301 tel:1; }\n if ($uri = /g) { return 301 tel:2; }\n}\n",
     &["4 n.example/a https://e.example/?a=1 301 append exact", "5 ! it serves another page", "10 n.example/d https://e.example/d/ 302 visitor_wins below forwards",
       "15 ! no visitor reached it, since line 13", "16 ! it depends on what sends", "17 n.example/g tel:2 301 exact"]),
    ("Apache", "Options -Indexes\nRedirect 301 /a \\\n  https://e.example/a\nredirectpermanent \"/b/\" https://e.example/b/\nRedirect /a/x tel:1\nRedirectMatch ^/c/?$ https://e.example/?c\n\
        <IfModule mod_rewrite.c>\nRewriteEngine On\nRewriteCond %{HTTPS} off\nRewriteRule ^(.*)$ https://%{HTTP_HOST}/$1 [R=301,L]\nRewriteRule ^d$ tel:2 [R=301]\n\
        RewriteCond %{HTTP_HOST} ^(www\\.)?a\\.example$ [NC]\nRewriteRule ^e.html$ tel:3 [L,R]\nRewriteRule ^/f$ tel:4 [R,L]\nRewriteRule . /index.php [L]\n</IfModule>\n\
        <If \"true\">\nRedirect /g tel:5\n</If>\n",
     &["2 /a https://e.example/a 301 visitor_wins prefix forwards", "4 /b https://e.example/b/ 301 visitor_wins below forwards", "5 ! no visitor reached it, since line 2",
       "6 /c https://e.example/?c 302", "11 ! without the flag L, line 15", "13 a.example/e.html tel:3 302 visitor_wins exact",
       "14 ! no visitor reached it, since in an .htaccess", "18 ! it stands in <If"]),
    ("Apache", "RewriteEngine on\nRewriteCond %{HTTP_HOST} ^a\\.example$ [OR]\nRewriteCond %{HTTP_HOST} ^www\\.a\\.example$\nRewriteRule ^shop\\/?$ \"https\\:\\/\\/e\\.example\\/s\" [R=301,L]\n\
        RewriteCond %{REQUEST_URI} ^/u$\nRewriteRule .* tel:1 [R,L]\nRewriteCond %{THE_REQUEST} \\s/(.+)\\.html\\s\nRewriteRule ^ /%1 [R,L]\nRewriteRule ^v\\.html$ tel:2 [R,L]\n\
        RewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule . /index.php [L]\nRewriteRule ^r$ tel:3 [R,L]\nRedirect /mail mailto:a@e.example\nRedirect /w.html https://e.example/w\n",
     &["4 a.example/shop https://e.example/s 301 visitor_wins", "6 /u tel:1 302 visitor_wins exact", "8 ! its target holds %1", "9 ! no visitor reached it, since line 8",
       "12 ! no visitor reached it, since line 11", "13 /mail mailto:a@e.example 302 visitor_wins exact", "14 ! no visitor reached it, since line 8"]),
    ("Apache", "<VirtualHost *:80>\nServerName a.example\nRedirect permanent / https://www.a.example/\nRewriteRule ^/z$ tel:1 [R,L]\n</VirtualHost>\n<VirtualHost *:443>\nServerName a.example\n\
        RewriteEngine On\nRewriteRule ^/x$ tel:2 [R,L]\nRewriteCond %{HTTP_USER_AGENT} iPhone\nRewriteRule ^ https://m.example/ [R,L]\nRedirect /y tel:3\n</VirtualHost>\n",
     &["4 ! no visitor reached it, since RewriteEngine", "9 a.example/x tel:2 302 visitor_wins exact", "11 ! it depends on", "12 ! line 11 sends some of its visitors elsewhere"]),
    ("nginx", "map $uri $old { /a tel:0; }\nserver { server_name a.example; if ($host = a.example) { return 301 https://$host$request_uri; }\n location /a { return 301 https://$host$request_uri; } }\n\
        server { server_name a.example; location /a { return 301 https://e.example/?$args; } }\nno semicolon\nserver { location = /b { return 301 tel:1; } }\n\
        server { if (!-e $request_filename) { rewrite ^(.*)$ /index.php last; } location = /c { return 301 tel:2; } }\n",
     &["4 a.example/a https://e.example/ 301 visitor_wins prefix", "6 ! it depends on no semicolon server", "7 ! no visitor reached it, since line 7", "1 ! nothing in this file uses $old"]),
];

#[test]
fn a_rejected_rule_keeps_what_stood_around_it_and_one_that_lost_to_another_stays_out() {
    let with_base =
        ReadingOptions { base_url: Some("https://o.example".into()), ..Default::default() };
    for (file, expected) in [
        (
            "RewriteEngine On\nRewriteBase /blog/\nRewriteRule ^a$ new [R=301,L]\n",
            "/blog/a https://o.example/blog/new 301 visitor_wins exact",
        ),
        (
            "<VirtualHost *>\nServerName b.example\nRedirect /d https://e.example/\nRedirect /d/x tel:1\nRedirect 301 /home /\n</VirtualHost>\n",
            "b.example/home https://o.example/ 301 visitor_wins prefix forwards",
        ),
        (
            "map $uri $n { /a /new; }\nserver { server_name b.example; if ($n) { return 307 $n$is_args$args; } }\n",
            "b.example/a https://o.example/new 307 visitor_wins exact",
        ),
        (
            "server {\nserver_name b.example;\nlocation /a/ {\nrewrite ^ /new? permanent;\n}\n}\n",
            "b.example/a https://o.example/new 301 below",
        ),
        ("/a /new 302\n", "/a https://o.example/new 302 visitor_wins"),
        (
            r#"{"redirects": [{"source": "/a", "destination": "/new"}, {"source": "/b/:c", "destination": "/d"}]}"#,
            "/a https://o.example/new 308 target_wins exact",
        ),
    ] {
        let mut reader =
            Reader::open(Box::new(file.as_bytes()), Settings::new(&Default::default()).unwrap())
                .unwrap();
        let mut rejected = Vec::new();
        let mut rejects = Rejects::new(&mut rejected);
        while let Some(entry) = reader.next_entry().unwrap() {
            if let Err(cause) = &entry.links {
                rejects.add(&entry, cause).unwrap();
            }
        }
        let (format, rows, _) = read_with(&rejected, &with_base).unwrap();
        let links = Vec::from_iter(
            rows.iter()
                .filter(|row| !row.contains(" ! "))
                .map(|row| row.split_once(' ').unwrap().1),
        );
        assert_eq!(
            (format, links),
            (reader.format(), vec![expected]),
            "{}",
            String::from_utf8_lossy(&rejected)
        );
    }
}

fn first_rows(text: String) -> Result<usize, String> {
    let mut reader =
        Reader::open(Box::new(Cursor::new(text)), Settings::new(&Default::default()).unwrap())
            .map_err(|error| error.to_string())?;
    let rows =
        std::iter::from_fn(|| reader.next_entry().map_err(|error| error.to_string()).transpose());
    rows.take(2000).try_fold(0, |count, row| row.map(|_| count + 1))
}

#[test]
fn a_file_of_too_many_rules_is_refused_but_plain_ones_do_not_count() {
    let most = limit("Rules that are held against each other").value();
    let file = |rules, end| String::from_iter((0..rules).map(|n| format!("/{n}{end} tel:1\n")));
    assert_eq!(first_rows(file(most, "/*")), Ok(2000));
    assert!(first_rows(file(most + 1, "/*")).unwrap_err().contains(&format!("over {most} rules")));
    assert_eq!(first_rows(file(most + 1, "")), Ok(2000));
}

#[test]
fn a_file_whose_patterns_would_take_too_long_is_refused() {
    let paths = String::from_iter((0..1000).map(|n| format!("/{n:0250} tel:1\n")));
    assert!(
        first_rows(paths + &"/* tel:1\n".repeat(2000)).unwrap_err().contains("too many patterns")
    );
}
