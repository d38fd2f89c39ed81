/** A step's time by phase, as a bar and as a list. */

import React from 'react';

import type { Phases, StepProfile } from '../../protocol';
import { formatDuration } from '../../ui/format';

const NAMES: [keyof Phases, string][] = [
  ['waiting', 'waiting'],
  ['startup', 'start-up'],
  ['loading', 'loading'],
  ['code', 'code'],
  ['showing', 'showing'],
  ['saving', 'saving'],
];

export function PhasesView({ profile: { phases, origin, critical } }: { profile: StepProfile }) {
  const spent = NAMES.map(([key, name]) => ({ key, name, seconds: phases[key] ?? 0 })).filter(
    ({ key, seconds }) => seconds >= 0.001 || key === 'code',
  );
  return (
    <div className="kale-Phases" role="group" aria-label="Time by phase">
      <div className="kale-Phases-bar" aria-hidden="true">
        {spent.map(({ key, seconds }) => (
          <i key={key} data-phase={key} style={{ flexGrow: seconds * 1e6 }} />
        ))}
      </div>
      <ul>
        {spent.map(({ key, name, seconds }) => (
          <li key={key}>
            <i data-phase={key} />
            {name} {seconds < 1 ? `${Math.round(seconds * 1000)} ms` : formatDuration(seconds)}
          </li>
        ))}
      </ul>
      {(critical || origin) && (
        <p className="kale-mod-quiet">
          {critical && 'On the critical path. '}
          {origin && `Cached: these are the times of run ${origin}.`}
        </p>
      )}
    </div>
  );
}
