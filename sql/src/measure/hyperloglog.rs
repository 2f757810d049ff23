//! HyperLogLog over 64-bit hashes, with a byte for each register so that merges vectorise.
//!
//! A hash's top 14 bits choose its register. The register keeps the highest rank seen: one more
//! than the leading zeros of the other 50 bits.

const INDEX_BITS: u32 = 14;
const HIGHEST_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;
pub(super) const REGISTERS: usize = 1 << INDEX_BITS;
/// 1.04 / sqrt(REGISTERS).
pub(super) const STANDARD_ERROR: f64 = 0.0081;

#[derive(Clone)]
pub(super) struct HyperLogLog(Box<[u8; REGISTERS]>);

impl Default for HyperLogLog {
    fn default() -> Self {
        Self(Box::new([0; REGISTERS]))
    }
}

impl HyperLogLog {
    pub(super) fn registers(&self) -> &[u8; REGISTERS] {
        &self.0
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: u64) {
        let register = &mut self.0[(hash >> (u64::BITS - INDEX_BITS)) as usize];
        let stop_bit = 1 << (INDEX_BITS - 1);
        *register = (*register).max((hash << INDEX_BITS | stop_bit).leading_zeros() as u8 + 1);
    }

    pub(super) fn merge(&mut self, registers: &[u8]) {
        self.0.iter_mut().zip(registers).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    /// Otmar Ertl's improved estimator, which is unbiased from zero up with no tables and no
    /// switch between formulas. Its term for full registers matters only near 2^64 values, and is
    /// left out.
    pub(super) fn estimate(&self) -> f64 {
        // Four histograms, so that a run of equal ranks does not wait on one counter.
        let mut histograms = [[0u16; 256]; 4];
        for ranks in self.0.as_chunks::<4>().0 {
            for (histogram, rank) in histograms.iter_mut().zip(ranks) {
                histogram[usize::from(*rank)] += 1;
            }
        }
        let with_rank =
            |rank: usize| histograms.iter().map(|all| f64::from(all[rank])).sum::<f64>();
        let registers = REGISTERS as f64;
        let used = (1..=HIGHEST_RANK).rfold(0.0, |sum, rank| (sum + with_rank(rank)) / 2.0);
        let unused = registers * sigma(with_rank(0) / registers);
        registers * registers / (2.0 * std::f64::consts::LN_2 * (used + unused))
    }
}

/// x + x^2 + 2 x^4 + 4 x^8 + ..., which is infinite at 1.
fn sigma(x: f64) -> f64 {
    let (mut sum, mut power, mut factor) = (x, x * x, 1.0);
    while sum + power * factor > sum {
        sum += power * factor;
        power *= power;
        factor *= 2.0;
    }
    sum
}
