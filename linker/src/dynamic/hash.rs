//! The hash tables by which the dynamic linker finds a name among a module's dynamic symbols.

/// About how many symbols share a bucket.
const LOAD: usize = 4;

fn words(values: impl IntoIterator<Item = u32>) -> impl Iterator<Item = u8> {
    values.into_iter().flat_map(u32::to_le_bytes)
}

/// `.gnu.hash` needs the symbols sorted by this.
pub fn gnu_bucket(hash: u32, symbol_count: usize) -> usize {
    hash as usize % (symbol_count / LOAD + 1)
}

/// `.gnu.hash`, for the symbols from number `first` on. Most lookups are for names that the module does not have, so
/// the table starts with a Bloom filter that turns nearly all of those away.
pub fn gnu(hashes: &[u32], first: usize) -> Vec<u8> {
    const FILTER_BITS_FOR_A_SYMBOL: usize = 12;
    const SECOND_BIT_SHIFT: u32 = 26;
    let mut filter = vec![0u64; (hashes.len() * FILTER_BITS_FOR_A_SYMBOL / 64).next_power_of_two()];
    let mut buckets = vec![0; hashes.len() / LOAD + 1];
    let mut chains = Vec::with_capacity(hashes.len());
    let bucket_of = |hash: &u32| gnu_bucket(*hash, hashes.len());
    for chain in hashes.chunk_by(|a, b| bucket_of(a) == bucket_of(b)) {
        buckets[bucket_of(&chain[0])] = (first + chains.len()) as u32;
        for (position, hash) in (1..).zip(chain) {
            let word = (hash / 64) as usize % filter.len();
            filter[word] |= 1 << (hash % 64) | 1 << (hash >> SECOND_BIT_SHIFT);
            // The lowest bit marks the end of a chain.
            chains.push(hash & !1 | u32::from(position == chain.len()));
        }
    }
    let header = words([buckets.len() as u32, first as u32, filter.len() as u32, SECOND_BIT_SHIFT]);
    header.chain(filter.into_iter().flat_map(u64::to_le_bytes)).chain(words(buckets)).chain(words(chains)).collect()
}

/// `.hash`, for all the symbols after the null one.
pub fn sysv<'a>(names: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut buckets = vec![0; (names.len() / 2) | 1];
    let mut chains = vec![0];
    for (number, name) in (1..).zip(names) {
        let bucket = object::elf::hash(name) as usize % buckets.len();
        chains.push(std::mem::replace(&mut buckets[bucket], number));
    }
    words([buckets.len() as u32, chains.len() as u32]).chain(words(buckets)).chain(words(chains)).collect()
}
