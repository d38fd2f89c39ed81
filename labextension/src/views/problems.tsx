/** The list of the analysis's errors, warnings and notes, with their quick fixes. */

import React from 'react';

import type { Diagnostic } from '../protocol';
import { CellLink, Section } from '../ui/components';
import type { PageProps } from './page-props';

const WORST_FIRST: Diagnostic['severity'][] = ['error', 'warning', 'note'];

// The codes of diagnostics that have a view of their own.
const SHOWN_ELSEWHERE = ['no-steps', 'proposed-steps'];
const MAX_LINKS = 12;

export function Problems({ pipeline, analysis }: PageProps) {
  const diagnostics = analysis.diagnostics.filter(diagnostic => !SHOWN_ELSEWHERE.includes(diagnostic.code));
  if (!diagnostics.length) {
    return null;
  }
  // Equal diagnostics are listed once: one missing import is the same problem in every cell that uses it.
  const groups = new Map<string, [Diagnostic, ...Diagnostic[]]>();
  const sorted = WORST_FIRST.flatMap(severity => diagnostics.filter(each => each.severity === severity));
  for (const diagnostic of sorted) {
    const key = `${diagnostic.severity} ${diagnostic.message} ${diagnostic.remedy}`;
    groups.set(key, [...(groups.get(key) ?? []), diagnostic] as [Diagnostic, ...Diagnostic[]]);
  }
  const onlyNotes = diagnostics.every(diagnostic => diagnostic.severity === 'note');
  return (
    <Section title={onlyNotes ? 'Notes' : 'Problems'} count={diagnostics.length}>
      <ul className="kale-Problems">
        {[...groups].map(([key, [{ fix, ...diagnostic }, ...others]]) => (
          <li key={key} className="kale-Problem" data-tone={diagnostic.severity}>
            <div className="kale-Problem-head">
              <span className="kale-Problem-severity" title={diagnostic.code}>
                {diagnostic.severity}
              </span>
              <CellLink panel={pipeline.panel} cell={diagnostic.cell} line={diagnostic.line} />
            </div>
            <p>{diagnostic.message}</p>
            <p className="kale-mod-quiet">{diagnostic.remedy}</p>
            {others.length > 0 && (
              <details className="kale-Disclosure">
                <summary>{others.length} more like it</summary>
                <div className="kale-Row">
                  {others.slice(0, MAX_LINKS).map(({ cell, line }, index) => (
                    <CellLink key={index} panel={pipeline.panel} cell={cell} line={line} />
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
