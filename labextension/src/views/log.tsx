/** What a step printed. It is fetched only while the user has it open. */

import React, { useEffect, useState } from 'react';

import type { StepRecord } from '../protocol';
import { messageOf } from '../rpc';
import type { Runner } from '../runner';

const REFRESH_MS = 1000;
const TERMINAL_CODES = /\x1b\[[0-9;]*[A-Za-z]/g;

interface LogProps {
  runner: Runner;
  runId: string;
  record: StepRecord;
}

export function Log(props: LogProps) {
  const [open, setOpen] = useState(false);
  return (
    <details className="kale-Disclosure" onToggle={event => setOpen(event.currentTarget.open)}>
      <summary>Log</summary>
      {open && <LogText key={props.runId} {...props} />}
    </details>
  );
}

function LogText({ runner, runId, record: { name, status } }: LogProps) {
  const [text, setText] = useState('…');
  useEffect(() => {
    const closed = new AbortController();
    let timer: number | undefined;
    const read = async () => {
      const latest = await runner
        .readLog(runId, name, closed.signal)
        .then(log => log.stdout + log.stderr || 'Nothing was printed.', messageOf);
      if (!closed.signal.aborted) {
        setText(latest.replace(TERMINAL_CODES, ''));
        timer = status === 'running' ? window.setTimeout(() => void read(), REFRESH_MS) : undefined;
      }
    };
    void read();
    return () => {
      closed.abort();
      window.clearTimeout(timer);
    };
  }, [runner, runId, name, status]);
  return (
    <pre className="kale-Text" tabIndex={0}>
      {text}
    </pre>
  );
}
