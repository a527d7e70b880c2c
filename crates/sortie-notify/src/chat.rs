//! The request bodies for chat services. Each shows the text literally, with no markup and no mentions.

use serde_json::{Value as Json, json};
use sortie_plan::ChatFormat;

/// Discord's limit, in UTF-16 units. It is the lowest: Slack accepts 40,000 characters, and Teams a body of 28 KB.
const MAX_UNITS: usize = 2000;
/// Discord's flag for a message whose links get no preview.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub(crate) fn body(format: ChatFormat, text: &str) -> Json {
    match format {
        ChatFormat::Slack => {
            let text = fitted(text, |character| match character {
                '&' => "&amp;".into(),
                '<' => "&lt;".into(),
                '>' => "&gt;".into(),
                other => other.into(),
            });
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        }
        ChatFormat::Discord => {
            let text = fitted(text, |character| match character {
                '\\' | '*' | '_' | '~' | '`' | '|' | '[' | '<' => format!("\\{character}"),
                other => other.into(),
            });
            json!({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
        }
        ChatFormat::Teams => {
            // Unlike a TextBlock, a TextRun is not read as Markdown.
            let run = json!({"type": "TextRun", "text": fitted(text, String::from)});
            let card = json!({
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": [{"type": "RichTextBlock", "inlines": [run]}],
            });
            let kind = "application/vnd.microsoft.card.adaptive";
            json!({"type": "message", "attachments": [{"contentType": kind, "content": card}]})
        }
    }
}

/// Escapes each character, and truncates the text to the limit without splitting an escape.
fn fitted(text: &str, escape: fn(char) -> String) -> String {
    let (mut fitted, mut units) = (String::new(), 0);
    for piece in text.chars().map(escape) {
        units += piece.encode_utf16().count();
        if units >= MAX_UNITS {
            return fitted + "…";
        }
        fitted += &piece;
    }
    fitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_between_escapes() {
        let body = body(ChatFormat::Discord, &"_𝔸".repeat(1000));
        let content = body["content"].as_str().unwrap();
        assert_eq!(content, r"\_𝔸".repeat(499) + r"\_…");
        assert!(content.encode_utf16().count() <= MAX_UNITS);
    }

    #[test]
    fn slack_gets_no_mention() {
        assert_eq!(body(ChatFormat::Slack, "<!here> & co")["text"], "&lt;!here&gt; &amp; co");
    }
}
