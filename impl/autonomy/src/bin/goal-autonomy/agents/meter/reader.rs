//! Reads the usage out of a model's answer as it passes: Anthropic Messages, OpenAI Responses or chat completions.

use std::io::Write;

use flate2::write::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::usage::Usage;

/// An event or a document that is longer than this is not read.
const MAX_HELD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Reader {
    gzip: Option<MultiGzDecoder<Vec<u8>>>,
    bytes: u64,
    /// The bytes of text in the stream's deltas.
    streamed: u64,
    /// Whether the answer is a stream of events. Its first byte tells, since some servers name no type.
    is_stream: Option<bool>,
    /// The line, or the document, so far.
    held: Vec<u8>,
    after_return: bool,
    /// The data of the event so far.
    data: Vec<u8>,
    usage: Usage,
    /// The stream is of a kind that ends with an event of its own.
    promises_end: bool,
    /// A chat completion has said why it finished. Some servers send no last event after that.
    has_finished: bool,
    pub has_ended: bool,
    /// The name or number of an error that the answer reports.
    pub error: Option<String>,
    /// Anthropic says this only in words, under the name of any invalid request.
    pub lacks_credit: bool,
}

/// An event or a whole answer, in any of the three formats.
#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<&'a RawValue>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    code: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    choices: Option<&'a RawValue>,
}

/// A part of a streamed chat completion.
#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    finish_reason: Option<&'a RawValue>,
}

fn parse<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(members) => members.values().map(text_bytes).sum(),
        _ => 0,
    }
}

impl Reader {
    /// For an answer in gzip, which some gateways send unasked.
    pub fn gzipped() -> Self {
        Self {
            gzip: Some(MultiGzDecoder::new(Vec::new())),
            ..Self::default()
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        let Some(gzip) = &mut self.gzip else {
            return self.read_plain(bytes);
        };
        // An answer that cannot be unpacked has no usage, and is charged as such.
        let _ = gzip.write_all(bytes).and_then(|()| gzip.flush());
        let plain = std::mem::take(gzip.get_mut());
        self.read_plain(&plain);
    }

    fn read_plain(&mut self, mut bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        if self.is_stream.is_none() {
            bytes = bytes.trim_ascii_start();
            self.is_stream = bytes.first().map(|first| *first != b'{');
        }
        while self.is_stream == Some(true)
            && let Some(end) = memchr::memchr2(b'\n', b'\r', bytes)
        {
            let (line, rest) = bytes.split_at(end + 1);
            // The line feed of a CRLF ends no second line.
            if !(self.after_return && line == b"\n" && self.held.is_empty()) {
                self.hold(line);
                self.end_line();
            }
            self.after_return = line.ends_with(b"\r");
            bytes = rest;
        }
        self.hold(bytes);
    }

    /// Reads what is left once the answer is whole.
    pub fn finish(&mut self) {
        if self.is_stream == Some(true) {
            self.end_line();
        } else {
            self.data = std::mem::take(&mut self.held);
        }
        self.end_event();
    }

    pub fn tokens(&self) -> u64 {
        self.usage.tokens().ceil() as u64
    }

    pub fn has_begun(&self) -> bool {
        self.bytes > 0
    }

    pub fn has_output(&self) -> bool {
        self.streamed > 0
    }

    /// The size of what the model wrote. A stream wraps each word in many times its size, which is left out.
    pub fn output_bytes(&self) -> u64 {
        if self.promises_end {
            self.streamed
        } else {
            self.bytes
        }
    }

    /// Whether a stream stopped short of its last event.
    pub fn broke_off(&self) -> bool {
        self.promises_end && !self.has_ended && !self.has_finished
    }

    fn hold(&mut self, bytes: &[u8]) {
        if self.held.len() + self.data.len() < MAX_HELD_BYTES {
            self.held.extend_from_slice(bytes);
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.held);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
        } else if line.trim_ascii().is_empty() {
            self.end_event();
        }
    }

    fn end_event(&mut self) {
        let data = std::mem::take(&mut self.data);
        let text = String::from_utf8_lossy(&data);
        self.has_ended |= text.trim() == "[DONE]";
        let Ok(item) = serde_json::from_str::<Item<'_>>(&text) else {
            return;
        };
        if self.is_stream == Some(true) {
            self.read_deltas(&item);
        }
        let inner: Option<Item<'_>> = parse(item.message).or(parse(item.response));
        for item in inner.iter().chain([&item]) {
            self.usage.update(parse(item.usage).unwrap_or_default());
            // Some gateways put an empty error in every answer.
            if item
                .error
                .is_some_and(|error| !["{}", "\"\"", "false"].contains(&error.get()))
            {
                self.note_error(parse(item.error).as_ref());
            }
        }
        match parse::<String>(item.kind).unwrap_or_default().as_str() {
            "message_start" | "response.created" => self.promises_end = true,
            "message_stop" | "response.completed" | "response.incomplete" => self.has_ended = true,
            "error" | "response.failed" => self.note_error(Some(&item)),
            _ => {}
        }
    }

    fn read_deltas(&mut self, item: &Item<'_>) {
        let mut deltas = vec![item.delta];
        for choice in parse::<Vec<Choice<'_>>>(item.choices).unwrap_or_default() {
            self.promises_end = true;
            self.has_finished |= choice.finish_reason.is_some();
            deltas.extend([choice.delta, choice.text]);
        }
        let values = deltas.into_iter().filter_map(parse::<Value>);
        self.streamed += values.map(|delta| text_bytes(&delta)).sum::<u64>();
    }

    /// Keeps the error's name alone, since its message may quote a key or a prompt.
    fn note_error(&mut self, error: Option<&Item<'_>>) {
        let is_name = |name: &String| {
            name.len() <= 40
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        let words = error.and_then(|error| parse::<String>(error.message));
        self.lacks_credit |= words.is_some_and(|words| words.contains("credit balance"));
        let name = error.and_then(|error| parse(error.code).or_else(|| parse(error.kind)));
        let number = error.and_then(|error| parse::<u16>(error.code));
        let name = number
            .map(|number| number.to_string())
            .or(name.filter(is_name));
        self.error
            .get_or_insert(name.unwrap_or_else(|| "error".into()));
        self.has_ended |= self.is_stream == Some(true);
    }
}

