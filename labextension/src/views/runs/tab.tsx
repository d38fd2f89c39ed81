/** The Runs tab: the notebook's runs, and two of them side by side. */

import React, { useCallback, useEffect, useState } from 'react';

import type { ComparisonRow, RunRecord } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { Placeholder, Section } from '../../ui/components';
import { formatDuration, formatNumber, formatStartTime, formatValue } from '../../ui/format';
import { useLoaded } from '../../ui/polling';
import type { PageProps } from '../page-props';
import { MetricChange } from './metrics';
import { RunRow } from './run-row';

const GROUPS: [ComparisonRow['kind'], string][] = [
  ['metric', 'Metrics'],
  ['parameter', 'Parameters'],
  ['code', 'Changed code'],
  ['step', 'Steps'],
];

export function RunsTab({ pipeline, onShow }: PageProps & { onShow: () => void }) {
  const { runs } = pipeline;
  const [chosenIds, setChosenIds] = useState<string[] | null>(null);
  // Runs may have come from the command line meanwhile.
  useEffect(() => runs.reload(), [runs]);
  if (!runs.history.length && (runs.failure || !runs.isLoaded)) {
    return <Placeholder title={runs.failure ? 'The runs could not be loaded' : 'Reading the runs…'} />;
  }
  if (!runs.history.length) {
    return (
      <Placeholder title="No runs yet">
        Each run is listed here with its parameters and metrics, to compare with the others.
      </Placeholder>
    );
  }
  const checkedIds =
    chosenIds?.filter(id => runs.history.some(run => run.id === id)) ??
    runs.history
      .slice(0, 2)
      .map(run => run.id)
      .reverse();
  const [newer, older] = runs.history.filter(run => checkedIds.includes(run.id));
  return (
    <>
      <Section title="Side by side">
        {newer && older ? (
          <SideBySide pipeline={pipeline} older={older} newer={newer} />
        ) : (
          <p className="kale-Hint">Tick two runs to compare them.</p>
        )}
      </Section>
      <Section title="Runs" count={runs.history.length}>
        <ol className="kale-Runs" data-outdated={!!runs.failure}>
          {runs.history.map(run => (
            <li key={run.id} data-run={run.id}>
              <input
                type="checkbox"
                aria-label={`Compare the run of ${formatStartTime(run)}`}
                checked={checkedIds.includes(run.id)}
                onChange={event =>
                  setChosenIds(
                    event.target.checked
                      ? [...checkedIds.slice(-1), run.id]
                      : checkedIds.filter(id => id !== run.id),
                  )
                }
              />
              <RunRow pipeline={pipeline} run={run} onShow={onShow} />
            </li>
          ))}
        </ol>
      </Section>
    </>
  );
}

function SideBySide({ pipeline, older, newer }: { pipeline: Pipeline; older: RunRecord; newer: RunRecord }) {
  const load = useCallback(
    (signal: AbortSignal) =>
      pipeline.rpc.call('compare_runs', { path: pipeline.runs.path, run_ids: [older.id, newer.id] }, signal),
    [pipeline, older.id, newer.id],
  );
  const { value: comparison, failure } = useLoaded(load, null, newer.status);
  if (failure || !comparison) {
    return <p className="kale-Hint">{failure ?? 'Comparing…'}</p>;
  }
  const times = new Map(
    comparison.rows.filter(row => row.kind === 'seconds').map(row => [row.name, row.values]),
  );
  const cellText = ({ kind, name, values }: ComparisonRow, column: number): string => {
    const value = values[column];
    const seconds = times.get(name)?.[column];
    if (value === null && kind !== 'parameter') {
      return '–';
    }
    if (kind === 'code') {
      const change = values[0] === null ? 'added' : 'new';
      return column === 0 ? 'old' : change;
    }
    if (kind === 'step' && value === 'succeeded' && typeof seconds === 'number') {
      return formatDuration(seconds);
    }
    return typeof value === 'number'
      ? formatNumber(value, kind === 'metric' ? values : undefined)
      : formatValue(value);
  };
  return (
    <table className="kale-Comparison">
      <thead>
        <tr>
          <td />
          <th scope="col">{older.name || formatStartTime(older)}</th>
          <th scope="col">{newer.name || formatStartTime(newer)}</th>
        </tr>
      </thead>
      {GROUPS.map(([kind, title]) => {
        const rows = comparison.rows.filter(row => row.kind === kind && (kind !== 'code' || row.differs));
        return (
          rows.length > 0 && (
            <tbody key={kind} aria-label={title}>
              <tr>
                <th colSpan={3} scope="rowgroup">
                  {title}
                </th>
              </tr>
              {rows.map(row => (
                <tr key={row.name} data-differs={row.differs}>
                  <th scope="row">{row.label}</th>
                  <td>{cellText(row, 0)}</td>
                  <td>
                    {cellText(row, 1)}
                    {kind === 'metric' && row.differs && (
                      <MetricChange from={row.values[0]} to={row.values[1]} />
                    )}
                  </td>
                </tr>
              ))}
            </tbody>
          )
        );
      })}
    </table>
  );
}
