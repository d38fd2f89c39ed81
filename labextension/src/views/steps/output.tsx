/** What a step printed and drew, kept up to date while it runs. */

import type { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import { Widget } from '@lumino/widgets';
import React, { useEffect, useLayoutEffect, useRef, useState } from 'react';

import type { Display, StepRecord } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';

const REFRESH_MS = 700;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;
// The text before a carriage return, which a progress bar has written over.
const OVERWRITTEN = /^[^\n]*\r(?=[^\r\n])/gm;

export function StepOutput({
  pipeline,
  runId,
  record,
}: {
  pipeline: Pipeline;
  runId: string;
  record: StepRecord;
}) {
  const [text, setText] = useState('');
  const [displays, setDisplays] = useState<Display[]>([]);
  const { name: step, status, attempts } = record;
  useEffect(() => {
    const request = new AbortController();
    const params = { path: pipeline.runs.path, run_id: runId, step };
    let timer: number | undefined;
    let revision: string | null = null;
    const read = async () => {
      try {
        const log = await pipeline.rpc.call('get_step_log', { ...params, limit: 20_000 }, request.signal);
        setText((log.stdout + log.stderr).replace(TERMINAL_CODES, '').replace(OVERWRITTEN, ''));
        const reply = await pipeline.rpc.call('get_step_displays', { ...params, revision }, request.signal);
        revision = reply.revision;
        setDisplays(previous => reply.displays ?? previous);
      } catch (error) {
        setText(previous => (request.signal.aborted ? previous : messageOf(error)));
      }
      if (status === 'running' && !request.signal.aborted) {
        timer = window.setTimeout(() => void read(), REFRESH_MS);
      }
    };
    void read();
    return () => {
      request.abort();
      window.clearTimeout(timer);
    };
  }, [pipeline, runId, step, status, attempts]);

  return (
    <>
      {text && <Log text={text} />}
      {displays.map((display, index) => (
        <Rendered key={index} registry={pipeline.panel.content.rendermime} display={display} />
      ))}
    </>
  );
}

/** A log that keeps scrolling to its end, unless the user has scrolled up. */
function Log({ text }: { text: string }) {
  const node = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) {
      node.current?.scrollTo({ top: node.current.scrollHeight });
    }
  }, [text]);
  return (
    <pre
      ref={node}
      className="kale-Text"
      role="log"
      aria-label="Log"
      aria-live="off"
      tabIndex={0}
      onScroll={({ currentTarget: log }) =>
        (isAtEnd.current = log.scrollHeight - log.scrollTop - log.clientHeight < 8)
      }
    >
      {text}
    </pre>
  );
}

/**
 * A rich output. It is never rendered as trusted, because the run may be someone else's: markup is
 * sanitized, and no script runs.
 */
function Rendered({ registry, display }: { registry: IRenderMimeRegistry; display: Display }) {
  const host = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const data = display.data as ReadonlyPartialJSONObject;
    const type = registry.preferredMimeType(data, 'ensure');
    if (!type || !host.current?.isConnected) {
      return;
    }
    const renderer = registry.createRenderer(type);
    Widget.attach(renderer, host.current);
    void renderer.renderModel(registry.createModel({ data, trusted: false })).then(() => {
      renderer.node.querySelectorAll('img').forEach(image => (image.alt ||= 'A picture that the step drew'));
    });
    return () => {
      // React may have taken the host out of the page already, and Lumino detaches only what is in it.
      document.body.append(renderer.node);
      renderer.dispose();
    };
  }, [registry, display]);
  return <div ref={host} className="kale-Display" />;
}
