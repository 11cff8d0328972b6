//! Kubernetes quantities. Amounts of a resource are parsed without floating point.

/// Text that is not a non-negative Kubernetes quantity.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: write it like 2, 0.5 or 250m")]
pub struct QuantityError(String);

/// Parses a quantity into thousandths of its unit, rounding up as the API server does.
///
/// Values too large for the result saturate.
pub fn parse_thousandths(text: &str) -> Result<u128, QuantityError> {
    let (scaled, exponent) = digits_and_exponent(text)?;
    let exponent = exponent + 3;
    let power = 10_u128.saturating_pow(exponent.unsigned_abs().min(40) as u32);
    Ok(if exponent >= 0 { scaled.saturating_mul(power) } else { scaled.div_ceil(power) })
}

/// Parses a quantity that is compared with measurements, and so need not be exact.
pub fn parse_number(text: &str) -> Result<f64, QuantityError> {
    let (digits, exponent) = digits_and_exponent(text)?;
    let power = 10_f64.powi(exponent.abs().min(400) as i32);
    let number = if exponent >= 0 { digits as f64 * power } else { digits as f64 / power };
    Some(number).filter(|number| number.is_finite()).ok_or_else(|| QuantityError::of(text))
}

impl QuantityError {
    fn of(text: &str) -> Self {
        Self(text.chars().take(40).collect())
    }
}

/// A quantity as a whole number and the power of ten to multiply it by.
fn digits_and_exponent(text: &str) -> Result<(u128, i64), QuantityError> {
    let invalid = || QuantityError::of(text);
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| invalid())?;
    let (tens, twos) = suffix_powers(suffix).ok_or_else(invalid)?;
    Ok((digits.saturating_mul(1 << twos), i64::from(tens) - fraction.len() as i64))
}

/// The powers of ten and of two that a suffix stands for.
fn suffix_powers(suffix: &str) -> Option<(i32, u32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(rank) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((3 * rank as i32 - 9, 0))
    } else if let Some(rank) = BINARY.iter().position(|known| *known == suffix) {
        Some((0, 10 * (rank as u32 + 1)))
    } else {
        Some((suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 0))
    }
}

/// Bytes as a quantity, rounded up to mebibytes.
pub fn binary_bytes(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        mebibytes if mebibytes > 0 && mebibytes.is_multiple_of(1024) => format!("{}Gi", mebibytes / 1024),
        mebibytes => format!("{mebibytes}Mi"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation_exactly() {
        for (text, thousandths) in [
            ("2", 2000),
            ("+2.02", 2020),
            (".5", 500),
            ("1.", 1000),
            ("400m", 400),
            ("0.0001", 1),
            ("1500001n", 2),
            ("4k", 4_000_000),
            ("1.5Ki", 1_536_000),
            ("12e-2", 120),
            ("1E", 10_u128.pow(21)),
            ("9007199254740993m", 9_007_199_254_740_993),
            ("0e99", 0),
            ("1e99", u128::MAX),
        ] {
            assert_eq!(parse_thousandths(text), Ok(thousandths), "{text}");
        }
    }

    #[test]
    fn refuses_anything_else() {
        for text in ["", ".", "m", "-1", "1.2.3", "1 m", "2 cores", "1e", "1,5", "1mi", "NaN"] {
            assert!(parse_thousandths(text).is_err(), "{text}");
        }
    }
}
