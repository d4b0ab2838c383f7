//! The token counts of an answer, under the names of all three APIs.

use serde::Deserialize;

/// Anthropic counts cached input beside `input_tokens`. OpenAI counts it within, under other names.
#[derive(Default, Deserialize)]
pub struct Usage {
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
    pub fn update(&mut self, later: Self) {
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

    pub fn tokens(&self) -> f64 {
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
