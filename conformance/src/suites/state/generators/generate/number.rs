//! Numbers, as JSON tokens: floats of every decade and at the edges, and integers of any size.

use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub(super) type Tokens = BoxedStrategy<String>;

/// The decades in and around the two changes between positional and scientific spelling, in any language.
const EVERYDAY: RangeInclusive<i32> = -10..=23;

#[rustfmt::skip]
const EDGES: &[&str] = &[
    "0.0", "-0.0", "0e0", "-0E+0", "0.0e-999", "0e999", "1e-400", "-1e-400", "5e-324", "2.4703282292062327e-324",
    "2.4703282292062328e-324", "2.2250738585072011e-308", "2.2250738585072014e-308", "1.7976931348623157e308",
    "1.7976931348623158e308", "9007199254740993.0", "9999999999999999.0", "0.00009999999999999999999", "1e23", "8.41e21",
    "0.1", "0.30000000000000004", "100e-2", "0.001e3",
];

fn digits(count: RangeInclusive<usize>) -> Tokens {
    vec(proptest::char::range('0', '9'), count)
        .prop_map(String::from_iter)
        .boxed()
}

fn signed(tokens: impl Strategy<Value = String> + 'static) -> Tokens {
    (select(&["", "", "-"][..]), tokens)
        .prop_map(|(sign, token)| format!("{sign}{token}"))
        .boxed()
}

fn in_decade(decades: impl Strategy<Value = i32>) -> impl Strategy<Value = f64> {
    let fraction = prop_oneof![digits(0..=2), digits(0..=17)];
    (1..=9, fraction, decades).prop_map(|(first, rest, decade)| {
        format!("{first}.{rest}0e{decade}")
            .parse()
            .unwrap_or_default()
    })
}

fn beside(floats: impl Strategy<Value = f64>) -> impl Strategy<Value = f64> {
    (floats, -1..=1_i64)
        .prop_map(|(float, units)| f64::from_bits(float.to_bits().saturating_add_signed(units)))
}

fn spelled(floats: impl Strategy<Value = f64> + 'static) -> Tokens {
    signed((floats, 0..8).prop_map(|(float, way)| match way {
        _ if !float.is_finite() => format!("{:e}", f64::MAX),
        0 => format!("{float:E}"),
        1 => format!("{float:.24e}"),
        2 if float >= 1.0 => format!("{float:e}").replace('e', "e+0"),
        3 | 4 if (1e-20..1e25).contains(&float) => {
            format!("{float}{}", if float.fract() == 0.0 { ".0" } else { "00" })
        }
        _ => format!("{float:e}"),
    }))
}

pub(super) fn float() -> Tokens {
    let power_of_ten = |decade: i32| format!("1e{decade}").parse().unwrap_or_default();
    let power_of_two = |exponent: u64| f64::from_bits(exponent << 52);
    // With few binary digits, the two closest of the shortest spellings can be equally close.
    let few_bits = (1..64_u32, 963..1023_u64)
        .prop_map(move |(odd, exponent)| f64::from(odd) * power_of_two(exponent));
    let quarters = (1_u64 << 49..1 << 53).prop_map(|count| count as f64 / 4.0);
    // Exactly between two doubles, or a hair above that.
    let halfway = (
        1_u128 << 52..1 << 53,
        0..20,
        select(&[".0", ".00000000000000000001"][..]),
    )
        .prop_map(|(mantissa, shift, fraction)| {
            format!("{}{fraction}", (2 * mantissa + 1) << shift)
        });
    prop_oneof![
        4 => spelled(in_decade(-324..=308)),
        2 => spelled((0..f64::INFINITY.to_bits()).prop_map(f64::from_bits)),
        2 => spelled(beside(EVERYDAY.prop_map(power_of_ten))),
        1 => spelled(beside((-323..=308).prop_map(power_of_ten))),
        1 => spelled(beside((1..2047_u64).prop_map(power_of_two))),
        1 => spelled(few_bits),
        1 => spelled(quarters),
        1 => signed(halfway),
        2 => select(EDGES).prop_map(str::to_owned),
    ]
    .boxed()
}

/// One in each everyday decade, and a hundred from anywhere.
pub(super) fn floats() -> BoxedStrategy<Vec<String>> {
    let everyday: Vec<_> = EVERYDAY
        .map(|decade| spelled(in_decade(Just(decade))))
        .collect();
    (everyday, vec(float(), 100))
        .prop_map(|(everyday, others)| [everyday, others].concat())
        .boxed()
}

pub(super) fn positive() -> Tokens {
    let beside = |limit: u128, by: i128| limit.saturating_add_signed(by).max(1).to_string();
    prop_oneof![
        (
            select(&[7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127][..]),
            -2..=2_i128
        )
            .prop_map(move |(bits, by)| beside(1 << bits, by)),
        (0..=38_u32, -1..=1_i128).prop_map(move |(power, by)| beside(10_u128.pow(power), by)),
        of_length(1..=39),
    ]
    .boxed()
}

pub(super) fn of_length(length: RangeInclusive<usize>) -> Tokens {
    (1..=9, digits(length.start() - 1..=length.end() - 1))
        .prop_map(|(first, rest)| format!("{first}{rest}"))
        .boxed()
}

pub(super) fn integer() -> Tokens {
    signed(prop_oneof![10 => positive(), 1 => of_length(40..=40), 1 => Just("0".to_owned())])
}
