// Generated from the server's pydantic models by `make protocol`. Do not edit.

export interface Analysis {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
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
      /** Where to write the executed notebook, relative to the server root. */
      output?: string | null;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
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
  /** The OpenRPC document of these methods. */
  "rpc.discover": {
    params: Record<string, never>;
    result: Record<string, unknown>;
  };
}
