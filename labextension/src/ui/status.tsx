/** The status of a run or a step. Each status has a shape and a word, so colour is never the only signal. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import React from 'react';

import { describeLocation } from '../notebook/navigation';
import type { Failure } from '../protocol';
import type { RunFreshness, Status } from '../state/run-freshness';
import { CellLink } from './components';
import { formatDuration } from './format';

const MARKS: Record<Status, string> = {
  waiting: 'M5 8h.01M8 8h.01M11 8h.01',
  running: 'M8 1.5A6.5 6.5 0 0 1 14.5 8',
  succeeded: 'm5 8.2 2 2 4-4.2',
  cached: 'm4.8 5.6 2.3 2.4-2.3 2.4m3.8-4.8L10.9 8l-2.3 2.4',
  failed: 'm5.6 5.6 4.8 4.8m0-4.8-4.8 4.8',
  skipped: 'M5 8h6',
  cancelled: 'M6.2 6.2h3.6v3.6H6.2z',
  stale: 'm5.3 10.7.5-2 3.4-3.4 1.5 1.5-3.4 3.4z',
  broken: 'M8 4.8v3.7M8 11.2h.01',
};

export function StatusIcon({ status }: { status: Status | undefined }) {
  return (
    <svg className="kale-StatusIcon" data-status={status} viewBox="0 0 16 16" aria-hidden="true">
      <StatusMark status={status} />
    </svg>
  );
}

/** The shapes of a status icon, for use inside an SVG. */
export function StatusMark({ status }: { status: Status | undefined }) {
  return (
    <>
      <circle cx="8" cy="8" r="6.5" />
      {status && <path d={MARKS[status]} />}
    </>
  );
}

/** `StatusIcon` for the cells' labels, which React does not draw. */
export function statusIconElement(status: Status): SVGElement {
  const element = (tag: string, attributes: Record<string, string>) => {
    const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return node;
  };
  const icon = element('svg', { class: 'kale-StatusIcon', 'data-status': status, viewBox: '0 0 16 16' });
  icon.append(element('circle', { cx: '8', cy: '8', r: '6.5' }), element('path', { d: MARKS[status] }));
  return icon;
}

/** A status in a word or two. */
export function statusWord(status: Status): string {
  const words: Partial<Record<Status, string>> = {
    succeeded: 'done',
    skipped: 'not run',
    broken: 'has errors',
  };
  return words[status] ?? status;
}

/** A step's status in words, such as "done, 1.2 s". */
export function describeStatus(freshness: RunFreshness, step: string): string {
  const status = freshness.status(step);
  const time = status === 'succeeded' ? `, ${formatDuration(freshness.record(step)?.seconds ?? 0)}` : '';
  return status ? statusWord(status) + time : '';
}

/** The reason for a step's status, as a clause: why it is stale, was not cached or was left out. Else ''. */
export function explainStatus(freshness: RunFreshness, step: string): string {
  const status = freshness.status(step);
  const record = freshness.record(step);
  return (
    (status === 'stale' ? freshness.staleReason(step) : status === record?.status && record?.reason) || ''
  );
}

/** Marks a value as stale, if there is a reason. */
export function StaleMark({ reason }: { reason: string | null }) {
  return (
    reason && (
      <span className="kale-Stale" role="img" aria-label={`stale: ${reason}`} title={`Stale: ${reason}.`}>
        <StatusIcon status="stale" />
        stale
      </span>
    )
  );
}

/** A run's failure. Its traceback names cells by their places, as JupyterLab never shows their ids. */
export function FailureView(props: { failure: Failure; panel: NotebookPanel; freshness: RunFreshness }) {
  const { failure, panel, freshness } = props;
  const nameFrame = (frame: string, cell: string, line: string) =>
    describeLocation(panel, freshness.currentCellId(cell) ?? cell, Number(line)) ?? frame;
  return (
    <div className="kale-Failure">
      <p>{failure.message}</p>
      <CellLink panel={panel} cell={freshness.currentCellId(failure.cell)} line={failure.line} />
      {failure.traceback && (
        <details className="kale-Disclosure">
          <summary>Traceback</summary>
          <pre className="kale-Text" tabIndex={0}>
            {failure.traceback.replace(/File "<cell ([^>]*)>", line (\d+)/g, nameFrame)}
          </pre>
        </details>
      )}
    </div>
  );
}
