//! Usage in two bytes, because a large cluster has tens of millions of samples.

/// A number from zero to 33 million, to twelve significant bits. Whole numbers up to 4,096 are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Compact(u16);

/// The bits of an `f32` that are dropped.
const DROPPED: u32 = 12;
/// Two to the 120th. Dividing by it leaves an exponent that fits in five bits.
const SHIFT: f32 = f32::from_bits((127 + 120) << 23);
/// Anything smaller would be a subnormal number, which some processors are slow to multiply.
const LEAST: f32 = 1.0 / 64.0;

impl Compact {
    /// The nearest to a number.
    pub fn new(value: f32) -> Self {
        if value >= LEAST {
            let rounded = ((value / SHIFT).to_bits() + (1 << (DROPPED - 1))) >> DROPPED;
            Self(rounded.try_into().unwrap_or(u16::MAX))
        } else {
            Self(0)
        }
    }
}

impl From<Compact> for f32 {
    #[inline(always)]
    fn from(compact: Compact) -> Self {
        Self::from_bits(u32::from(compact.0) << DROPPED) * SHIFT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_whole_numbers_are_exact_and_others_are_close() {
        let kept = |value| f32::from(Compact::new(value));
        assert!((0..=4096).all(|whole| kept(whole as f32) == whole as f32));
        assert!(
            [0.02, 1.234, 4097.0, 448_123.0].iter().all(|value| (kept(*value) / value - 1.0).abs() <= 1.0 / 4096.0)
        );
        assert_eq!([-1.0, f32::NAN, f32::INFINITY].map(kept), [0.0, 0.0, 33_546_240.0]);
    }
}
