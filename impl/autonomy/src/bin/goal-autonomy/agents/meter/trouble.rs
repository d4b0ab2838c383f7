//! What a provider's answer says went wrong.

use hyper::StatusCode;

use super::reader::Reader;

/// What went wrong with a call, in words for the owner.
#[derive(Clone)]
pub enum Trouble {
    Outage(String),
    SignIn(String),
    /// No model is at that address, whatever the message.
    Misdirected(String),
    Rejected(String),
}

impl Trouble {
    /// The trouble in an answer, as far as it has been read.
    pub(super) fn in_answer(status: StatusCode, reader: &Reader) -> Option<Self> {
        // Some gateways answer 200, and give the provider's status as the code of an error.
        let code = reader.error.as_ref().and_then(|code| code.parse().ok());
        let status = match (status, code) {
            (StatusCode::OK, Some(code @ 400..600)) => StatusCode::from_u16(code).ok()?,
            _ => status,
        };
        let answered = format!("the provider answered {status}");
        let no_credit = || Self::Outage(format!("{answered}: the account is out of credit"));
        Some(match (status.as_u16(), &reader.error) {
            (400, _) if reader.lacks_credit => no_credit(),
            (402, _) => no_credit(),
            (401 | 403, _) => Self::SignIn(answered),
            (407..=409 | 425 | 429 | 500.., _) => Self::Outage(answered),
            (300..400 | 404 | 405, _) => Self::Misdirected(format!(
                "{answered}: check the model's name, and the API's address or --upstream"
            )),
            (400.., _) => Self::Rejected(answered),
            (_, Some(name)) => Self::named(name),
            _ if reader.broke_off() => Self::Outage("the provider's answer broke off".into()),
            _ => return None,
        })
    }

    fn named(name: &str) -> Self {
        let reported = format!("the provider reported {name}");
        if name.contains("authentication") || name.contains("api_key") {
            Self::SignIn(reported)
        } else if name.contains("invalid") || name.contains("context_length") {
            Self::Rejected(reported)
        } else {
            Self::Outage(reported)
        }
    }
}
