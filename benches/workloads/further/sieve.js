// @ts-check
// Primes, maps and JSON, for a guest that compiles its own code.

/** @param {number} limit */
function countPrimes(limit) {
  const isComposite = new Uint8Array(limit);
  let count = 0;
  for (let n = 2; n < limit; n++) {
    if (isComposite[n]) continue;
    count++;
    for (let multiple = 2 * n; multiple < limit; multiple += n) isComposite[multiple] = 1;
  }
  return count;
}

/** @type {Map<string, number>} */
const lengths = new Map();
for (let i = 0; i < 300_000; i++) {
  const key = `k${(i * 7919) % 5003}`;
  lengths.set(key, (lengths.get(key) ?? 0) + JSON.stringify({ i, key }).length);
}
console.log(countPrimes(20_000_000), lengths.get("k7"));
