// Generated from the server's pydantic models by `make protocol`. Do not edit.

export interface Analysis {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
}

export interface Comparison {
  runs: Array<string>;
  rows: Array<Contrast>;
}

export interface Contrast {
  kind: "parameter" | "metric" | "step" | "seconds" | "code";
  name: string;
  values: Array<unknown>;
  differs: boolean;
}

export interface Diagnostic {
  code: string;
  severity: "error" | "warning" | "note";
  message: string;
  remedy: string;
  cell: string | null;
  line: number | null;
}

export interface Difference {
  kind: "output" | "metric" | "failure";
  cell: string | null;
  step: string | null;
  message: string;
  kernel: string;
  pipeline: string;
}

export interface Edge {
  source: string;
  target: string;
  variables: Array<string>;
  declared: boolean;
  reason: string;
  remedy: string;
}

export interface Estimate {
  seconds: number;
  peak: Record<string, number>;
  untimed: Array<string>;
}

export interface Failure {
  kind: "exception" | "exit" | "signal" | "handover" | "engine" | "memory" | "runtime";
  message: string;
  cell: string | null;
  line: number | null;
  traceback: string;
}

export interface Freed {
  freed: number;
  size: number;
  max_size: number;
  runs: Array<string>;
  entries: number;
  in_progress: Array<string>;
  notices: Array<string>;
}

export interface Package {
  /** Relative to the server root. */
  pipeline_package_path: string;
  /** Relative to the server root. */
  script_path: string;
  script_content: string;
  pipeline_metadata: Record<string, unknown>;
}

export interface Parameter {
  name: string;
  type: string;
  default: unknown;
  cell: string;
  line: number;
  optional: boolean;
}

export interface Preview {
  steps: Array<Prospect>;
  setup: Array<Prospect>;
  estimate: Estimate;
  notices: Array<string>;
}

export interface Prospect {
  name: string;
  status: "cached" | "runs" | "may run" | "skipped";
  reason: string;
  seconds: number | null;
}

export interface RunRecord {
  id: string;
  notebook: string;
  engine: string;
  started: string;
  status: "running" | "succeeded" | "failed" | "cancelled";
  seconds: number;
  parameters: Record<string, unknown>;
  metrics: Record<string, boolean | number | null>;
  metric_flags: Record<string, string>;
  steps: Array<StepRecord>;
  setup: Array<StepRecord>;
  notices: Array<string>;
  error: Failure | null;
  estimate: Estimate | null;
  store: string | null;
  format: number;
}

export interface RunState {
  /** The notebook that the run belongs to. */
  path: string;
  /** Changes whenever the record does. */
  revision: string;
  run: RunRecord;
}

export interface Split {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
  /** Each code cell's tags after the proposal, by cell id. */
  tags: Record<string, Array<string>>;
  /** What kubeflow_notebook holds after the proposal. */
  settings: Record<string, unknown>;
}

export interface Step {
  name: string;
  cells: Array<string>;
  ins: Array<string>;
  outs: Array<string>;
  parameters: Array<string>;
  metrics: Array<string>;
  job: string;
  parts: Array<string>;
}

export interface StepLog {
  stdout: string;
  stderr: string;
}

export interface StepRecord {
  name: string;
  status: "waiting" | "running" | "succeeded" | "cached" | "failed" | "skipped" | "cancelled";
  seconds: number;
  error: Failure | null;
  logs: Array<string>;
  reason: string;
  origin: string | null;
  attempts: number;
  resources: Record<string, number>;
}

export interface Variable {
  name: string;
  step: string;
  type: string;
  size: number;
}

export interface Verdict {
  same: boolean;
  differences: Array<Difference>;
  unsteady: Array<Difference>;
  kernel_runs: number;
  run: string;
}

