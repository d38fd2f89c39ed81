/** Each metric's value in the shown run, its change from the run before, and its trend over the runs. */

import React from 'react';

import { Section } from '../../ui/components';
import { StaleMark } from '../../ui/status';
import {
  formatDifference,
  formatMetric,
  formatNumber,
  isNumber,
  metricFlag,
  metricLabel,
  metricValue,
} from '../../ui/format';
import { brokenLine, Cross } from '../../ui/plot-marks';
import type { PageProps } from '../page-props';

const PLOT = { width: 56, height: 18, margin: 2.5 };

export function MetricChange({ from, to }: { from: unknown; to: unknown }) {
  if (!isNumber(from) || !isNumber(to)) {
    return null;
  }
  // No green or red: only the user knows which way is better.
  const difference = formatDifference(from, to);
  const change = difference.startsWith('-') ? `▼ −${difference.slice(1)}` : `▲ +${difference}`;
  return (
    <span className="kale-Change" title={`It was ${formatNumber(from)}`}>
      {difference === '0' ? 'no change' : change}
    </span>
  );
}

export function Metrics({ pipeline, analysis, freshness }: PageProps) {
  const names = Object.keys(analysis.metrics);
  const { run, history } = pipeline.runs;
  const upToShown = run && history.includes(run) ? history.slice(history.indexOf(run)).reverse() : [];
  return (
    names.length > 0 && (
      <Section title="Metrics" count={names.length}>
        <dl className="kale-Metrics">
          {names.map(name => {
            const value = metricValue(run, name);
            const label = metricLabel(name, analysis);
            const trend = upToShown.flatMap(each => metricValue(each, name) ?? metricFlag(each, name) ?? []);
            return (
              <div key={name} data-metric={label}>
                <dt>{label}</dt>
                <dd className="kale-Metrics-plot">
                  {trend.length > 1 && <Sparkline name={label} values={trend} />}
                </dd>
                <dd className="kale-Metrics-value">
                  <span
                    className={value === null ? 'kale-mod-quiet' : 'kale-Number'}
                    title={value === null ? undefined : String(value)}
                  >
                    {formatMetric(run, name, history)}
                  </span>
                  {value !== null && <StaleMark reason={freshness.metricStaleReason(name)} />}
                  <MetricChange from={trend.at(-2)} to={value} />
                </dd>
              </div>
            );
          })}
        </dl>
      </Section>
    )
  );
}

/** A metric over the runs. A value that is no finite number is the flag that says so, and is drawn as a cross. */
function Sparkline({ name, values }: { name: string; values: unknown[] }) {
  const { width, height, margin } = PLOT;
  const flags = values.filter(value => typeof value === 'string');
  const numbers = values.filter(value => typeof value !== 'string').map(Number);
  const [min, max] = [Math.min(...numbers), Math.max(...numbers)];
  const x = (index: number) => margin + (index / (values.length - 1)) * (width - 2 * margin);
  const y = (value: number) =>
    margin + (max > min ? (max - value) / (max - min) : 0.5) * (height - 2 * margin);
  const points = values.map((value, index) =>
    typeof value === 'string' ? null : ([x(index), y(Number(value))] as const),
  );
  const last = points.at(-1);
  const description = [
    `${name} over ${values.length} runs`,
    numbers.length && `between ${formatNumber(min, numbers)} and ${formatNumber(max, numbers)}`,
    flags.length && `${[...new Set(flags)].join(' or ')} in ${flags.length}`,
  ]
    .filter(Boolean)
    .join(', ');
  return (
    <svg className="kale-Plot" width={width} height={height} role="img" aria-label={description}>
      <title>{description}</title>
      <path className="kale-Plot-line" d={brokenLine(points)} />
      {last && <circle cx={last[0]} cy={last[1]} r="2.2" />}
      {values.map(
        (value, index) =>
          typeof value === 'string' && (
            <Cross key={index} x={x(index)} y={value === '-inf' ? height - margin : margin} size={2} />
          ),
      )}
    </svg>
  );
}
