/** The variables that a step gives or takes. Each opens to show its type, its shape and its first rows. */

import React, { useEffect, useState } from 'react';

import type { Excerpt, ValuePreview } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';

export interface Handover {
  pipeline: Pipeline;
  /** The step that gives the variables. */
  source: string;
  /** The step that takes them. Without one, they are shown as `source` left them. */
  target?: string;
}

/** A button for each variable, and the previews of those that are open. */
export function useVariables(names: string[], handover: Handover, initiallyOpen: string[] = []) {
  const [open, setOpen] = useState(initiallyOpen);
  const chips = names.map(name => (
    <button
      key={name}
      className="kale-Chip"
      data-kind="variable"
      title={`Show the value of ${name}`}
      aria-expanded={open.includes(name)}
      onClick={() => setOpen(open.includes(name) ? open.filter(other => other !== name) : [...open, name])}
    >
      <code>{name}</code>
    </button>
  ));
  const previews = names
    .filter(name => open.includes(name))
    .map(name => <Preview key={name} name={name} {...handover} />);
  return { chips, previews };
}

function Preview({ pipeline, name, source, target }: Handover & { name: string }) {
  const { run, path } = pipeline.runs;
  const runId = run?.id;
  const statuses = run?.steps
    .flatMap(step => ([source, target].includes(step.name) ? step.status : []))
    .join();
  const [answer, setAnswer] = useState<{ runId: string; found: ValuePreview | string } | null>(null);
  const [tries, setTries] = useState(0);
  useEffect(() => {
    const request = new AbortController();
    if (runId) {
      void pipeline.rpc
        .call('get_value_preview', { path, run_id: runId, name, source, target }, request.signal)
        .catch(messageOf)
        .then(found => request.signal.aborted || setAnswer({ runId, found }));
    }
    return () => request.abort();
  }, [pipeline, path, runId, statuses, name, source, target, tries]);
  const found = answer && answer.runId === runId ? answer.found : null;
  const preview = typeof found === 'object' ? found : null;
  const facts = [preview?.type, preview?.shape?.join(' × '), preview?.excerpt?.dtype].filter(Boolean);
  const note = runId ? (preview?.note ?? (found ? '' : 'Reading…')) : 'Run the pipeline to see its value.';
  return (
    <div className="kale-Value" role="group" aria-label={`Value of ${name}`}>
      <p>
        <code>{name}</code> <span className="kale-mod-quiet">{facts.join(', ')}</span>
      </p>
      {preview?.excerpt && <ExcerptView excerpt={preview.excerpt} />}
      {note && <p className="kale-mod-quiet">{note}</p>}
      {typeof found === 'string' && (
        <p role="alert">
          {found}{' '}
          <button className="kale-Link" onClick={() => setTries(tries + 1)}>
            Try again
          </button>
        </p>
      )}
    </div>
  );
}

function ExcerptView({
  excerpt: { text, length, width, columns, dtypes, index, rows },
}: {
  excerpt: Excerpt;
}) {
  if (length === null) {
    return text && <pre>{text}</pre>;
  }
  const moreRows = length - rows.length;
  const moreColumns = (width ?? 0) - columns.length;
  const more = [moreRows > 0 && counted(moreRows, 'row'), moreColumns > 0 && counted(moreColumns, 'column')];
  return (
    <>
      <div className="kale-Value-rows" tabIndex={0}>
        <table data-items={!columns.length}>
          {columns.length > 0 && (
            <thead>
              <tr>
                <td />
                {columns.map((title, column) => (
                  <th key={column} scope="col">
                    {title}
                    <small>{dtypes[column]}</small>
                  </th>
                ))}
              </tr>
            </thead>
          )}
          <tbody>
            {rows.map((cells, row) => (
              <tr key={row}>
                <th scope="row">{index[row]}</th>
                {cells.map((cell, column) => (
                  <td key={column}>{cell}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {more.some(Boolean) && <p className="kale-mod-quiet">{more.filter(Boolean).join(', ')}</p>}
      {length === 0 && <p className="kale-mod-quiet">It is empty.</p>}
    </>
  );
}

function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} more ${noun}${count === 1 ? '' : 's'}`;
}
