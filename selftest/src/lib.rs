//! Faulty and oddly behaved helpers, and the tests that hold the suite against them.
