/** The trial table. The server decides its columns; here they are only sorted. */

import React, { useState } from 'react';

import type { Trial } from '../../protocol';
import type { Status } from '../../state/run-freshness';
import type { Results } from '../../state/sweeps';
import { shortNumber } from '../runs/metrics';
import { spell } from '../runs/options';
import { StatusIcon } from '../../ui/status';

const PAGE = 200;
const [STATUS, NAME, OBJECTIVE] = [0, 1, 2];
const COLLATOR = new Intl.Collator(undefined, { numeric: true });

export const TRIAL_MARKS: Record<Trial['status'], Status> = {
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

export function valueText(value: unknown): string {
  return typeof value === 'number' ? shortNumber(value) : spell(value);
}

/** Empty cells come last, either way. */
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
    const rising = Number.isNaN(difference) ? COLLATOR.compare(spell(one), spell(other)) : difference;
    return order.descending ? -rising : rising;
  });
}

interface TableProps extends Results {
  chosen: Trial | null;
  onChoose: (trial: string) => void;
}

export function TrialTable({ sweep, table, chosen, onChoose }: TableProps) {
  const [order, setOrder] = useState<Order | null>(null);
  const [most, setMost] = useState(PAGE);
  const rows = sorted(table.rows, order).slice(0, most);
  const names = rows.map(row => String(row[NAME]));
  const tabStop = Math.max(names.indexOf(chosen?.name ?? ''), 0);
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
            {table.columns.map((title, column) => (
              <th
                key={column}
                scope="col"
                aria-sort={
                  order?.column !== column ? undefined : order.descending ? 'descending' : 'ascending'
                }
              >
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
          {rows.map((row, place) => {
            const [name, status] = [String(row[NAME]), row[STATUS] as Trial['status']];
            return (
              <tr
                key={name}
                data-best={name === sweep.best}
                aria-current={name === chosen?.name}
                onClick={() => onChoose(name)}
              >
                <td title={status}>
                  <StatusIcon status={TRIAL_MARKS[status]} />
                  <span className="kale-Trials-status">{status}</span>
                </td>
                <th scope="row">
                  <button
                    title={name}
                    tabIndex={place === tabStop ? 0 : -1}
                    onKeyDown={event => onKeyDown(event, place)}
                  >
                    {name}
                  </button>
                  {name === sweep.best && <BestMark />}
                </th>
                {row.slice(OBJECTIVE).map((value, column) => (
                  <td key={column} title={value === null ? undefined : spell(value)}>
                    {value !== null && valueText(value)}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {table.rows.length > most && (
        <button className="kale-Link" onClick={() => setMost(most + PAGE)}>
          Show more ({table.rows.length - most} left)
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
