//! Reads the usage out of a model's answer as it passes: Anthropic Messages, OpenAI Responses or chat completions.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// An event or a document that is longer than this is not read.
const MAX_HELD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Reader {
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
    pub has_ended: bool,
    /// The name of an error that the answer reports.
    pub error: Option<String>,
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
}

/// Anthropic counts cached input beside `input_tokens`. OpenAI counts it within, under other names.
#[derive(Default, Deserialize)]
struct Usage {
    input_tokens: Option<f64>,
    cache_creation_input_tokens: Option<f64>,
    cache_read_input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    total_tokens: Option<f64>,
    /// Anthropic lists work here that the other counts leave out, such as a compaction.
    iterations: Option<Vec<Usage>>,
}

impl Usage {
    /// The counts of a stream are running totals, and an event may leave some out.
    fn update(&mut self, later: Self) {
        for (count, later) in [
            (&mut self.input_tokens, later.input_tokens),
            (
                &mut self.cache_creation_input_tokens,
                later.cache_creation_input_tokens,
            ),
            (
                &mut self.cache_read_input_tokens,
                later.cache_read_input_tokens,
            ),
            (&mut self.output_tokens, later.output_tokens),
            (&mut self.prompt_tokens, later.prompt_tokens),
            (&mut self.completion_tokens, later.completion_tokens),
            (&mut self.total_tokens, later.total_tokens),
        ] {
            if later > *count {
                *count = later;
            }
        }
        self.iterations = later.iterations.or(self.iterations.take());
    }

    fn tokens(&self) -> f64 {
        let sum = |counts: &[Option<f64>]| counts.iter().flatten().sum::<f64>();
        let ways = [
            sum(&[
                self.input_tokens,
                self.cache_creation_input_tokens,
                self.cache_read_input_tokens,
                self.output_tokens,
            ]),
            sum(&[self.prompt_tokens, self.completion_tokens]),
            sum(&[self.total_tokens]),
            self.iterations.iter().flatten().map(Self::tokens).sum(),
        ];
        ways.into_iter().fold(0.0, f64::max)
    }
}

fn parse<T: DeserializeOwned>(raw: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

fn within(raw: Option<&RawValue>) -> Option<Item<'_>> {
    serde_json::from_str(raw?.get()).ok()
}

impl Reader {
    pub fn read(&mut self, mut bytes: &[u8]) {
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

    /// Whether a stream stopped short of its last event.
    pub fn broke_off(&self) -> bool {
        self.promises_end && !self.has_ended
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
        let inner = within(item.message).or(within(item.response));
        for item in inner.iter().chain([&item]) {
            self.usage.update(parse(item.usage).unwrap_or_default());
            // Some gateways put an empty error in every answer.
            if item
                .error
                .is_some_and(|error| !["{}", "\"\"", "false"].contains(&error.get()))
            {
                self.note_error(within(item.error).as_ref());
            }
        }
        match parse::<String>(item.kind).unwrap_or_default().as_str() {
            "message_start" | "response.created" => self.promises_end = true,
            "message_stop" | "response.completed" | "response.incomplete" => self.has_ended = true,
            "error" | "response.failed" => self.note_error(Some(&item)),
            _ => {}
        }
    }

    /// Keeps the error's name alone, since its message may quote a key or a prompt.
    fn note_error(&mut self, error: Option<&Item<'_>>) {
        let is_name = |name: &String| {
            name.len() <= 40
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        let name = error.and_then(|error| parse(error.code).or_else(|| parse(error.kind)));
        self.error
            .get_or_insert(name.filter(is_name).unwrap_or_else(|| "error".into()));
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
        ] {
            assert_eq!(stream(&[START, event]), (331, Some(name.into()), false));
        }
    }
}
