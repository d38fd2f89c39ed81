/** Values, numbers and times as text. */

import { Time } from '@jupyterlab/coreutils';

import { BigInteger } from '../big-integers';
import type { RunRecord } from '../protocol';

type HasMetrics = Pick<RunRecord, 'metrics' | 'metric_flags'>;
type HasLabels = Pick<RunRecord, 'metric_labels'>;

const MIN_DIGITS = 6;
/** A number that is no longer than this was probably typed or rounded by the user, and is shown whole. */
const MAX_UNROUNDED_DIGITS = 10;
const DIGITS_OF_A_FLOAT = 16;

/** A value as the user would type it for a Python parameter. */
export function formatValue(value: unknown): string {
  if (typeof value === 'boolean') {
    return value ? 'True' : 'False';
  }
  if (value === null) {
    return 'None';
  }
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Whether a value is a number, of any size. */
export function isNumber(value: unknown): value is number | BigInteger {
  return typeof value === 'number' || value instanceof BigInteger;
}

function digitsBeforePoint(value: number): number {
  return Math.floor(Math.log10(Math.abs(value) || 1)) + 1;
}

/**
 * A number with all its digits. Given the `peers` that it is compared with, a long fraction is rounded, but only
 * so far that it still looks different from each of them. Its trailing zeros then stay, to show the rounding.
 */
export function formatNumber(value: number | BigInteger, peers?: unknown[]): string {
  if (!peers || typeof value !== 'number' || Number(value.toPrecision(MAX_UNROUNDED_DIGITS)) === value) {
    return String(value);
  }
  const near = peers.filter(
    (peer): peer is number =>
      typeof peer === 'number' && peer !== value && Math.abs(peer - value) <= Math.abs(value) * 1e-4,
  );
  const least = Number.isInteger(value) ? Infinity : Math.max(MIN_DIGITS, digitsBeforePoint(value) + 2);
  for (let digits = least; digits < DIGITS_OF_A_FLOAT; digits++) {
    const text = value.toPrecision(digits);
    if (near.every(peer => peer.toPrecision(digits) !== text)) {
      return text;
    }
  }
  return String(value);
}

/** How far apart two numbers are, with its sign: exact for integers, else to three digits or two decimals. */
export function formatDifference(from: number | BigInteger, to: number | BigInteger): string {
  if ([from, to].every(each => /^-?\d+$/.test(String(each)))) {
    return String(BigInt(String(to)) - BigInt(String(from)));
  }
  const difference = Number(to) - Number(from);
  const digits = Math.min(Math.max(3, digitsBeforePoint(difference) + 2), DIGITS_OF_A_FLOAT);
  return String(Number(difference.toPrecision(digits)));
}

export function formatDuration(seconds: number): string {
  const whole = Math.round(seconds);
  return whole < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

/** When a run or a sweep started: only the time of day, if that was today. */
export function formatStartTime(run: { started: string }): string {
  const started = new Date(run.started);
  const isToday = started.toDateString() === new Date().toDateString();
  return isToday ? started.toLocaleTimeString() : Time.format(started);
}

/** What to call a metric: its variable, as the user typed it. The first source that knows the metric counts. */
export function metricLabel(name: string, ...sources: (HasLabels | null | undefined)[]): string {
  const labels = sources.find(source => source && Object.hasOwn(source.metric_labels, name))?.metric_labels;
  return labels?.[name] ?? name;
}

/** A metric's value in a run, or null if it has none. */
export function metricValue(run: HasMetrics | null, name: string): number | boolean | null {
  return run && Object.hasOwn(run.metrics, name) ? (run.metrics[name] ?? null) : null;
}

/** Why a metric has no value in a run, such as "nan" or "-inf". Null if the run does not say. */
export function metricFlag(run: HasMetrics | null, name: string): string | null {
  return run && Object.hasOwn(run.metric_flags, name) ? (run.metric_flags[name] ?? null) : null;
}

/** A metric's value in a run, or why it has none, or a dash. It is rounded only beside `otherRuns`. */
export function formatMetric(run: HasMetrics | null, name: string, otherRuns?: HasMetrics[]): string {
  const value = metricValue(run, name);
  if (value === null) {
    return metricFlag(run, name) ?? '–';
  }
  const peers = otherRuns?.map(other => metricValue(other, name));
  return isNumber(value) ? formatNumber(value, peers) : formatValue(value);
}
