import React from 'react';

import type { Diagnostic } from '../protocol';
import { type PageProps, PlaceLink, Section } from '../ui/components';

const WORST_FIRST: Diagnostic['severity'][] = ['error', 'warning', 'note'];

// The page says these in its own way.
const SHOWN_ELSEWHERE = ['no-steps', 'proposed-steps'];
const MAX_PLACES = 12;

export function Problems({ pipeline, analysis }: PageProps) {
  const diagnostics = analysis.diagnostics.filter(found => !SHOWN_ELSEWHERE.includes(found.code));
  if (!diagnostics.length) {
    return null;
  }
  // One missing import is the same problem in every cell that uses it.
  const alike = new Map<string, [Diagnostic, ...Diagnostic[]]>();
  for (const found of WORST_FIRST.flatMap(severity =>
    diagnostics.filter(each => each.severity === severity),
  )) {
    const key = `${found.severity} ${found.message} ${found.remedy}`;
    alike.set(key, [...(alike.get(key) ?? []), found] as [Diagnostic, ...Diagnostic[]]);
  }
  const onlyNotes = diagnostics.every(found => found.severity === 'note');
  return (
    <Section title={onlyNotes ? 'Notes' : 'Problems'} count={diagnostics.length}>
      <ul className="kale-Problems">
        {[...alike].map(([key, [{ fix, ...found }, ...others]]) => (
          <li key={key} className="kale-Problem" data-tone={found.severity}>
            <div className="kale-Problem-head">
              <span className="kale-Problem-severity" title={found.code}>
                {found.severity}
              </span>
              <PlaceLink panel={pipeline.panel} cell={found.cell} line={found.line} />
            </div>
            <p>{found.message}</p>
            <p className="kale-mod-quiet">{found.remedy}</p>
            {others.length > 0 && (
              <details className="kale-Disclosure">
                <summary>{others.length} more like it</summary>
                <div className="kale-Row">
                  {others.slice(0, MAX_PLACES).map(({ cell, line }, place) => (
                    <PlaceLink key={place} panel={pipeline.panel} cell={cell} line={line} />
                  ))}
                </div>
              </details>
            )}
            {fix && (
              <button className="kale-Button" onClick={() => void pipeline.editor.fix(fix)}>
                {fix.title}
              </button>
            )}
          </li>
        ))}
      </ul>
    </Section>
  );
}
