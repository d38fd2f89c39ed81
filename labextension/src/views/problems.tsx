import React from 'react';

import type { Diagnostic } from '../protocol';
import { type PageProps, PlaceLink, Section } from './layout';

const WORST_FIRST: Diagnostic['severity'][] = ['error', 'warning', 'note'];

// The page says these in its own way.
const SHOWN_ELSEWHERE = ['no-steps', 'proposed-steps'];
const MOST_LISTED = 100;

export function Problems({ pipeline, analysis }: PageProps) {
  const diagnostics = analysis.diagnostics.filter(found => !SHOWN_ELSEWHERE.includes(found.code));
  if (!diagnostics.length) {
    return null;
  }
  const sorted = WORST_FIRST.flatMap(severity => diagnostics.filter(found => found.severity === severity));
  const onlyNotes = diagnostics.every(found => found.severity === 'note');
  return (
    <Section title={onlyNotes ? 'Notes' : 'Problems'} count={diagnostics.length}>
      <ul>
        {sorted.slice(0, MOST_LISTED).map(({ fix, ...found }, index) => (
          <li key={index} className="kale-Problem" data-tone={found.severity}>
            <div className="kale-Problem-head">
              <span className="kale-Problem-severity" title={found.code}>
                {found.severity}
              </span>
              <PlaceLink panel={pipeline.panel} cell={found.cell} line={found.line} />
            </div>
            <p>{found.message}</p>
            <p className="kale-mod-quiet">{found.remedy}</p>
            {fix && (
              <button className="kale-Button" onClick={() => void pipeline.fix(fix)}>
                {fix.title}
              </button>
            )}
          </li>
        ))}
      </ul>
      {sorted.length > MOST_LISTED && <p className="kale-Hint">And {sorted.length - MOST_LISTED} more.</p>}
    </Section>
  );
}