export interface Methods {
  /** The notebook's steps, the edges between them, its parameters, metrics and diagnostics. */
  "detect_dependencies": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Analysis;
  };
  /** Each metric's Kubeflow-safe name, then its variable. */
  "get_pipeline_metrics": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Record<string, string>;
  };
  /** The name, type and default value of each parameter. */
  "get_pipeline_parameters": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Array<[string, string, unknown]>;
  };
  /** True, or an error whose data holds the diagnostics. */
  "validate_notebook": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: true;
  };
  /** Write the Kubeflow Pipelines package and its script. */
  "compile": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Where to write, relative to the server root. */
      directory?: string | null;
    };
    result: Package;
  };
  /** Write the Kubeflow Pipelines package and its script. */
  "compile_notebook": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Where to write, relative to the server root. */
      directory?: string | null;
    };
    result: Package;
  };
  /** Propose tags for the cells that are in no step. A file is written only if `output` is given. */
  "split": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Where to write the tagged notebook, relative to the server root. */
      output?: string | null;
    };
    result: Split;
  };
  /** Run the notebook in a kernel and as a pipeline, and compare. The reply comes when both are done. */
  "verify": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Verdict;
  };
  /** Start a run and return at once. It goes on until it ends, is cancelled or the server stops. */
  "start_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** What runs the steps. */
      engine?: string;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
      /** Run only this step and those above it. */
      until?: string | null;
      /** Variables to save though no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource. */
      resources?: Record<string, string | number>;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number>;
      /** local or global, by resource. */
      resource_scopes?: Record<string, string>;
      /** The address of a Dask cluster. Without it one is started. */
      scheduler?: string | null;
      /** For a Dask run's values: an fsspec URL, or a folder relative to the server root. */
      store?: string | null;
      /** Where to write the executed notebook, relative to the server root. */
      output?: string | null;
    };
    result: RunState;
  };
  /** The run's record, as soon as it differs from the given revision, has ended, or the time is up. */
  "watch_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The revision last seen. The reply waits for another one. */
      revision?: string | null;
      /** The most seconds to wait. */
      timeout?: number;
    };
    result: RunState;
  };
  /** Ask a run to stop. False if it had ended already. */
  "cancel_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
    };
    result: boolean;
  };
  /** The notebook's runs, newest first. */
  "list_runs": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The most runs to return. */
      limit?: number;
    };
    result: Array<RunRecord>;
  };
  /** The end of what a step has printed so far. */
  "get_step_log": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The name of a step. */
      step: string;
      /** How much of each stream's end to return. */
      limit?: number;
    };
    result: StepLog;
  };
  /** A dry run: which steps would run and why, with the expected duration and peak demand. */
  "preview_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** What runs the steps. */
      engine?: string;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
      /** Run only this step and those above it. */
      until?: string | null;
      /** Variables to save though no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource. */
      resources?: Record<string, string | number>;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number>;
      /** local or global, by resource. */
      resource_scopes?: Record<string, string>;
      /** The address of a Dask cluster. Without it one is started. */
      scheduler?: string | null;
      /** For a Dask run's values: an fsspec URL, or a folder relative to the server root. */
      store?: string | null;
    };
    result: Preview;
  };
  /** Parameters, metrics, code, statuses and times of runs, side by side. */
  "compare_runs": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** By default the last two runs. */
      run_ids?: Array<string>;
    };
    result: Comparison;
  };
  /** The variables that a run saved. None of them is loaded. */
  "list_variables": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** As they stood after this step; by default at the run's end. */
      step?: string | null;
    };
    result: Array<Variable>;
  };
  /** Shrink the .kale folder beside the notebook, the least recently used first. */
  "gc": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** What may stay in .kale: bytes, or a size such as 500MB. */
      max_size?: string | number;
      /** Only say what would be removed. */
      dry_run?: boolean;
    };
    result: Freed;
  };
  /** The OpenRPC document of these methods. */
  "rpc.discover": {
    params: Record<string, never>;
    result: Record<string, unknown>;
  };
}
