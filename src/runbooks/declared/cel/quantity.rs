//! Kubernetes' quantities, such as `250m` and `1Gi`, without rounding.

use cel::objects::Opaque;

const NANO_DIGITS: i32 = 9;
const ONE: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub nanos: i128,
    /// Kubernetes goes by how it is written, so `1000m` and `1.5Gi` are no integers.
    is_written_whole: bool,
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { nanos: i128::from(number) * ONE, is_written_whole: true }
    }
}

/// As powers of 2 and of 10.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).find(|(it, _)| *it == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..).find(|(it, _)| *it == suffix);
    match (binary, decimal) {
        (Some((_, power)), _) => Some((10 * power, 0)),
        (_, Some((_, power))) => Some((0, 3 * power)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into())),
    }
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix).filter(|_| !text.is_empty())?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (of_two, of_ten) = exponents(suffix)?;
        let digits = format!("0{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << of_two)?;
        let scale = of_ten - i32::try_from(fraction.len()).ok()?;
        let shift = 10u128.checked_pow((scale + NANO_DIGITS).unsigned_abs())?;
        // What is finer than a billionth is rounded up.
        let nanos = if scale + NANO_DIGITS < 0 { digits.div_ceil(shift) } else { digits.checked_mul(shift)? };
        let nanos = i128::try_from(nanos).ok()?.min(if of_two > 0 { i128::from(i64::MAX) * ONE } else { i128::MAX });
        // With more digits than this, Kubernetes keeps it as a decimal.
        let most_digits = if of_two > 0 { 14usize.saturating_sub(of_two as usize * 3 / 10) } else { 18 };
        let is_written_whole = scale >= 0 && whole.trim_start_matches('0').len().max(1) + fraction.len() <= most_digits;
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, is_written_whole })
    }

    pub fn as_integer(self) -> Option<i64> {
        i64::try_from(self.nanos / ONE).ok().filter(|_| self.is_written_whole)
    }

    pub fn as_float(self) -> f64 {
        self.nanos as f64 / ONE as f64
    }

    /// `sign` is 1 to add, and -1 to subtract.
    pub fn plus(self, sign: i128, other: Self) -> Option<Self> {
        let nanos = self.nanos.checked_add(other.nanos.checked_mul(sign)?)?;
        Some(Self { nanos, is_written_whole: self.is_written_whole && other.is_written_whole })
    }
}
