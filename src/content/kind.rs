//! Tells a person's reply from an automatic one, a delivery report and a complaint.
//!
//! A report's text never reaches the agent, so wording alone never makes one: its sender or structure must agree.

use super::{
    headers::Headers,
    mailbox,
    mime::Part,
    report,
    words::{is_one_of, mentions},
};
use crate::model::{MessageKind, Report};

/// Senders that are never a person, in lower case and letters only.
const DAEMONS: &str = "mailerdaemon|maildaemon|mailerdeamon|maildeliverysystem|maildeliverysubsystem|\
    maildeliverysubsytem|maildeliveryservice|internetmaildelivery|mdaemon|mmdf";

/// Senders that are usually a program, but sometimes a person or another kind of notice.
const ROBOTS: &str = "postmaster|noreply|donotreply|bounce|daemon|mailer|systemadministrator|mailadministrator|\
    microsoftexchange|maildeliver";

/// How servers title a delivery report.
const REPORT_SUBJECTS: &str = "undeliver|not deliver|non-deliver|nondeliver|non deliver|t be delivered|\
    delivery fail|delivery status|delivery report|delivery notif|delivery error|delivery problem|delivery has fail|\
    delivery delay|delayed mail|failed delivery|failure notice|failure delivery|unable to deliver|returned mail|\
    returned to sender|mail failure|mail error|mail system error|error sending|could not send|message rejected|\
    user unknown|unzustellbar|nicht zustellbar|nicht zugestellt|non remis|non distribu|échec de la remise|\
    no se puede entregar|no entregado|non recapitabile|mancato recapito|não é possível entregar|não entregue|\
    onbestelbaar|olevererbart|kan ikke leveres|nie można dostarczyć|nedoručitelné|teslim edilemez|не удается доставить|\
    не доставлено|недоставлен|配信不能|配信でき|送信でき|メールエラー|エラー通知|退信|无法投递|未送达|無法傳遞|배달되지 않음|전송 실패";

/// What mail servers put before the subject of an automatic answer.
const AUTOMATIC_LABELS: &str = "automatic reply|automated reply|automatic response|automated response|auto reply|\
    auto-reply|autoreply|auto response|auto-response|autoresponse|auto|out of office autoreply|out of office reply|\
    automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica|\
    resposta automática|automatisch antwoord|automatiskt svar|automatisk svar|autosvar|automaattinen vastaus|\
    odpowiedź automatyczna|automatická odpověď|automatikus válasz|răspuns automat|otomatik yanıt|αυτόματη απάντηση|\
    автоматический ответ|автоответ|自動応答|自動返信|自动答复|自动回复|自動回覆|자동 회신";

/// The same, but a person might type these.
const ABSENCE_LABELS: &str =
    "out of office|out of the office|ooo|abwesend|absence|fuera de la oficina|fuori sede|afwezig";

/// How an automatic answer opens.
const AUTOMATIC_OPENINGS: &str = "this is an automatic reply|this is an automated reply|this is an automatic response|\
    this is an automated response|this is an auto-reply|dies ist eine automatische antwort|ceci est une réponse automatique|\
    i am out of the office|i am currently out of the office|i will be out of the office";

/// How a robot's receipt is titled, and how it opens.
const RECEIPT_SUBJECTS: &str = "received|ticket created|case created|thank you for contacting|thanks for contacting|\
    eingangsbestätigung|accusé de réception|hemos recibido";
const RECEIPTS: &str = "has been received|ve received your|we received your|ticket has been created|\
    case has been created|ist bei uns eingegangen|avons bien reçu|hemos recibido";

/// Header names that a list or a helpdesk adds when it passes on what a person wrote.
const RELAYS: &str = "List-Id|List-Post|Mailing-List|X-Zendesk|X-Freshdesk|X-FD-|X-Intercom|X-HubSpot|X-HelpScout|\
    X-JIRA|X-Atlassian|X-SFDC|X-ServiceNow|X-RT-|X-OTRS";

const HELPDESKS: &str = "zendesk|freshdesk|freshservice|intercom|hubspot|helpscout|jira|service-now|sfdc|zammad";

const REPLY_LABELS: &str = "re|aw|sv|vs|antw|odp|res|r|回复|答复|回覆";
const FORWARD_LABELS: &str = "fw|fwd|wg|tr|rv|enc|i|doorst|vb|vl|pd|ilt|转发|轉寄|転送|전달";

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
}

