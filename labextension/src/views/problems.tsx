import type { NotebookPanel } from '@jupyterlab/notebook';
import React from 'react';

import type { Diagnostic } from '../protocol';
import { PlaceLink, Section } from './layout';

const WORST_FIRST: Diagnostic['severity'][] = ['error', 'warning', 'note'];

export function Problems({ diagnostics, panel }: { diagnostics: Diagnostic[]; panel: NotebookPanel }) {
  if (!diagnostics.length) {
    return null;
  }
  const sorted = WORST_FIRST.flatMap(severity => diagnostics.filter(found => found.severity === severity));
  const onlyNotes = diagnostics.every(found => found.severity === 'note');
  return (
    <Section title={onlyNotes ? 'Notes' : 'Problems'} count={diagnostics.length}>
      <ul>
        {sorted.map((found, index) => (
          <li key={index} className="kale-Problem" data-tone={found.severity}>
            <div className="kale-Problem-head">
              <span className="kale-Problem-severity" title={found.code}>
                {found.severity}
              </span>
              <PlaceLink panel={panel} cell={found.cell} line={found.line} />
            </div>
            <p>{found.message}</p>
            <p className="kale-mod-quiet">{found.remedy}</p>
          </li>
        ))}
      </ul>
    </Section>
  );
}
