//! Label selectors: matching them here, and sending them to the API server.

use std::str::FromStr;

use kube::core::{Expression, SelectorExt};

use super::Labels;
use crate::api::{Operator, Requirement, Selector};

impl Selector {
    pub fn of(key: &str, value: &str) -> Self {
        Self { match_labels: [(key.to_owned(), value.to_owned())].into(), match_expressions: Vec::new() }
    }

    pub fn having(key: &str) -> Self {
        let exists = Requirement { key: key.to_owned(), operator: Operator::Exists, values: Vec::new() };
        Self { match_expressions: vec![exists], ..Self::default() }
    }

    /// For many objects, convert it once.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.compiled().matches(labels)
    }

    pub fn to_query(&self) -> String {
        self.compiled().to_string()
    }

    pub fn compiled(&self) -> kube::core::Selector {
        let labels = self.match_labels.iter().map(|(key, value)| Expression::Equal(key.clone(), value.clone()));
        let expressions =
            self.match_expressions.iter().cloned().map(|Requirement { key, operator, values }| match operator {
                Operator::In => Expression::In(key, values.into_iter().collect()),
                Operator::NotIn => Expression::NotIn(key, values.into_iter().collect()),
                Operator::Exists => Expression::Exists(key),
                Operator::DoesNotExist => Expression::DoesNotExist(key),
            });
        labels.chain(expressions).collect()
    }
}

/// As `kubectl -l` takes it.
impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = c == '(' || (is_in_set && c != ')');
            c == ',' && !is_in_set
        });
        let requirements = terms.map(|term| Requirement::parse(term.trim())).collect::<Option<_>>();
        let match_expressions = requirements.ok_or("expected a selector such as app=web,tier!=db or 'env in (a,b)'")?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let set = |word: &str| {
            let (head, values) = term.strip_suffix(')')?.split_once('(')?;
            Some((head.trim_end().strip_suffix(word)?, values))
        };
        let (key, operator, values) = if let Some((key, values)) = set(" notin").or(term.split_once("!=")) {
            (key, Operator::NotIn, Some(values))
        } else if let Some((key, values)) = set(" in").or(term.split_once("==")).or(term.split_once('=')) {
            (key, Operator::In, Some(values))
        } else {
            term.strip_prefix('!').map_or((term, Operator::Exists, None), |key| (key, Operator::DoesNotExist, None))
        };
        let (key, values) = (key.trim().to_owned(), values.into_iter().flat_map(|values| values.split(',')));
        let values: Vec<_> = values.map(|value| value.trim().to_owned()).collect();
        let is_plain = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        (!key.is_empty() && is_plain(&key) && values.iter().all(is_plain)).then_some(Self { key, operator, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_selector_is_read_as_kubectl_reads_it() {
        let labels: Labels = yaml("{app: web, example.com/env: prod}");
        for (text, expected) in [
            ("app=web", Some(true)),
            ("app == web, example.com/env != prod", Some(false)),
            ("example.com/env in (dev, prod),app", Some(true)),
            ("app notin(web)", Some(false)),
            ("!tier,tier!=db", Some(true)),
            ("app=", Some(false)),
            ("", None),
            ("app=web,", None),
            ("app in (web", None),
            ("app web", None),
        ] {
            assert_eq!(text.parse::<Selector>().ok().map(|it| it.matches(&labels)), expected, "{text}");
        }
    }
}
