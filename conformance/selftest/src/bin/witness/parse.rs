//! A strict JSON parser, and the ways in which others are lenient.

use std::collections::HashSet;

use crate::json::Json;
use crate::switches::{defect, habit};
use crate::{Result, refuse, require};

/// Parses one value that stands `depth` levels inside a document.
pub fn parse(text: &str, depth: usize) -> Result<Json> {
    let mut parser = Parser { rest: text };
    let value = parser.value(depth + 1)?;
    parser.skip_space();
    let unseen = defect("trailing-bracket-ignored") && parser.rest.starts_with([']', '}']);
    require(
        parser.rest.is_empty() || unseen || defect("trailing-text-ignored"),
        "text after the \"value\"",
    )?;
    Ok(value)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let end = self
            .rest
            .bytes()
            .position(|byte| !wanted(byte))
            .unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn skip_space(&mut self) {
        self.take_while(|byte| match byte {
            b' ' | b'\n' | b'\t' => true,
            b'\r' => !defect("cr-is-not-space"),
            0x0b | 0x0c => defect("isspace-between-tokens"),
            _ => false,
        });
        if defect("comments-accepted") && self.eat("//") {
            self.take_while(|byte| byte != b'\n');
            self.skip_space();
        }
    }

    fn value(&mut self, depth: usize) -> Result<Json> {
        self.skip_space();
        let limit = match () {
            () if defect("depth-limit-31") => 31,
            () if defect("shallow-depth-limit") => 48,
            () if defect("one-level-shallower") => 299,
            () if habit("minimum-limits") => 32,
            () => 300,
        };
        if self.rest.starts_with(['[', '{']) && depth > limit {
            if defect("stack-overflows") {
                std::process::abort();
            }
            return refuse("nested too deeply");
        }
        Ok(match () {
            () if self.eat("{") => self.object(depth)?,
            () if self.eat("[") => {
                Json::Array(self.sequence("]", |parser| parser.value(depth + 1))?)
            }
            () if self.eat("\"") => Json::String(self.string()?),
            () if self.eat("null") => Json::Null,
            () if self.eat("true") => Json::Bool(true),
            () if self.eat("false") => Json::Bool(false),
            () if defect("nan-becomes-null") && self.eat("NaN") => Json::Null,
            () if defect("minus-infinity-becomes-null") && self.eat("-Infinity") => Json::Null,
            () => self.number()?,
        })
    }

    fn sequence<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            self.skip_space();
            if (items.is_empty() || defect("trailing-comma-accepted")) && self.eat(end) {
                return Ok(items);
            }
            items.push(item(self)?);
            self.skip_space();
            if self.eat(end) {
                return Ok(items);
            }
            require(self.eat(",") || defect("comma-optional"), "expected \",\"")?;
        }
    }

    fn object(&mut self, depth: usize) -> Result<Json> {
        let mut seen = HashSet::new();
        let mut members = self.sequence("}", |parser| {
            require(parser.eat("\""), "expected a key")?;
            let before = parser.rest;
            let key = parser.string()?;
            let identity = match () {
                () if defect("keys-compared-as-spelled") => {
                    before[..before.len() - parser.rest.len()].to_owned()
                }
                () if defect("keys-compared-case-blind") => key.to_lowercase(),
                () => key.clone(),
            };
            let unchecked =
                defect("last-duplicate-wins") || defect("nested-duplicate-wins") && depth > 1;
            require(
                !(defect("inherited-key-looks-repeated") && key == "constructor"),
                "duplicate key",
            )?;
            require(seen.insert(identity) || unchecked, "duplicate key")?;
            parser.skip_space();
            require(parser.eat(":"), "expected \":\"")?;
            let value = parser.value(depth + 1)?;
            if defect("null-duplicate-unseen") && value.is_null() {
                seen.remove(&key);
            }
            Ok((key, value))
        })?;
        let mut kept = HashSet::new();
        members.reverse();
        members.retain(|(key, _)| {
            kept.insert(key.clone()) && !(key == "__proto__" && defect("proto-key-lost"))
        });
        members.reverse();
        require(
            !(defect("empty-key-refused") && kept.contains("")),
            "empty key",
        )?;
        Ok(Json::Object(members))
    }

    fn string(&mut self) -> Result<String> {
        let mut text = String::new();
        let raw_controls = defect("raw-control-accepted");
        loop {
            text.push_str(self.take_while(|byte| {
                byte != b'"' && byte != b'\\' && (byte >= 0x20 || raw_controls)
            }));
            if self.eat("\"") {
                return Ok(text);
            }
            require(self.eat("\\"), "unterminated string")?;
            let mut characters = self.rest.chars();
            let escape = characters.next();
            self.rest = characters.as_str();
            text.push(match escape {
                Some(same @ ('"' | '\\')) => same,
                Some('/') if !defect("slash-escape-refused") => '/',
                Some('b') => '\u{8}',
                Some('f') => '\u{c}',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('u') => self.unicode_escape()?,
                Some(other) if defect("unknown-escape-accepted") => other,
                _ => return refuse("bad escape"),
            });
        }
    }

    fn code_unit(&mut self) -> Result<u16> {
        let Some((digits, rest)) = self.rest.split_at_checked(4) else {
            return refuse("short escape");
        };
        self.rest = rest;
        require(
            !digits.starts_with('+') || defect("signed-escape-accepted"),
            "bad escape",
        )?;
        require(
            !defect("upper-hex-refused") || digits == digits.to_lowercase(),
            "bad escape",
        )?;
        u16::from_str_radix(digits, 16).or_else(|_| refuse("bad escape"))
    }

    fn unicode_escape(&mut self) -> Result<char> {
        let mut units = vec![self.code_unit()?];
        let high = (0xd800..0xdc00).contains(&units[0]);
        if high && !defect("surrogate-pair-refused") && self.eat("\\u") {
            let low = self.code_unit()?;
            units.push(if defect("low-surrogate-unchecked") {
                0xdc00 | low & 0x3ff
            } else {
                low
            });
        }
        match char::decode_utf16(units).next() {
            Some(Ok(character)) => Ok(character),
            _ if defect("lone-surrogate-replaced")
                || defect("lone-low-surrogate-replaced") && !high =>
            {
                Ok(char::REPLACEMENT_CHARACTER)
            }
            _ => refuse("unpaired surrogate"),
        }
    }

    fn number(&mut self) -> Result<Json> {
        let token = self.take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        let token = if defect("plus-sign-accepted") {
            token.trim_start_matches('+')
        } else {
            token
        };
        let unsigned = token.strip_prefix('-').unwrap_or(token);
        let marks: &[char] = if defect("capital-exponent-refused") {
            &['e']
        } else {
            &['e', 'E']
        };
        let mantissa = unsigned.split(marks).next().unwrap_or_default();
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let digits =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        require(
            digits(whole) || whole.is_empty() && defect("leading-point-accepted"),
            "bad number",
        )?;
        require(
            digits(fraction) || fraction.is_empty() && defect("trailing-point-accepted"),
            "bad number",
        )?;
        require(
            whole == "0" || !whole.starts_with('0') || defect("leading-zero-accepted"),
            "leading zero",
        )?;
        if whole == unsigned {
            integer(token, whole)
        } else {
            float(token, mantissa)
        }
    }
}

