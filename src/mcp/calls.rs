//! Each tool's arguments, and the use case that it calls.

use rmcp::model::{CallToolResult, JsonObject};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    catalog::Tool,
    page::{MOST_CHARS, Room, fit},
    results::{Claimed, Conversation, Finished, Mail, Preview, Receipt, Session, SessionLine, Standing},
};
use crate::{
    api::misfit,
    gateway::{Ack, Claim, Gateway, Nack, SessionFilter, Window, off_thread},
    model::{Caller, Code, JobId, MessageId, Page, Paging, Reading, Refusal, Scope, SessionId, SessionState, words},
};

/// Most clients give up on a call after a minute.
const LONGEST_WAIT_SECONDS: u64 = 50;

type Result<T = CallToolResult, E = Refusal> = std::result::Result<T, E>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize)]
struct Named {
    session_id: Option<SessionId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStatus {
    /// List only the sessions in this state.
    state: Option<SessionState>,
    /// The `next_cursor` of the result before.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSession {
    /// The `next_cursor` of the result before, for earlier messages.
    cursor: Option<String>,
    /// The `next_context_offset` of the result before, for more of a long context.
    context_offset: Option<usize>,
}

words! {
    Part {
        New = "new",
        All = "all",
        Links = "links",
        Attachments = "attachments",
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadMessage {
    /// It starts with `msg_`.
    message_id: MessageId,
    /// `new` (the default) is the text without quoted history. `links` and `attachments` list them, one a line.
    part: Option<Part>,
    /// Read the text of the attachment with this index instead.
    attachment: Option<usize>,
    /// The `next_offset` of the result before.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClaimJob {
    /// How long to wait for a job. Default: 0; at most 50.
    wait_seconds: Option<u64>,
    /// How long you need for it. Default: 300.
    lease_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishJob {
    job_id: JobId,
    lease: String,
    /// You could not handle the job, and want it again later.
    #[serde(default)]
    retry: bool,
    /// With `retry`, when the job comes again. Else, how long a silence brings a `no_reply` job (default: 7 days).
    wake_after_seconds: Option<u64>,
}

fn parse<T: DeserializeOwned>(arguments: impl Into<Value>) -> Result<T> {
    serde_path_to_error::deserialize(arguments.into()).map_err(|error| misfit(error.path(), error.inner()))
}

#[derive(Clone)]
pub struct Calls {
    pub gateway: Gateway,
    pub caller: Caller,
}

impl Calls {
    pub async fn call(&self, tool: Tool, mut arguments: JsonObject) -> Result {
        let Self { gateway, caller } = self;
        tool.permits(caller)?;
        let named = tool.takes_session().then(|| arguments.remove("session_id")).flatten();
        let session = parse::<Named>(json!({"session_id": named}))?.session_id.or(caller.confined_to());
        let session = session.ok_or_else(|| Code::InvalidRequest.because("Name the session in `session_id`."));
        match tool {
            Tool::GetStatus => {
                // A search by state can pass over very many sessions.
                let (calls, request) = (self.clone(), parse(arguments)?);
                off_thread(move || calls.get_status(&request)).await
            }
            Tool::OpenSession => {
                let (opened, _) = gateway.open_session(caller, parse(arguments)?).await?;
                fit(|room| Ok(Session::of(&opened, 0, room)))
            }
            Tool::GetSession => {
                let (id, GetSession { cursor, context_offset }) = (session?, parse(arguments)?);
                fit(|room| {
                    let detail = gateway.get_session(caller, id, &paging(cursor.as_ref(), room))?;
                    Ok(Conversation::of(detail, context_offset.unwrap_or(0), room))
                })
            }
            Tool::ReadMessage => self.read_message(parse(arguments)?).await,
            Tool::ClaimJob => {
                let ClaimJob { wait_seconds, lease_seconds } = parse(arguments)?;
                let wait_seconds = wait_seconds.map(|seconds| seconds.min(LONGEST_WAIT_SECONDS));
                let claimed = gateway.claim(caller, Claim { max: Some(1), wait_seconds, lease_seconds }).await?;
                fit(|room| Ok(Claimed::of(claimed.jobs.first(), room)))
            }
            Tool::FinishJob => {
                let FinishJob { job_id, lease, retry, wake_after_seconds } = parse(arguments)?;
                if retry {
                    gateway.nack(caller, job_id, Nack { lease, delay_seconds: wake_after_seconds }).await?;
                } else {
                    gateway.ack(caller, job_id, Ack { lease, wake_after_seconds }).await?;
                }
                fit(|_| Ok(Finished { job_id, done: !retry }))
            }
            Tool::PreviewEmail => {
                let preview = gateway.preview(caller, session?, parse(arguments)?).await?;
                fit(|room| Ok(Preview::of(&preview, self.can_send(), room)))
            }
            Tool::ApplyEmail => {
                gateway.allow_over_mcp(caller, session.as_ref().ok().copied()).await?;
                let sent = gateway.apply(caller, session?, parse(arguments)?).await?;
                fit(|room| Ok(Receipt::of(&sent, room)))
            }
            Tool::Escalate => {
                let sent = gateway.escalate(caller, session?, parse(arguments)?, None).await?;
                fit(|room| Ok(Receipt::of(&sent, room)))
            }
            Tool::CloseSession => {
                let Nothing {} = parse(arguments)?;
                let closed = gateway.close_session(caller, session?).await?;
                fit(|room| Ok(SessionLine::of(&closed, room)))
            }
        }
    }

    fn can_send(&self) -> bool {
        self.gateway.settings().config.mcp.allow_send && self.caller.scopes().contains(&Scope::Send)
    }

    fn get_status(&self, request: &GetStatus) -> Result {
        let Self { gateway, caller } = self;
        let filter = SessionFilter { state: request.state, ..SessionFilter::default() };
        fit(|room| {
            let page = match Tool::GetSession.permits(caller) {
                Ok(()) => gateway.list_sessions(caller, &filter, &paging(request.cursor.as_ref(), room))?,
                Err(_) => Page { items: Vec::new(), next: None },
            };
            room.note_cut(page.next.is_some());
            Ok(Standing {
                agent: caller.agent().unwrap_or_default().to_owned(),
                scopes: caller.scopes().to_vec(),
                session_id: caller.confined_to(),
                can_send: self.can_send(),
                sessions: room.list(&page.items, |session| SessionLine::of(session, room)),
                next_cursor: page.next,
            })
        })
    }

    async fn read_message(&self, ReadMessage { message_id, part, attachment, offset }: ReadMessage) -> Result {
        // One character more than fits shows whether the text goes on.
        let (window, offset) = (Window { offset, limit: Some(MOST_CHARS + 1) }, offset.unwrap_or(0));
        let view = self.gateway.get_message(&self.caller, message_id, window).await?;
        if let Some(index) = attachment {
            let extracted = self.gateway.attachment_text(&self.caller, message_id, index, window).await?;
            return fit(|room| Ok(Mail::of_attachment(&view, &extracted, offset, room)));
        }
        let text = text_of(&view.reading, part.unwrap_or(Part::New), offset);
        fit(|room| Ok(Mail::of(&view, &text, offset, room)))
    }
}

fn paging(cursor: Option<&String>, room: &Room) -> Paging {
    Paging { cursor: cursor.cloned(), limit: Some(room.items()) }
}

/// The two texts of `reading` already start at `offset`.
fn text_of(reading: &Reading, part: Part, offset: usize) -> String {
    let lines: Vec<_> = match part {
        Part::New => return reading.extracted_text.clone(),
        Part::All => return reading.text.clone(),
        Part::Links => (reading.links.iter())
            .map(|link| format!("{}\t{}\t{}", link.host, link.url, link.label.as_deref().unwrap_or_default()))
            .collect(),
        Part::Attachments => (reading.attachments.iter())
            .map(|file| format!("{}\t{}\t{}\t{}", file.index, file.content_type, file.size_bytes, file.filename))
            .collect(),
    };
    lines.join("\n").chars().skip(offset).collect()
}
