//! What `atalho up` says when it is ready, ending in a command that works as it is printed.

use std::path::Path;

use atalho_controlplane::ControlPlane;

use super::ports::Addresses;

const DEFAULT_API: &str = "http://127.0.0.1:8081";

pub(super) fn text(
    addresses: &Addresses,
    public_url: &str,
    data: &Path,
    data_is_default: bool,
) -> String {
    let api = addresses.api.as_deref().unwrap_or(DEFAULT_API);
    let key_file = data.join(ControlPlane::ADMIN_KEY_FILE);
    // As it was called, since under `cargo run` it is not on the PATH.
    let program = std::env::args_os().next().unwrap_or_default();
    let mut command = format!(
        "{} link create https://example.com/a/long/path",
        quoted(&program.to_string_lossy())
    );
    if api != DEFAULT_API {
        command += &format!(" --api {}", quoted(api));
    }
    if !data_is_default || api != DEFAULT_API {
        command += &format!(" --key-file {}", quoted(&key_file.to_string_lossy()));
    }
    let data = data.display();
    let key_file = key_file.display();
    let console = addresses
        .sign_in
        .as_ref()
        .map_or(api.into(), |link| format!("{link}\n               (this link signs in once)"));
    format!(
        "\natalho is up.\n\n  console      {console}\n  short links  {public_url}\n  API          {api}/openapi.json\n  \
         admin key    {key_file}\n  data         {data}\n\nShorten a link, from another terminal:\n\n  {command}\n"
    )
}

/// One word for a POSIX shell.
fn quoted(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/.:_-".contains(&byte)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
