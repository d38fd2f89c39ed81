/** The one place where the sidebar talks to the server. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import { parseJson } from './big-integers';
import type { Methods } from './protocol';

interface Reply<Result> {
  result: Result;
  error?: { code: number; message: string };
}

/** No reply came, so the same call may work later. */
export class ConnectionLost extends Error {}

/** The Jupyter server runs, but without Kale's server extension. */
export class ExtensionMissing extends Error {}

/** The file is not a Python notebook. */
export class UnreadableNotebook extends Error {}

const UNREADABLE_NOTEBOOK = -32003;

/** A JSON-RPC client for the methods in protocol.ts. */
export class Rpc {
  private lastId = 0;

  constructor(private readonly settings: ServerConnection.ISettings) {}

  /** Call a method. Rejects with an error whose message is written for the user. */
  async call<Name extends keyof Methods>(
    method: Name,
    params: Methods[Name]['params'],
    signal?: AbortSignal,
  ): Promise<Methods[Name]['result']> {
    const response = await this.post(
      JSON.stringify({ jsonrpc: '2.0', id: ++this.lastId, method, params }),
      signal,
    );
    const reply = (await response
      .text()
      .then(parseJson)
      .catch(() => {
        throw new ConnectionLost("The Jupyter server's reply was cut short.");
      })) as Reply<Methods[Name]['result']>;
    if (reply.error) {
      const { code, message } = reply.error;
      throw code === UNREADABLE_NOTEBOOK ? new UnreadableNotebook(message) : new Error(message);
    }
    return reply.result;
  }

  private async post(body: string, signal?: AbortSignal): Promise<Response> {
    const url = URLExt.join(this.settings.baseUrl, 'kale', 'rpc');
    let response: Response;
    try {
      response = await ServerConnection.makeRequest(url, { method: 'POST', body, signal }, this.settings);
    } catch {
      throw new ConnectionLost('The Jupyter server cannot be reached.');
    }
    if (response.ok) {
      return response;
    }
    if (response.status === 404 || response.status === 405) {
      throw new ExtensionMissing("Kale's server extension is not running.");
    }
    const message = `The Jupyter server answered ${response.status} ${response.statusText}.`;
    // A proxy replies with 502 or more when the server behind it is down.
    throw response.status >= 502 ? new ConnectionLost(message) : new Error(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
