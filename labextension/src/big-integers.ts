/** Keeps the digits of integers that JavaScript's numbers would round, such as seeds and counts above 2^53. */

/** A browser without these reads such an integer as the nearest number. */
const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };
type Reviver = (key: string, value: unknown, context?: { source?: string }) => unknown;

const LONG_INTEGER = /[:,[] ?-?\d{16,}[,\]}]/;

/** An integer that prints and goes back to the server with all its digits, and computes as a number. */
export class BigInteger {
  constructor(private readonly digits: string) {}

  toString(): string {
    return this.digits;
  }

  valueOf(): number {
    return Number(this.digits);
  }

  toJSON(): unknown {
    return rawJSON?.(this.digits) ?? this.valueOf();
  }
}

const keepDigits: Reviver = (_, value, { source = '' } = {}) =>
  typeof value === 'number' && source !== String(value) && /^-?\d{16,21}$|^-?\d{22,}$/.test(source)
    ? new BigInteger(source)
    : value;

/** `JSON.parse`, with a `BigInteger` for each integer that would print with other digits. */
export function parseJson(text: string): unknown {
  return JSON.parse(text, LONG_INTEGER.test(text) ? keepDigits : undefined);
}
