/** What goes into a run and what comes out: parameters and metrics. */

import React from 'react';

import type { Pipeline } from '../pipeline';
import type { Parameter, RunRecord } from '../protocol';
import { Section } from './layout';

/** A value as the user would type it. */
function spell(value: unknown): string {
  if (typeof value === 'string') {
    return value;
  }
  if (typeof value === 'boolean') {
    return value ? 'True' : 'False';
  }
  return value === null ? 'None' : JSON.stringify(value);
}

export function Parameters({ parameters, pipeline }: { parameters: Parameter[]; pipeline: Pipeline }) {
  if (!parameters.length) {
    return null;
  }
  return (
    <Section title="Parameters" count={parameters.length}>
      <div className="kale-Values">
        {parameters.map(({ name, type, default: value }) => (
          <label key={name} className="kale-Value">
            <span className="kale-Value-name">
              {name} <span className="kale-mod-quiet">{type === 'NoneType' ? 'any' : type}</span>
            </span>
            <input
              className="jp-mod-styled"
              aria-label={name}
              title="A value for the next run. Leave it empty for the notebook's own."
              spellCheck={false}
              placeholder={spell(value)}
              // Uncontrolled: the sidebar redraws a frame late, which would move the caret.
              defaultValue={pipeline.overrides.get(name)}
              onChange={event => pipeline.override(name, event.target.value)}
            />
          </label>
        ))}
      </div>
    </Section>
  );
}

export function Metrics({ metrics, run }: { metrics: Record<string, string>; run: RunRecord | null }) {
  const names = Object.keys(metrics);
  if (!names.length) {
    return null;
  }
  const values = new Map(Object.entries(run?.metrics ?? {}));
  const flags = new Map(Object.entries(run?.metric_flags ?? {}));
  return (
    <Section title="Metrics" count={names.length}>
      <dl className="kale-Values">
        {names.map(name => (
          <div key={name} className="kale-Value" data-metric={name}>
            <dt className="kale-Value-name">{name}</dt>
            <MetricValue value={values.get(name) ?? null} flag={flags.get(name)} />
          </div>
        ))}
      </dl>
    </Section>
  );
}

function MetricValue({ value, flag }: { value: number | boolean | null; flag: string | undefined }) {
  if (value === null) {
    return (
      <dd className="kale-mod-quiet" title={flag ? undefined : 'No value yet'}>
        {flag ?? '–'}
      </dd>
    );
  }
  const short = typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(5)) : value;
  return (
    <dd className="kale-Value-number" title={spell(value)}>
      {spell(short)}
    </dd>
  );
}
