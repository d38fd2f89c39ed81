/** Reading settings from a notebook's metadata, where anything may stand. */

export type Stored = Record<string, unknown>;

export function textOf(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

export function recordOf(value: unknown): Stored {
  return value && typeof value === 'object' ? (value as Stored) : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function recordsOf(value: unknown): Stored[] {
  return listOf(value).map(recordOf);
}
