/**
 * Reading values from a notebook's metadata, which may hold anything. A value of the wrong type reads as
 * empty.
 */

export type Metadata = Record<string, unknown>;

export function asText(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

export function asRecord(value: unknown): Metadata {
  return value && typeof value === 'object' ? (value as Metadata) : {};
}

export function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function asRecords(value: unknown): Metadata[] {
  return asList(value).map(asRecord);
}
