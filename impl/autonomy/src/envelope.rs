//! JSON-RPC 2.0, one message a line.

use serde_json::{Map, Value, json};

use crate::{Code, Refusal, Request, Role, strict_json};

/// The longest request line, without its line feed.
pub const MAX_REQUEST_BYTES: usize = 1 << 20;

/// One line from a client.
#[derive(Debug)]
#[non_exhaustive]
pub struct Envelope {
    /// The id to answer with. A notification has none and gets no answer.
    pub id: Option<Value>,
    pub request: Result<Request, Refusal>,
}

impl Envelope {
    /// Reads a line that came in with the authority of `role`.
    pub fn parse(role: Role, line: &[u8]) -> Self {
        let mut message = match object(line) {
            Ok(message) => message,
            Err(refusal) => {
                return Self {
                    id: Some(Value::Null),
                    request: Err(refusal),
                };
            }
        };
        let invalid = |id: Option<Value>, why: &str| Self {
            id: Some(id.unwrap_or_default()),
            request: Err(Code::InvalidRequest.because(why)),
        };
        let id = message.remove("id");
        if matches!(
            id,
            Some(Value::Bool(_) | Value::Array(_) | Value::Object(_))
        ) {
            return invalid(None, "id must be a string, a number or null");
        }
        if message.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
            return invalid(id, "jsonrpc must be \"2.0\"");
        }
        let Some(Value::String(method)) = message.remove("method") else {
            return invalid(id, "method must be a string");
        };
        let params = message.remove("params").unwrap_or_else(|| json!({}));
        Self {
            id,
            request: Request::new(role, &method, params),
        }
    }
}

fn object(line: &[u8]) -> Result<Map<String, Value>, Refusal> {
    if line.len() > MAX_REQUEST_BYTES {
        return Err(Code::RequestTooLarge.because(format!(
            "a request may have at most {MAX_REQUEST_BYTES} bytes"
        )));
    }
    match strict_json::parse(line) {
        Ok(Value::Object(message)) => Ok(message),
        Ok(_) => Err(Code::InvalidRequest.because("a request must be one JSON object")),
        Err(error) if error.is_data() => Err(Code::InvalidRequest.because(error.to_string())),
        Err(error) => Err(Code::ParseError.because(format!("not JSON: {error}"))),
    }
}

/// The line that answers the request `id`, with its line feed.
pub fn reply_line(id: &Value, answer: &Result<Value, Refusal>) -> String {
    match answer {
        Ok(result) => format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n"),
        Err(Refusal { code, message }) => {
            let error = json!({"code": code.number(), "message": message, "data": {"code": code}});
            format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n")
        }
    }
}