#[cfg(test)]
mod tests {
    use super::Reader;

    const START: &str = r#"{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":1}}}"#;

    /// The tokens, the error and whether it broke off. They must not depend on how the bytes are split.
    fn read(answer: &str) -> (u64, Option<String>, bool) {
        let mut results = [1, 2, 7, answer.len()].map(|size| {
            let mut reader = Reader::default();
            answer
                .as_bytes()
                .chunks(size)
                .for_each(|chunk| reader.read(chunk));
            reader.finish();
            (reader.tokens(), reader.error.clone(), reader.broke_off())
        });
        assert!(
            results.iter().all(|result| *result == results[0]),
            "{results:?}"
        );
        std::mem::take(&mut results[0])
    }

    fn stream(events: &[&str]) -> (u64, Option<String>, bool) {
        let text: String = events
            .iter()
            .map(|data| format!("event: x\ndata: {data}\n\n"))
            .collect();
        let result = read(&text);
        assert_eq!(read(&text.replace('\n', "\r\n")), result);
        assert_eq!(read(&text.replace('\n', "\r")), result);
        assert_eq!(read(&text.replace(",\"", ",\r\ndata:\"")), result);
        result
    }

    #[test]
    fn streams_of_each_api_are_counted_once() {
        let delta =
            r#"{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":4000}}"#;
        let text = r#"{"type":"content_block_delta","delta":{"text":"\ud83d \"usage\":{\"input_tokens\":9999}"}}"#;
        assert_eq!(
            stream(&[START, text, delta, delta, r#"{"type":"message_stop"}"#]),
            (4330, None, false)
        );
        let created = r#"{"type":"response.created","response":{"usage":null,"error":null}}"#;
        let done = r#"{"type":"response.incomplete","response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":90},"output_tokens":5,"total_tokens":105}}}"#;
        assert_eq!(stream(&[created, done]), (105, None, false));
        let last = r#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}"#;
        assert_eq!(
            stream(&[r#"{"usage":null}"#, last, "[DONE]"]),
            (9, None, false)
        );
    }

    #[test]
    fn whole_answers_are_counted() {
        let compacted = r#"{"usage":{"input_tokens":5,"iterations":[{"input_tokens":900},{"input_tokens":5}]}}"#;
        for (answer, tokens) in [
            (
                "\n{\n\"type\": \"message\",\n\n\"usage\": {\"input_tokens\": 1, \"cache_read_input_tokens\": 20, \"output_tokens\": 300}}",
                321,
            ),
            (
                r#"{"error":null,"usage":{"input_tokens":1,"output_tokens":2,"total_tokens":3}}"#,
                3,
            ),
            (
                r#"{"usage":{"prompt_tokens":1,"completion_tokens":2,"total_tokens":50}}"#,
                50,
            ),
            (r#"{"error":"","usage":{"prompt_tokens":-5}}"#, 0),
            (compacted, 905),
        ] {
            assert_eq!(read(answer), (tokens, None, false), "{answer}");
        }
    }

    #[test]
    fn a_stream_that_fails_keeps_what_is_known_and_only_the_errors_name() {
        assert_eq!(stream(&[START]), (331, None, true));
        for (event, name) in [
            (
                r#"{"type":"error","error":{"type":"overloaded_error","message":"sk-1"}}"#,
                "overloaded_error",
            ),
            (
                r#"{"type":"error","code":"server_error","message":"sk-1"}"#,
                "server_error",
            ),
            (
                r#"{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}"#,
                "rate_limit_exceeded",
            ),
            (r#"{"error":{"code":"bad key sk-1"}}"#, "error"),
            (r#"{"error":{"code":402}}"#, "402"),
        ] {
            assert_eq!(stream(&[START, event]), (331, Some(name.into()), false));
        }
    }

    #[test]
    fn a_chat_completion_that_never_finishes_broke_off() {
        let word = r#"{"choices":[{"delta":{"content":"word"},"finish_reason":null}]}"#;
        let finish = r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#;
        assert_eq!(stream(&[word]), (0, None, true));
        assert_eq!(stream(&[word, finish, word]), (0, None, false));
        assert_eq!(stream(&[word, "[DONE]"]), (0, None, false));
    }
}
