//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::views;

/// In thousandths of a unit, as the scheduler counts CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Amount(pub i128);

pub type Amounts = BTreeMap<String, Amount>;

views! {
    pub struct Requirements { pub requests: Amounts, pub limits: Amounts }
}

impl Amount {
    pub const ONE: Self = Self(1000);

    pub fn parse(text: &str) -> Option<Self> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let scale = match &text[number.len()..] {
            "n" => 1e-9,
            "u" => 1e-6,
            "m" => 1e-3,
            "" => 1.0,
            suffix => {
                let (letter, base) = suffix.strip_suffix('i').map_or((suffix, 1000f64), |letter| (letter, 1024.0));
                let power = ["K", "M", "G", "T", "P", "E"].iter().position(|it| it.eq_ignore_ascii_case(letter))?;
                base.powi(power as i32 + 1)
            }
        };
        // The bound keeps every sum over a cluster within range.
        Some(Self((number.parse::<f64>().ok()? * scale * 1000.0).round().clamp(0.0, 1e24) as i128))
    }

    pub fn show(self, resource: &str) -> String {
        const MEBIBYTE: i128 = 1000 << 20;
        let is_bytes = ["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word));
        match self.0 {
            millis if is_bytes && millis > 0 => format!("{}Mi", (millis + MEBIBYTE - 1) / MEBIBYTE),
            millis if millis % 1000 == 0 => (millis / 1000).to_string(),
            millis => format!("{millis}m"),
        }
    }
}

impl TryFrom<Value> for Amount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value.as_str().map_or_else(|| Self::parse(&value.to_string()), Self::parse).ok_or("expected a quantity")
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.show("")
    }
}

pub fn amount(amounts: &Amounts, resource: &str) -> i128 {
    amounts.get(resource).map_or(0, |amount| amount.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        for (text, millis) in [
            ("250m", 250),
            ("1.5", 1500),
            ("1e3", 1_000_000),
            ("2k", 2_000_000),
            ("1Ki", 1_024_000),
            ("1M", 1_000_000_000),
        ] {
            assert_eq!(Amount::parse(text), Some(Amount(millis)), "{text}");
        }
        for text in ["", "m", "1x", "1ii", "NaN"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }
}
