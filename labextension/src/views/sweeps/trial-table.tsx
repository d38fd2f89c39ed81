/** The trial table. The server decides its columns; here they are only sorted. */

import React, { useState } from 'react';

import type { Trial } from '../../protocol';
import type { Status } from '../../state/run-freshness';
import type { Results } from '../../state/sweeps';
import { formatNumber, formatValue, isNumber, metricFlag, metricLabel } from '../../ui/format';
import { StatusIcon } from '../../ui/status';

const PAGE_SIZE = 200;
// The indexes of the table's first columns.
const [STATUS, NAME, OBJECTIVE] = [0, 1, 2];
const COLLATOR = new Intl.Collator(undefined, { numeric: true });

export const TRIAL_STATUSES: Record<Trial['status'], Status> = {
  Created: 'waiting',
  Running: 'running',
  Succeeded: 'succeeded',
  Failed: 'failed',
  Killed: 'cancelled',
  MetricsUnavailable: 'broken',
  EarlyStopped: 'skipped',
};

interface Order {
  column: number;
  descending: boolean;
}

/** A metric's or a parameter's value. A number is rounded only beside its `peers`. */
function formatTrialValue(value: unknown, peers?: unknown[]): string {
  return isNumber(value) ? formatNumber(value, peers) : formatValue(value);
}

/** The rows in the chosen order. Empty cells come last in either direction. */
function sorted(rows: unknown[][], order: Order | null): unknown[][] {
  if (!order) {
    return rows;
  }
  return [...rows].sort((upper, lower) => {
    const [one, other] = [upper[order.column], lower[order.column]];
    if (one === null || other === null) {
      return Number(one === null) - Number(other === null);
    }
    const difference = Number(one) - Number(other);
    // Integers beyond a float's precision differ only in their digits.
    const ascending = !difference ? COLLATOR.compare(formatValue(one), formatValue(other)) : difference;
    return order.descending ? -ascending : ascending;
  });
}

interface TableProps extends Results {
  chosen: Trial | null;
  onChoose: (trial: string) => void;
}

export function TrialTable({ sweep, table, chosen, onChoose }: TableProps) {
  const [order, setOrder] = useState<Order | null>(null);
  const [rowLimit, setRowLimit] = useState(PAGE_SIZE);
  const rows = sorted(table.rows, order).slice(0, rowLimit);
  const { metric, additional } = sweep.spec.objective;
  const metrics = [metric, ...additional];
  const titles = table.columns.map((name, column) =>
    metrics[column - OBJECTIVE] === name ? metricLabel(name, sweep) : name,
  );
  const columns = titles.map((_, column) => table.rows.map(row => row[column])).slice(OBJECTIVE);
  const trials = new Map(sweep.trials.map(trial => [trial.name, trial]));
  const names = rows.map(row => String(row[NAME]));
  const tabStop = Math.max(names.indexOf(chosen?.name ?? ''), 0);
  const direction = order?.descending ? 'descending' : 'ascending';
  const sortBy = (column: number) => {
    const bestFirst = column === OBJECTIVE && sweep.spec.objective.maximize;
    setOrder({ column, descending: order?.column === column ? !order.descending : bestFirst });
  };
  const onKeyDown = (event: React.KeyboardEvent<HTMLElement>, from: number) => {
    const to = { ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: names.length - 1 }[event.key] ?? -1;
    const button = event.currentTarget.closest('tbody')?.children[to]?.querySelector('button');
    if (button) {
      event.preventDefault();
      button.focus();
      button.click();
    }
  };
  return (
    <div className="kale-Trials">
      <table aria-label="Trials">
        <thead>
          <tr>
            {titles.map((title, column) => (
              <th key={column} scope="col" aria-sort={order?.column === column ? direction : undefined}>
                <button title={`Sort by ${title}`} onClick={() => sortBy(column)}>
                  {title}
                  <span aria-hidden="true">
                    {order?.column === column && (order.descending ? ' ▼' : ' ▲')}
                  </span>
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => {
            const name = String(row[NAME]);
            const status = row[STATUS] as Trial['status'];
            return (
              <tr
                key={name}
                data-best={name === sweep.best}
                aria-current={name === chosen?.name}
                onClick={() => onChoose(name)}
              >
                <td title={status}>
                  <StatusIcon status={TRIAL_STATUSES[status]} />
                  <span className="kale-Trials-status">{status}</span>
                </td>
                <th scope="row">
                  <button
                    title={name}
                    tabIndex={index === tabStop ? 0 : -1}
                    onKeyDown={event => onKeyDown(event, index)}
                  >
                    {name}
                  </button>
                  {name === sweep.best && <BestMark />}
                </th>
                {row.slice(OBJECTIVE).map((value, column) => (
                  <td key={column} title={value === null ? undefined : formatValue(value)}>
                    {value === null ? (
                      <span className="kale-NotFinite">
                        {metricFlag(trials.get(name) ?? null, metrics[column] ?? '')}
                      </span>
                    ) : (
                      formatTrialValue(value, columns[column])
                    )}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {table.rows.length > rowLimit && (
        <button className="kale-Link" onClick={() => setRowLimit(rowLimit + PAGE_SIZE)}>
          Show more ({table.rows.length - rowLimit} left)
        </button>
      )}
    </div>
  );
}

export function BestMark() {
  return (
    <span className="kale-Best" role="img" aria-label="best" title="The best trial">
      ★
    </span>
  );
}
