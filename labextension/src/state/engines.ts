/** What an engine can do, as the server states it in `engine_details`. */

import type { EngineInfo } from '../protocol';

export const DEFAULT_ENGINE = 'local';

/** The details of the named engine. One that the server does not know takes no options. */
export function findEngine(engines: EngineInfo[], name: string): EngineInfo {
  return engines.find(engine => engine.name === name) ?? { name, title: name, options: [], has_cache: false };
}
