/** All that a step printed and drew, in order, kept up to date while it runs. */

import { OutputArea, OutputAreaModel } from '@jupyterlab/outputarea';
import { Widget } from '@lumino/widgets';
import React, { useEffect, useRef, useState } from 'react';

import { applyToOutputs } from '../../cells/apply-outputs';
import { poll } from '../../poll';
import type { StepRecord } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';

/** How often a step that is not running is looked at, while its run goes on. */
const IDLE_POLL_MS = 1000;
const WAIT_SECONDS = 10;
/** JupyterLab offers the outputs beyond these with a button. */
const MAX_OUTPUTS = 1000;

interface Props {
  pipeline: Pipeline;
  runId: string;
  record: StepRecord;
}

/**
 * Outputs here are never trusted: markup is sanitized, and no script runs. A plot's script would look for its
 * place by an id that the same plot under the cell has too.
 */
export function StepOutput({ pipeline, runId, record }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const [failure, setFailure] = useState<string | null>(null);
  const [isEmpty, setEmpty] = useState(true);
  const isRunning = useRef(false);
  isRunning.current = record.status === 'running';
  const step = record.name;

  useEffect(() => {
    const log = host.current;
    if (!log?.isConnected) {
      return;
    }
    const model = new OutputAreaModel({ trusted: false });
    const { rendermime } = pipeline.panel.content;
    const area = new OutputArea({ model, rendermime, maxNumberOutputs: MAX_OUTPUTS });
    Widget.attach(area, log);
    // A running step's log keeps scrolling to its end, unless the user has scrolled up.
    isAtEnd.current = isRunning.current;
    const growth = new ResizeObserver(() => isAtEnd.current && log.scrollTo({ top: log.scrollHeight }));
    growth.observe(area.node);

    const request = new AbortController();
    let revision: string | null = null;
    const load = async () => {
      const timeout = isRunning.current ? WAIT_SECONDS : 0;
      const params = { path: pipeline.runs.path, run_id: runId, step, revision, timeout };
      const reply = await pipeline.rpc.call('watch_step_outputs', params, request.signal);
      if (request.signal.aborted) {
        return null;
      }
      reply.changes.forEach(change => applyToOutputs(model, change));
      log.querySelectorAll('img').forEach(image => (image.alt ||= 'A picture that the step drew'));
      setEmpty(!model.length);
      revision = reply.revision;
      return revision ? (isRunning.current ? 0 : IDLE_POLL_MS) : null;
    };
    void poll(request.signal, load, error => setFailure(error?.message ?? null));
    return () => {
      request.abort();
      growth.disconnect();
      // React may have taken the host out of the page already, and Lumino detaches only what is in it.
      document.body.append(area.node);
      area.dispose();
      model.dispose();
    };
  }, [pipeline, runId, step]);

  return (
    <>
      {failure && (
        <p className="kale-mod-quiet" role="status">
          The log cannot be loaded. {failure} Trying again…
        </p>
      )}
      <div
        ref={host}
        className="kale-StepOutput"
        role="log"
        aria-label="Log"
        aria-live="off"
        tabIndex={0}
        hidden={isEmpty}
        onScroll={({ currentTarget: log }) =>
          (isAtEnd.current = log.scrollHeight - log.scrollTop - log.clientHeight < 8)
        }
      />
    </>
  );
}
