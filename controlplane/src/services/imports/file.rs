//! A whole file as the links to import, for a client that has no reader of its own.

use std::io::Cursor;

use atalho_formats::{Reader, Settings, Survey};
use atalho_model::{ApiError, Caller, Code, InField, Role, sha256};
use atalho_protocol::v1;
use prost::Message;

use super::Imports;

const ROWS_MAX: usize = 50_000;
/// Once it is unpacked.
const BYTES_MAX: u64 = 64 << 20;

impl Imports {
    pub(crate) async fn read_import_file(
        &self,
        caller: &Caller,
        file: v1::ImportFile,
    ) -> Result<v1::ImportPreview, ApiError> {
        self.calls
            .run("read_import_file", caller, Role::Editor, async {
                let permit = self.files.clone().acquire_owned().await;
                let reading = tokio::task::spawn_blocking(move || (read(file), permit).0);
                reading.await.map_err(|_| ApiError::stopping())?
            })
            .await
    }
}

fn read(v1::ImportFile { data, options }: v1::ImportFile) -> Result<v1::ImportPreview, ApiError> {
    let options = options.unwrap_or_default();
    let id = format!("{:.16}", sha256(&[sha256(&data).into(), options.encode_to_vec()].concat()));
    let settings = Settings::new(&options)
        .map_err(|cause| Code::InvalidInput.because(cause))?
        .at_most(BYTES_MAX, ROWS_MAX);
    let mut reader = Reader::open(Box::new(Cursor::new(data)), settings).in_field("file")?;
    let (mut links, mut errors, mut bytes) = (Vec::new(), Vec::new(), 0);
    while let Some(entry) = reader.next_entry().in_field("file")? {
        bytes += entry.bytes() as u64;
        match entry.links {
            Ok(found) => links.extend(found),
            Err(detail) => errors.push(v1::LineError { line: entry.line, detail }),
        }
        if links.len() + errors.len() > ROWS_MAX || bytes > BYTES_MAX {
            return Err(Code::TooLarge.because(format_args!(
                "the file has over {ROWS_MAX} rows or 64 MiB: `atalho import` takes any size"
            )));
        }
    }
    let (format, remarks) = (reader.format().into(), reader.take_remarks());
    let (Survey { hosts, policies }, _) = reader.survey().in_field("file")?;
    let (policy_lines, policies) =
        policies.into_iter().filter_map(|entry| Some((entry.line, *entry.policy?))).unzip();
    Ok(v1::ImportPreview { id, format, remarks, links, errors, hosts, policies, policy_lines })
}
