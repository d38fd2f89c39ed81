/** The boxes that the sidebar is built from. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { caretDownIcon, closeIcon } from '@jupyterlab/ui-components';
import React, { type PropsWithChildren } from 'react';

import { kaleIcon } from '../icon';
import { describePlace, reveal } from '../notebook';

export function Section(props: PropsWithChildren<{ title: string; count: number }>) {
  return (
    <details className="kale-Section" aria-label={props.title} open>
      <summary>
        <caretDownIcon.react tag="span" className="kale-Section-caret" />
        <h3>{props.title}</h3>
        <span className="kale-Section-count">{props.count}</span>
      </summary>
      {props.children}
    </details>
  );
}

export function Placeholder(props: PropsWithChildren<{ title: string }>) {
  return (
    <div className="kale-Placeholder">
      <kaleIcon.react width="40px" />
      <h3>{props.title}</h3>
      <p>{props.children}</p>
    </div>
  );
}

export function Banner(
  props: PropsWithChildren<{ tone: 'error' | 'success' | 'note'; onClose?: () => void }>,
) {
  return (
    <div className="kale-Banner" data-tone={props.tone} role={props.tone === 'error' ? 'alert' : 'status'}>
      <div className="kale-Banner-body">{props.children}</div>
      {props.onClose && (
        <button className="kale-Link" aria-label="Dismiss" title="Dismiss" onClick={props.onClose}>
          <closeIcon.react tag="span" />
        </button>
      )}
    </div>
  );
}

/** Leads to a line of the notebook. Shows nothing if there is no such place. */
export function PlaceLink(props: { panel: NotebookPanel; cell: string | null; line: number | null }) {
  const { panel, cell, line } = props;
  const place = cell && describePlace(panel, cell, line);
  return cell && place ? (
    <button className="kale-Link" onClick={() => void reveal(panel, cell, line)}>
      {place}
    </button>
  ) : null;
}
