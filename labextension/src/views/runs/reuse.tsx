/** What a run reused inside the steps that ran, and why their other slow statements ran. */

import React from 'react';

import type { StepRecord } from '../../protocol';
import { CellLink } from '../../ui/components';
import { formatDuration } from '../../ui/format';
import type { PageProps } from '../page-props';

/** The seconds that a statement must have taken for its note to be shown, as in the terminal. */
const MIN_NOTE_SECONDS = 1;

/** Such as "2 statements reused, 9.8 s saved". It is empty if these steps reused none. */
export function describeReuse(records: StepRecord[]): string {
  const count = records.reduce((sum, record) => sum + record.reused, 0);
  const seconds = records.reduce((sum, record) => sum + record.reused_seconds, 0);
  const statements = count === 1 ? '1 statement' : `${count} statements`;
  return count ? `${statements} reused, ${formatDuration(seconds)} saved` : '';
}

export function StepReuse({ pipeline, freshness, record }: PageProps & { record: StepRecord }) {
  return (
    <>
      {record.reused > 0 && <p>{describeReuse([record])}.</p>}
      {record.reuse_notes
        .filter(note => note.seconds >= MIN_NOTE_SECONDS)
        .map((note, index) => (
          <p key={index} className="kale-mod-quiet">
            <code>{note.source}</code> ran for {formatDuration(note.seconds)}: {note.reason}.{' '}
            <CellLink panel={pipeline.panel} cell={freshness.currentCellId(note.cell)} line={note.line} />
          </p>
        ))}
    </>
  );
}
