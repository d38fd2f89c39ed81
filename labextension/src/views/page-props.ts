import type { Inspection } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import type { RunFreshness } from '../state/run-freshness';

/** What a view of an analysed notebook gets. `analysis` and `freshness` are the pipeline's, known not to be null. */
export interface PageProps {
  pipeline: Pipeline;
  analysis: Inspection;
  freshness: RunFreshness;
}
