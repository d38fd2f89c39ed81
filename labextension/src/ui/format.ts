/** Values, numbers and times as text. */

import { Time } from '@jupyterlab/coreutils';

import type { RunRecord } from '../protocol';

type HasMetrics = Pick<RunRecord, 'metrics' | 'metric_flags'>;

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

/** A whole number in full, and any other with at most `digits` significant digits. */
export function formatNumber(value: number, digits = 5): string {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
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

/** A metric's value in a run, or null if it has none. */
export function metricValue(run: HasMetrics | null, name: string): number | boolean | null {
  return run && Object.hasOwn(run.metrics, name) ? (run.metrics[name] ?? null) : null;
}

/** A metric's value in a run, or why it has none (such as "nan"), or a dash. */
export function formatMetric(run: HasMetrics | null, name: string): string {
  const value = metricValue(run, name);
  if (value === null) {
    return new Map(Object.entries(run?.metric_flags ?? {})).get(name) ?? '–';
  }
  return typeof value === 'number' ? formatNumber(value) : formatValue(value);
}
