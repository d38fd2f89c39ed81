/** The list of the notebook's sweeps, to choose the shown one from. */

import React from 'react';

import type { Pipeline } from '../../state/pipeline';
import { Section } from '../../ui/components';
import { formatStartTime } from '../../ui/format';
import { StatusIcon } from '../../ui/status';
import { formatBest } from './results';

export function PastSweeps({ pipeline: { sweeps } }: { pipeline: Pipeline }) {
  return (
    sweeps.history.length > 0 && (
      <Section title="Sweeps" count={sweeps.history.length}>
        <ol className="kale-Runs" data-outdated={!!sweeps.failure}>
          {sweeps.history.map(sweep => (
            <li key={sweep.id}>
              <button
                className="kale-Step-head"
                title={`Show sweep ${sweep.id}`}
                aria-current={sweep.id === sweeps.results?.sweep.id}
                onClick={() => sweeps.show(sweep.id)}
              >
                <StatusIcon status={sweep.status} />
                <span className="kale-Step-name">{formatStartTime(sweep)}</span>
                <span className="kale-Step-outcome">{sweep.status}</span>
                <span className="kale-Runs-metrics">
                  {[formatBest(sweep), `${sweep.trials.length} × ${sweep.spec.algorithm}`]
                    .filter(Boolean)
                    .join(' · ')}
                </span>
              </button>
            </li>
          ))}
        </ol>
      </Section>
    )
  );
}