/// What stands before the first colon of a subject in lower case, after tags such as `[external]`.
fn label(mut subject: &str) -> &str {
    while let Some((tag, rest)) = (subject.strip_prefix('[').and_then(|rest| rest.split_once(']')))
        .or_else(|| subject.split_once(':').filter(|(tag, _)| is_one_of(tag, "ext|extern|external")))
    {
        if is_one_of(tag, AUTOMATIC_LABELS) {
            return tag;
        }
        subject = rest.trim_start_matches([':', ' ']);
    }
    subject.split([':', '：']).next().unwrap_or_default().trim()
}

pub fn is_forward(subject: &str) -> bool {
    is_one_of(label(&subject.to_lowercase()), FORWARD_LABELS)
}

/// Every delivery report is a bounce here, so that the gate records it whatever it says.
pub fn of(root: &Part, subject: &str) -> (MessageKind, Option<Report>) {
    let subject = subject.to_lowercase();
    let mail =
        Evidence { root, headers: &root.headers, leaves: root.leaves(), subject: &subject, label: label(&subject) };
    if mail.is_complaint() {
        (MessageKind::FeedbackReport, None)
    } else if mail.is_delivery_report() {
        (MessageKind::Bounce, Some(report::read(root, &subject)))
    } else if mail.is_automatic() {
        (MessageKind::AutoReply, None)
    } else {
        (MessageKind::Reply, None)
    }
}

struct Evidence<'a> {
    root: &'a Part<'a>,
    headers: &'a Headers<'a>,
    leaves: Vec<&'a Part<'a>>,
    subject: &'a str,
    label: &'a str,
}

