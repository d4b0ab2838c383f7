//! A record file: frontmatter, an empty line, and a body that must agree with it.

use crate::error::{Expected, Flaw, Problem};
use crate::json::{self, Encode, Field, Fields, Members, Node};

pub(crate) trait Record: Sized {
    const KIND: &str;

    fn from_frontmatter(frontmatter: &mut Frontmatter) -> Result<Self, Flaw>;

    /// Writes every member after `schema_version` and `kind`.
    fn members(&self, members: &mut Members);

    fn body(&self, out: &mut String);
}

fn all_members<R: Record>(record: &R, members: &mut Members) {
    members.put("schema_version", &1);
    members.put("kind", R::KIND);
    record.members(members);
}

/// Writes a record as one JSON object.
macro_rules! as_json {
    ($($record:ty),+) => {$(
        impl Encode for $record {
            fn encode(&self, out: &mut String) {
                Members::object(out, |members| all_members(self, members));
            }
        }
    )+};
}

as_json!(super::Goal, super::Archive, super::Memory);

pub(crate) fn encode(record: &impl Record) -> String {
    let mut out = String::new();
    Members::frontmatter(&mut out, |members| all_members(record, members));
    out.push('\n');
    record.body(&mut out);
    out
}

pub(crate) fn decode<R: Record>(bytes: &[u8], workspace: &str) -> Result<R, Flaw> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Flaw::from(Problem::NotUtf8).after(&bytes[..error.valid_up_to()]))?;
    let rest = text
        .strip_prefix("---\n")
        .ok_or_else(|| Problem::NoFrontmatter(text.into()))?;
    let mut frontmatter = Frontmatter {
        text,
        rest,
        workspace,
    };
    let record = R::from_frontmatter(&mut frontmatter)?;

    let mut body = String::with_capacity(frontmatter.rest.len());
    body.push('\n');
    record.body(&mut body);
    if body != frontmatter.rest {
        return Err(Flaw::body_differs(text, frontmatter.rest, &body));
    }
    Ok(record)
}

/// The lines of a file, from just after its opening `---`.
pub(crate) struct Frontmatter<'a> {
    text: &'a str,
    rest: &'a str,
    workspace: &'a str,
}

impl<'a> Frontmatter<'a> {
    /// Reads up to the closing `---`. The keys must be exactly `keys`; the version, kind and workspace are checked.
    pub(super) fn fields<const N: usize>(
        &mut self,
        kind: &'static str,
        keys: &'static [&str; N],
    ) -> Result<[Field<'a>; N], Flaw> {
        let mut fields = Fields::new(keys);
        let mut scratch = String::new();
        loop {
            let (line, rest) = self
                .rest
                .split_once('\n')
                .ok_or(Problem::UnclosedFrontmatter)?;
            if line == "---" {
                self.rest = rest;
                break;
            }
            let located = |flaw: Flaw| flaw.before(self.rest, self.text);
            let (key, value) = split_member(line)
                .ok_or_else(|| located(Problem::NotAMember(line.into()).into()))?;
            let value = json::parse_stored(value, &mut scratch)
                .map_err(Flaw::from)
                .and_then(|value| self.check_identity(key, value, kind).map(|()| value))
                .map_err(|flaw| located(flaw.under(key)))?;
            fields
                .set(key, value)
                .map_err(|problem| located(problem.into()))?;
            self.rest = rest;
        }
        let fields = fields.finish();
        fields.iter().try_for_each(|field| field.node().map(drop))?;
        Ok(fields)
    }

    /// Checked as the lines come, so that a file of another version or kind is not blamed for its keys.
    fn check_identity(&self, key: &str, value: Node, kind: &'static str) -> Result<(), Flaw> {
        match key {
            "schema_version" if value.spelled() != "1" => Err(value.is_not(Expected::Version)),
            "kind" => value.string(Expected::Kind(kind), |found| (found == kind).then_some(())),
            "workspace" => match value.string(Expected::Path, |found| Some(found.to_owned()))? {
                found if found == self.workspace => Ok(()),
                found => Err(Problem::OtherWorkspace {
                    found,
                    in_use: self.workspace.to_owned(),
                }
                .into()),
            },
            _ => Ok(()),
        }
    }

    pub(super) fn workspace(&self) -> &str {
        self.workspace
    }
}

fn split_member(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    Some((key, value.strip_prefix(' ')?))
}
