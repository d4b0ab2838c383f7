//! JSON in the contract's one spelling.
//!
//! There is no tree of values. A document is checked and respelled in one pass, and typed records are
//! then read from that text, so memory stays in proportion to its length whatever its shape.

mod canonical;
mod node;
mod spell;

pub(crate) use canonical::{parse_input, parse_stored};
pub(crate) use node::{Decode, Field, Fields, Node, same_values};
pub(crate) use spell::{Encode, Members, to_json};