fn integer(token: &str, digits: &str) -> Result<Json> {
    let too_long = habit("minimum-limits") && digits.len() > 40
        || defect("sign-counts-as-digit") && token.len() > 40
        || defect("integer-limit-64-bits") && token.parse::<i64>().is_err();
    require(!too_long, "the integer is too long")?;
    let double = || token.parse::<f64>().unwrap_or_default();
    Ok(match digits.trim_start_matches('0') {
        "" if token == "-0" && defect("minus-zero-kept") => Json::Integer(token.to_owned()),
        "" if token == "-0" && defect("minus-zero-is-float") => Json::Float(-0.0),
        "" => 0.into(),
        _ if defect("integer-through-double") => Json::Integer(format!("{:.0}", double())),
        _ if defect("big-integer-becomes-float") && token.parse::<i64>().is_err() => {
            Json::Float(double())
        }
        _ if defect("integer-saturates") => {
            (token.parse().unwrap_or(double() as i64) as i128).into()
        }
        plain => Json::Integer(format!(
            "{}{plain}",
            if token.starts_with('-') { "-" } else { "" }
        )),
    })
}

fn float(token: &str, mantissa: &str) -> Result<Json> {
    let mut value: f64 = token.parse().or_else(|_| refuse("bad number"))?;
    if let Some((base, power)) = token
        .split_once(['e', 'E'])
        .filter(|_| value.is_normal() && defect("float-scaled-by-power"))
    {
        value =
            base.parse::<f64>().unwrap_or_default() * 10f64.powf(power.parse().unwrap_or_default());
    }
    if defect("float-digits-cut") && !token.contains(['e', 'E']) {
        value = token
            .get(..24)
            .and_then(|cut| cut.parse().ok())
            .filter(|_| value < 1e20)
            .unwrap_or(value);
    }
    let underflows = value == 0.0 && mantissa.contains(|digit| ('1'..='9').contains(&digit));
    require(!(underflows && defect("underflow-refused")), "out of range")?;
    require(
        !(value.is_subnormal() && defect("subnormal-refused")),
        "out of range",
    )?;
    Ok(match value {
        _ if value.is_infinite() && defect("overflow-becomes-null") => Json::Null,
        f64::NEG_INFINITY if defect("negative-overflow-clamped") => Json::Float(f64::MIN),
        _ if value.is_infinite() => return refuse("out of range"),
        _ if defect("whole-float-becomes-integer")
            && value.fract() == 0.0
            && value.abs() < 1e15 =>
        {
            (value as i128).into()
        }
        _ if defect("bare-exponent-is-integer")
            && !token.contains('.')
            && (1.0..1e15).contains(&value) =>
        {
            (value as i128).into()
        }
        _ => Json::Float(value),
    })
}
