//! Files that a browser saves and never runs, whole or streamed.

use std::io::{self, BufWriter, Write};

use axum::{
    body::Body,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY},
    },
    response::Response,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{runtime::Handle, sync::mpsc, time::timeout_at};

use super::{
    Result,
    openapi::Operation,
    output::{self, Output},
    pace::Pace,
};
use crate::{gateway::Gateway, model::Refusal};

/// Never the type that a sender claimed: that could be HTML or a script.
const MEDIA_TYPE: &str = "application/octet-stream";
const CHUNK_BYTES: usize = 64 << 10;
const MOST_NAME_CHARS: usize = 200;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct Download {
    name: String,
    body: Body,
}

impl Download {
    pub fn new(name: String, bytes: Bytes) -> Self {
        Self { name, body: bytes.into() }
    }

    /// Streams what `write` writes. If it fails midway the response breaks off, so that no client takes it for whole.
    pub async fn stream(
        name: &str,
        gateway: Gateway,
        write: impl FnOnce(&Gateway, &mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (chunks, mut written) = mpsc::channel(4);
        let pipe = Pipe { chunks, pace: Pace::start(&gateway.settings().config.limits) };
        let writer = tokio::task::spawn_blocking(move || {
            let mut to = BufWriter::with_capacity(CHUNK_BYTES, pipe);
            let outcome = write(&gateway, &mut to).and_then(|()| to.flush().map_err(|_| Refusal::unfinished()));
            // Dropping it whole would write what a failure left behind.
            drop(to.into_parts());
            outcome
        });
        let outcome = async { writer.await.map_err(|_| Refusal::unfinished())? };
        // A refusal comes before the first byte, while it can still be a problem document.
        let Some(first) = written.recv().await else {
            return outcome.await.map(|()| Self::new(name.into(), Bytes::new()));
        };
        let chunks = stream::iter([first]).chain(stream::poll_fn(move |context| written.poll_recv(context)));
        let end = stream::once(async { outcome.await.map(|()| Bytes::new()) });
        Ok(Self { name: name.into(), body: Body::from_stream(chunks.map(Ok).chain(end)) })
    }
}

/// Fails when the reader has left or fallen behind, which frees the writer's snapshot.
struct Pipe {
    chunks: mpsc::Sender<Bytes>,
    pace: Pace,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let send = timeout_at(self.pace.deadline, self.chunks.send(Bytes::copy_from_slice(chunk)));
        let Ok(Ok(())) = Handle::current().block_on(send) else {
            return Err(io::Error::other("the client left, or read too slowly"));
        };
        self.pace.credit(chunk.len());
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Download {
    fn describe(operation: &mut Operation) {
        operation.response(StatusCode::OK, Some((MEDIA_TYPE, serde_json::json!({}))));
    }

    fn respond(self) -> Result<Response> {
        let mut response = output::response(StatusCode::OK, MEDIA_TYPE, self.body);
        let headers = response.headers_mut();
        headers.insert(CONTENT_DISPOSITION, disposition(&self.name).try_into().map_err(|_| Refusal::unfinished())?);
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
        Ok(response)
    }
}

/// RFC 6266 section 4.3: the name in plain ASCII, then in full. Neither is a path or a hidden file.
fn disposition(name: &str) -> String {
    let tamed = |c: char| if c.is_control() || matches!(c, '/' | '\\') { '_' } else { c };
    let name: String = name.trim_start_matches(['.', '-', ' ']).chars().take(MOST_NAME_CHARS).map(tamed).collect();
    let name = if name.is_empty() { "attachment" } else { &name };
    let ascii = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".- ".contains(c), "_");
    format!("attachment; filename=\"{ascii}\"; filename*=UTF-8''{}", utf8_percent_encode(name, ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::disposition;

    #[test]
    fn a_file_name_cannot_leave_its_header_or_its_folder() {
        let expected = "attachment; filename=\"_a___b_.pdf\"; filename*=UTF-8''_a%22__b%C3%A9.pdf";
        assert_eq!(disposition("../a\"\r\nbé.pdf"), expected);
    }
}
