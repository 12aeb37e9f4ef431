//! A message in the body that one chat service takes. Pure.

use serde_json::{Value, json};

use super::message::{Message, Span};

const TARGETS_NAMED: usize = 5;
const RECORDS_IN_JSON: usize = 100;
/// Discord's flag that keeps it from fetching links.
const SUPPRESS_EMBEDS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Slack,
    Teams,
    GoogleChat,
    Discord,
}

impl Format {
    pub fn body(self, message: &Message) -> Value {
        match self {
            Self::Slack => {
                let records = Vec::from_iter(message.notices.iter().take(RECORDS_IN_JSON));
                json!({"text": self.text(message, "*unsnag*: ", 4000), "event": message.event, "records": records})
            }
            // It refuses any other field.
            Self::GoogleChat => json!({"text": self.text(message, "*unsnag*: ", 4000)}),
            Self::Discord => {
                json!({"content": self.text(message, "**unsnag**: ", 2000), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
            }
            Self::Teams => adaptive_card(message),
        }
    }

    /// It names as many targets as fit.
    fn text(self, message: &Message, opening: &str, most_characters: usize) -> String {
        let naming = |targets| {
            let line = |spans: &Vec<Span>| spans.iter().map(|span| self.markup(span)).collect::<String>();
            format!("{opening}{}", message.lines(targets).iter().map(line).collect::<Vec<_>>().join("\n"))
        };
        let mut texts = (1..=TARGETS_NAMED).rev().map(naming);
        texts.find(|text| text.encode_utf16().count() <= most_characters).unwrap_or_else(|| naming(0))
    }

    /// None of them can escape a backtick. Slack and Google Chat read `<!channel>` or `<users/all>` even within two.
    fn markup(self, span: &Span) -> String {
        let code = match span {
            Span::Words(words) => return words.clone(),
            Span::Code(code) => code.replace('`', "'"),
        };
        match self {
            Self::Slack => format!("`{}`", code.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
            Self::GoogleChat => format!("`{}`", code.replace('<', "‹").replace('>', "›")),
            Self::Discord | Self::Teams => format!("`{code}`"),
        }
    }
}

/// A TextRun has no markup. Each part of a message is clipped, so the card stays well under the 28 KB that Teams takes.
fn adaptive_card(message: &Message) -> Value {
    let run = |span: &Span| match span {
        Span::Words(text) => json!({"type": "TextRun", "text": text}),
        Span::Code(text) => json!({"type": "TextRun", "text": text, "fontType": "Monospace"}),
    };
    let block =
        |spans: Vec<Span>| json!({"type": "RichTextBlock", "inlines": spans.iter().map(run).collect::<Value>()});
    let title = json!({"type": "TextBlock", "text": "unsnag", "weight": "Bolder", "wrap": true});
    let body: Value = [title].into_iter().chain(message.lines(TARGETS_NAMED).into_iter().map(block)).collect();
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": body});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        operator::{
            notify::message::{Notice, messages},
            records::RecordEntry,
        },
        runbooks::Registry,
        testing::record,
    };

    fn notice(phase: &str, name: &str, cause: &str, message: &str) -> Notice {
        let record =
            record(name, &format!("phase: {phase}, message: {message:?}, causes: [{{reason: {cause}, message: m}}]"));
        let mut entry = RecordEntry::of(&record, "unsnag", &Registry::built_in()).unwrap();
        entry.key.name = name.to_owned();
        Notice::new(entry.news[0].clone(), name, &entry)
    }

    #[test]
    fn records_with_one_cause_share_a_message_and_a_failure_comes_first() {
        let mut notices =
            vec![notice("Succeeded", "healthy", "OnDelete", ""), notice("Failed", "other", "Evicted", "")];
        notices.extend((0..200).map(|number| notice("Failed", &format!("r{number}"), "CrashLoop", "it exits")));
        let bodies: Vec<_> = messages(notices).iter().map(|it| Format::Slack.body(it)).collect();
        let shown =
            |it: &Value| format!("{} {}", it["event"].as_str().unwrap(), it["records"].as_array().unwrap().len());
        assert_eq!(bodies.iter().map(shown).collect::<Vec<_>>(), ["Failed 100", "Failed 1", "Succeeded 1"]);
        let text = bodies[0]["text"].as_str().unwrap();
        assert!(
            text.contains("200 repairs failed") && text.ends_with("Next: `unsnag explain r0`") && text.len() < 600,
            "{text}"
        );
    }

    #[test]
    fn hostile_text_stays_text() {
        let message = &messages(vec![notice("Failed", "r", "CrashLoop", "` <users/all> *hi* @everyone &\n`")])[0];
        let line = |format: Format, field: &str| {
            format.body(message)[field].as_str().unwrap().lines().nth(2).unwrap().to_owned()
        };
        assert_eq!(line(Format::Slack, "text"), "`' &lt;users/all&gt; *hi* @everyone &amp; '`");
        assert_eq!(line(Format::GoogleChat, "text"), "`' ‹users/all› *hi* @everyone & '`");
        assert_eq!(Format::GoogleChat.body(message).as_object().unwrap().len(), 1);
        assert_eq!(line(Format::Discord, "content"), "`' <users/all> *hi* @everyone & '`");
        assert_eq!(Format::Discord.body(message)["allowed_mentions"], json!({"parse": []}));
        let run = &Format::Teams.body(message)["attachments"][0]["content"]["body"][3]["inlines"][0];
        assert_eq!([&run["type"], &run["text"]], ["TextRun", "` <users/all> *hi* @everyone & `"]);
    }

    #[test]
    fn the_longest_message_fits_each_receiver_and_keeps_its_command() {
        let long = |number: usize| notice("Failed", &format!("{number:0>250}"), &"C".repeat(2000), &"\"&".repeat(2000));
        let message = &messages((0..300).map(long).collect())[0];
        for (format, field, most) in
            [(Format::Slack, "text", 4000), (Format::GoogleChat, "text", 4000), (Format::Discord, "content", 2000)]
        {
            let text = format.body(message)[field].as_str().unwrap().to_owned();
            assert!(
                text.chars().count() <= most && text.ends_with(&format!("explain {:0>250}`", 0)),
                "{format:?}: {text}"
            );
        }
        assert!(Format::Teams.body(message).to_string().len() < 28_000);
    }
}
