/** The server's check of the settings, for the fields to show. */

import { createContext, useCallback, useContext } from 'react';

import { notebookParams } from '../../notebook/content';
import type { SettingProblem } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { type Loaded, useLoaded } from '../../ui/polling';

export const SettingProblems = createContext<SettingProblem[]>([]);

/** Have the settings checked whenever they change. */
export function useSettingsCheck({ rpc, panel, editor }: Pipeline): Loaded<SettingProblem[]> {
  const load = useCallback(() => rpc.call('check_settings', notebookParams(panel)), [rpc, panel]);
  return useLoaded(load, null, JSON.stringify([panel.context.path, editor.settings]));
}

/** A function that gives a setting's first problem, by its key. */
export function useProblemOf(): (setting: string) => SettingProblem | undefined {
  const problems = useContext(SettingProblems);
  return setting => problems.find(problem => problem.setting === setting);
}
