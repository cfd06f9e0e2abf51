# Varnish in front of atalho's nodes. It needs xkey, from varnish-modules.
vcl 4.1;

import std;
import xkey;

backend default {
    .host = "127.0.0.1";
    .port = "8080";
    .connect_timeout = 1s;
    .first_byte_timeout = 2s;
}

# The control planes.
acl purgers {
    "127.0.0.0"/8;
    "::1";
}

sub vcl_recv {
    if (req.method == "PURGE") {
        # Behind a proxy on this machine every visitor is local, but has two addresses here.
        if (client.ip !~ purgers || req.http.X-Forwarded-For ~ "," || !req.http.xkey) {
            return (synth(403));
        }
        set req.http.Atalho-Purged = xkey.purge(req.http.xkey);
        return (synth(200));
    }
    # It gets tags even from a node whose edge.profile is generic.
    set req.http.Atalho-Edge = "varnish";
    if (req.method == "HEAD") {
        # The node will see a GET, and must not count it.
        set req.http.Atalho-Edge = "varnish, head";
    }
    # A node believes this from Varnish, so it must not come from the visitor.
    unset req.http.Atalho-Country;
    if (req.method != "GET" && req.method != "HEAD") {
        return (pass);
    }
    # No answer depends on these.
    unset req.http.Cookie;
    unset req.http.Authorization;
    # A stale copy is for when the nodes have just failed, which the restart below means.
    if (req.restarts == 0) {
        set req.grace = 0s;
    } else {
        set req.grace = 1y;
    }
    return (hash);
}

sub vcl_backend_response {
    if (bereq.uncacheable) {
        return (deliver);
    }
    if (beresp.status >= 500 && bereq.url != "/-/ready") {
        return (abandon);
    }
    # Set by hand, since Varnish would keep no 308, and would add grace past the link's expiry.
    set beresp.ttl = std.duration(regsub(beresp.http.Cache-Control, ".*s-maxage=([0-9]+).*", "\1s"), 0s);
    set beresp.grace = std.duration(regsub(beresp.http.Cache-Control, ".*stale-if-error=([0-9]+).*", "\1s"), 0s);
    if (!beresp.http.xkey || beresp.ttl <= 0s) {
        # Visitors then fetch side by side, and the first answer that can be cached is.
        set beresp.ttl = 10s;
        set beresp.uncacheable = true;
    }
    return (deliver);
}

sub vcl_backend_error {
    return (abandon);
}

sub vcl_deliver {
    # Whoever knows a tag could have it purged.
    unset resp.http.xkey;
    unset resp.http.Atalho-Unsure;
}

sub vcl_synth {
    if (resp.status == 503 && req.restarts == 0 && (req.method == "GET" || req.method == "HEAD")) {
        return (restart);
    }
    if (req.method == "PURGE" && resp.status == 200) {
        set resp.http.Atalho-Purged = req.http.Atalho-Purged;
    }
    set resp.http.Cache-Control = "private, no-store";
    set resp.http.Content-Type = "text/plain; charset=utf-8";
    set resp.body = resp.reason + {"
"};
    return (deliver);
}
