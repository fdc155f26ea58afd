//! Reading and composing mail.

mod attachment;
mod body;
mod compose;
mod decode;
mod draft;
pub mod extract;
mod head;
mod headers;
mod html;
mod invisible;
mod kind;
mod limits;
mod links;
mod mailbox;
mod mime;
mod plain;
mod quote;
mod read;
mod report;
mod search;
mod status;
#[cfg(test)]
mod tests;
mod view;
mod wording;
mod words;

pub use attachment::{Form, attachment};
pub use compose::{Letter, add_footer, compose, reply_subject};
pub use draft::{draft_from, draft_from_saved};
pub use head::{from_saved, head};
pub use invisible::{is_invisible, strip_invisible};
pub use limits::{MAX_HEADER_BYTES, MAX_HEADERS, MAX_HOPS, MAX_NESTING, MAX_PARTS};
pub use read::{Context, read, visible_text};
pub(crate) use search::Search;
pub use status::{is_status_code, status_meaning};
pub use words::is_unspaced;