impl Evidence<'_> {
    /// RFC 6522.
    fn is_report_of(&self, report_type: &str) -> bool {
        self.root.media_type() == ("multipart", "report") && self.root.content_type.says("report-type", report_type)
    }

    fn has_part(&self, subtype: &str) -> bool {
        self.leaves.iter().any(|part| part.media_type() == ("message", subtype))
    }

    /// Amazon SES reports through SNS, as JSON.
    fn is_notification_of(&self, event: &str) -> bool {
        self.headers.has("X-Amz-Sns-Message-Id")
            && letters(&report::notice(self.root)).contains(&format!("notificationtype{event}"))
    }

    fn is_answer(&self) -> bool {
        is_one_of(self.label, REPLY_LABELS) || is_one_of(self.label, FORWARD_LABELS)
    }

    /// A sign that no person pressed Send, too weak to decide anything by itself. The doors record the null sender
    /// in Return-Path, where some mailboxes write MAILER-DAEMON for it.
    fn is_from_a_program(&self) -> bool {
        self.headers.has("Auto-Submitted") && !self.headers.says("Auto-Submitted", "no")
            || ["bulk", "junk"].iter().any(|value| self.headers.says("Precedence", value))
            || self.headers.says("Return-Path", "<>")
            || letters(&String::from_utf8_lossy(self.headers.get("Return-Path"))).starts_with("mailerdaemon")
    }

    /// RFC 5965, and the forms that Outlook.com, Apple Mail and Amazon send instead. Every Feedback-Type counts,
    /// so that a person sees a report that we do not understand.
    fn is_complaint(&self) -> bool {
        let mut enclosed = self.leaves.iter().flat_map(|part| &part.children);
        self.is_report_of("feedback-report")
            || self.has_part("feedback-report") && !self.is_answer()
            || self.subject.starts_with("complaint")
                && enclosed.any(|mail| mail.headers.has("X-HmXmrOriginalRecipient"))
            || self.headers.has("X-Apple-Unsubscribe")
            || self.is_notification_of("complaint")
    }

    fn is_delivery_report(&self) -> bool {
        let has_status = self.leaves.iter().any(|part| report::is_status(part));
        if self.is_report_of("delivery-status") || self.is_notification_of("bounce") {
            return true;
        }
        let (name, address) = mailbox::as_written(self.headers.get("From"));
        let (name, local) = (letters(&name), letters(address.split('@').next().unwrap_or_default()));
        let is_robot = mentions(&local, ROBOTS) || mentions(&name, ROBOTS);
        let is_daemon = is_one_of(&local, DAEMONS) || local.starts_with("mailerdaemon");
        if !is_daemon && !is_robot && !has_status && address.contains('@') && !self.names_failures() {
            return false;
        }
        if is_one_of(self.label, AUTOMATIC_LABELS) || self.is_report_of("disposition-notification") {
            return false;
        }
        let is_titled = !self.is_answer() && mentions(self.subject, REPORT_SUBJECTS);
        if is_daemon {
            true
        } else if has_status {
            // A person who forwards a bounce may pass on its parts too.
            is_robot
                || is_titled
                || self.is_from_a_program() && !self.is_relayed()
                || self.root.media_type().1 == "report"
        } else if self.names_failures() {
            !self.is_answer()
        } else if !address.contains('@') {
            is_titled || is_one_of(&name, DAEMONS)
        } else if local == "postmaster" || is_one_of(&name, DAEMONS) {
            let is_personal = self.headers.has("User-Agent") || self.is_relayed();
            let notice = report::notice(self.root);
            let only_greets = report::opens_with_greeting(&notice) && !report::tells_of_failure(&notice);
            is_titled && !is_personal && (!only_greets || self.is_from_a_program())
                || self.is_from_a_program() && !self.is_relayed() && report::tells_of_failure(&notice)
                || !is_personal && report::opens_with_failure(&notice)
        } else {
            // A shop's robot also writes "delivery failed", about a parcel.
            is_titled && !self.is_relayed() && report::tells_of_failure(&report::notice(self.root))
        }
    }

    fn names_failures(&self) -> bool {
        self.headers.has("X-Failed-Recipients")
    }

    fn is_relayed(&self) -> bool {
        let names_helpdesk =
            |name| mentions(&String::from_utf8_lossy(self.headers.get(name)).to_lowercase(), HELPDESKS);
        RELAYS.split('|').any(|prefix| self.headers.has_prefix(prefix))
            || self.headers.says("Precedence", "list")
            || ["X-Mailer", "Message-ID", "From"].into_iter().any(names_helpdesk)
    }

    /// RFC 3834 section 5. Helpdesks mark people's comments `auto-generated`, so that value decides nothing.
    fn is_automatic(&self) -> bool {
        let headers = self.headers;
        let is_set = |name| headers.has(name) && !headers.says(name, "no") && !headers.says(name, "false");
        let is_declared = ["auto-replied", "auto-notified"].iter().any(|value| headers.says("Auto-Submitted", value))
            || ["X-Autoreply", "X-Autorespond", "X-Autoresponder", "X-Autoreply-From"].into_iter().any(is_set)
            || headers.says("Precedence", "auto_reply")
            || headers.says("X-Apple-Action", "vacation")
            || headers.says("X-Autogenerated", "reply")
            || self.is_report_of("disposition-notification");
        let is_absence =
            is_one_of(self.label, ABSENCE_LABELS) || mentions(self.label, "out of office re|is out of the office");
        // This marks Exchange's out-of-office in any language, and also what a rule forwards.
        let is_from_exchange = headers.says("X-MS-Exchange-Generated-Message-Source", "Mailbox Rules Agent");
        let is_labelled = is_one_of(self.label, AUTOMATIC_LABELS) && (self.label != "auto" || self.is_from_a_program())
            || is_absence && self.is_from_a_program()
            || is_from_exchange && self.subject.contains(':') && !self.is_answer();
        is_declared
            || !headers.says("Auto-Submitted", "no")
                && (is_labelled && !self.is_relayed() || self.is_from_a_program() && self.opens_as_a_robot())
    }

    /// A helpdesk sends its receipts as it sends people's comments, so there the subject and the text must agree.
    fn opens_as_a_robot(&self) -> bool {
        let (is_titled, is_relayed) =
            (!self.is_answer() && mentions(self.subject, RECEIPT_SUBJECTS), self.is_relayed());
        if is_relayed && !is_titled {
            return false;
        }
        let notice = report::notice(self.root);
        let lines = notice.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("##"));
        lines.take(2).any(|line| {
            is_titled && mentions(line, RECEIPTS)
                || !is_relayed && AUTOMATIC_OPENINGS.split('|').any(|opening| line.starts_with(opening))
        })
    }
}
