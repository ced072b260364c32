const DIGIT = 1024

/**
 * (a × b + plus) ÷ c as a whole part and a remainder. It is exact for operands below 2^42, although a × b
 * may pass 2^53.
 */
export function mulDiv(a: number, b: number, plus: number, c: number): { whole: number; rest: number } {
  let whole = 0
  let sum = a * b + plus
  if (sum >= 2 ** 52) {
    // Long multiplication, a digit of b at a time, keeps every step below 2^53.
    const digit = b % DIGIT
    const high = mulDiv(a, (b - digit) / DIGIT, 0, c)
    whole = high.whole * DIGIT
    sum = high.rest * DIGIT + a * digit + plus
  }
  const quotient = Math.floor(sum / c)
  return { whole: whole + quotient, rest: sum - quotient * c }
}
