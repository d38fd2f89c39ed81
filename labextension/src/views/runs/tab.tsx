/** The notebook's runs, and two of them side by side. */

import React, { useEffect, useState } from 'react';

import type { Comparison, ComparisonRow, RunRecord } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';
import { type PageProps, Placeholder, Section } from '../../ui/components';
import { Change, metricText, shortNumber } from './metrics';
import { spell } from './options';
import { startOf } from './summary';
import { duration, StatusIcon } from '../../ui/status';

const GROUPS: [ComparisonRow['kind'], string][] = [
  ['metric', 'Metrics'],
  ['parameter', 'Parameters'],
  ['code', 'Changed code'],
  ['step', 'Steps'],
];

export function History({ pipeline, onShow }: PageProps & { onShow: () => void }) {
  const { runner } = pipeline;
  const [picked, setPicked] = useState<string[] | null>(null);
  // Runs may have come from the command line meanwhile.
  useEffect(() => void runner.refresh().catch(() => undefined), [runner]);
  if (!runner.history.length) {
    return (
      <Placeholder title="No runs yet">
        Each run is listed here with its metrics, to compare with the others.
      </Placeholder>
    );
  }
  const ticked =
    picked ??
    runner.history
      .slice(0, 2)
      .map(run => run.id)
      .reverse();
  const [newer, older] = runner.history.filter(run => ticked.includes(run.id));
  return (
    <>
      <Section title="Side by side">
        {newer && older ? (
          <SideBySide pipeline={pipeline} older={older} newer={newer} />
        ) : (
          <p className="kale-Hint">Tick two runs to compare them.</p>
        )}
      </Section>
      <Section title="Runs" count={runner.history.length}>
        <ol className="kale-Runs">
          {runner.history.map(run => (
            <li key={run.id} data-run={run.id}>
              <input
                type="checkbox"
                aria-label={`Compare the run of ${startOf(run)}`}
                checked={ticked.includes(run.id)}
                onChange={event =>
                  setPicked(
                    event.target.checked ? [...ticked.slice(-1), run.id] : ticked.filter(id => id !== run.id),
                  )
                }
              />
              <button
                className="kale-Step-head"
                title={`Show run ${run.id}`}
                aria-current={run === runner.run}
                onClick={() => {
                  runner.show(run.id);
                  onShow();
                }}
              >
                <StatusIcon status={run.status} />
                <span className="kale-Step-name">{startOf(run)}</span>
                <span className="kale-Step-outcome">
                  {run.status === 'succeeded' ? duration(run.seconds) : run.status}
                </span>
                <span className="kale-Runs-metrics">
                  {Object.keys(run.metrics)
                    .map(name => `${name} ${metricText(run, name)}`)
                    .join(' · ')}
                </span>
              </button>
            </li>
          ))}
        </ol>
      </Section>
    </>
  );
}

function SideBySide({ pipeline, older, newer }: { pipeline: Pipeline; older: RunRecord; newer: RunRecord }) {
  const [found, setFound] = useState<Comparison | string | null>(null);
  useEffect(() => {
    const closed = new AbortController();
    void pipeline.rpc
      .call('compare_runs', { path: pipeline.runner.path, run_ids: [older.id, newer.id] }, closed.signal)
      .catch(messageOf)
      .then(result => closed.signal.aborted || setFound(result));
    return () => closed.abort();
  }, [pipeline, older.id, newer.id, newer.status]);
  if (typeof found !== 'object' || !found) {
    return <p className="kale-Hint">{found ?? 'Comparing…'}</p>;
  }
  const times = new Map(found.rows.filter(row => row.kind === 'seconds').map(row => [row.name, row.values]));
  const textOf = ({ kind, name, values }: ComparisonRow, place: number): string => {
    const [value, seconds] = [values[place], times.get(name)?.[place]];
    if (kind === 'code') {
      return value === null ? '–' : place === 0 ? 'old' : values[0] === null ? 'added' : 'new';
    }
    if (kind === 'step' && value === 'succeeded' && typeof seconds === 'number') {
      return duration(seconds);
    }
    return typeof value === 'number'
      ? shortNumber(value)
      : value === null && kind !== 'parameter'
        ? '–'
        : spell(value);
  };
  return (
    <table className="kale-Comparison">
      <thead>
        <tr>
          <td />
          <th scope="col">{startOf(older)}</th>
          <th scope="col">{startOf(newer)}</th>
        </tr>
      </thead>
      {GROUPS.map(([kind, title]) => {
        const rows = found.rows.filter(row => row.kind === kind && (kind !== 'code' || row.differs));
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
                  <th scope="row">{row.name}</th>
                  <td>{textOf(row, 0)}</td>
                  <td>
                    {textOf(row, 1)}
                    {kind === 'metric' && row.differs && <Change from={row.values[0]} to={row.values[1]} />}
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
