/** A step's time by phase, as a bar and as a list. */

import React from 'react';

import type { Phases, StepProfile } from '../../protocol';
import { formatDuration } from '../../ui/format';

const NAMES: [keyof Phases, string][] = [
  ['waiting', 'waiting'],
  ['launch', 'launch'],
  ['startup', 'start-up'],
  ['loading', 'loading'],
  ['code', 'code'],
  ['showing', 'showing'],
  ['saving', 'saving'],
];

export function PhasesView({
  profile: { phases, origin, critical, saved_seconds },
}: {
  profile: StepProfile;
}) {
  if (origin) {
    return (
      <p className="kale-mod-quiet">
        Cached: it took {formatDuration(saved_seconds)} in run {origin}.
      </p>
    );
  }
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
          <li
            key={key}
            title={key === 'waiting' || key === 'launch' ? "Not part of the step's own time" : undefined}
          >
            <i data-phase={key} />
            {name} {seconds < 1 ? `${Math.round(seconds * 1000)} ms` : formatDuration(seconds)}
          </li>
        ))}
      </ul>
      {critical && <p className="kale-mod-quiet">On the critical path.</p>}
    </div>
  );
}
