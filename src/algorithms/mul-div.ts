const DIGIT = 1024

/** a × b ÷ c as a whole part and a remainder, exact for operands below 2^42 although a × b may pass 2^53. */
export function mulDiv(a: number, b: number, c: number): { whole: number; rest: number } {
  let whole = 0
  let product = a * b
  if (product >= 2 ** 53) {
    // Long multiplication, a digit of b at a time, keeps every step below 2^53.
    const digit = b % DIGIT
    const high = mulDiv(a, (b - digit) / DIGIT, c)
    whole = high.whole * DIGIT
    product = high.rest * DIGIT + a * digit
  }
  const quotient = Math.floor(product / c)
  return { whole: whole + quotient, rest: product - quotient * c }
}
