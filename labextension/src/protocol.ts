// Generated from the server's pydantic models by `make protocol`. Do not edit.

export interface Analysis {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
  /** By id, where each cell of a referenced notebook is from. */
  places: Record<string, Place>;
  /** The further edges that pods need for outside effects. */
  effect_edges: Array<Edge>;
}

export interface Cause {
  code: string;
  step: string | null;
  cell: string | null;
  line: number | null;
  message: string;
  remedy: string;
  evidence: Array<string>;
  chain: Array<ChainLink>;
  place: string;
  source: string;
}

export interface Caveat {
  code: "not-restored" | "edited-meanwhile" | "unwatched-change" | "files-elsewhere";
  path: string | null;
  message: string;
}

export interface CellProfile {
  cell: string;
  title: string;
  step: string;
  source: string;
  seconds: number;
  weight: number;
  cpu_seconds: number;
  memory: number;
}

export interface CellSummary {
  id: string;
  role: "step" | "imports" | "functions" | "parameters" | "preamble" | "metrics" | "skip" | "notebook";
  step: string | null;
  tagged: boolean;
  proposed: boolean;
  prev: Array<string>;
  options: StepOptions | null;
  path: string;
}

export interface ChainLink {
  code: string;
  step: string | null;
  message: string;
}

export interface Change {
  kind: "code" | "parameter" | "data" | "package";
  name: string;
  message: string;
}

export interface CheckedValue {
  /** A digest of the notebook's own value, for later checks. */
  replaces: string;
  /** Whether the notebook's own value has been edited since. */
  is_outdated: boolean;
  /** Whether it or the notebook's value is a secret, not to be stored. */
  is_secret: boolean;
  /** The text as a value of the parameter's type. Null with a problem. */
  value: unknown;
  /** Why a run would refuse it. */
  problem: string | null;
}

export interface ClusterRun {
  id: string;
  name: string;
  status: string;
  finished: boolean;
  link: string;
  created: string | null;
  seconds: number | null;
  parameters: Record<string, unknown>;
  error: string | null;
  pipeline_root: string | null;
  metrics: Record<string, boolean | number | null>;
  metric_flags: Record<string, string>;
  metrics_problem: string | null;
}

export interface CollectionResult {
  folder: string;
  run: string | null;
  files: Array<string>;
  collectors: Record<string, string>;
  notices: Array<string>;
}

export interface Comparison {
  runs: Array<string>;
  rows: Array<ComparisonRow>;
}

export interface ComparisonRow {
  kind: "parameter" | "metric" | "step" | "seconds" | "code";
  name: string;
  values: Array<unknown>;
  differs: boolean;
  label: string;
}

export interface Diagnosis {
  run: string | null;
  status: string;
  causes: Array<Cause>;
  affected: Array<string>;
  unexplained: Array<Unexplained>;
  last_good_run: string | null;
  changes: Array<Change>;
  notices: Array<string>;
}

export interface Diagnostic {
  code: string;
  severity: "error" | "warning" | "note";
  message: string;
  remedy: string;
  cell: string | null;
  line: number | null;
  fix: Fix | null;
}

export interface Difference {
  kind: "output" | "metric" | "failure" | "file";
  cell: string | null;
  step: string | null;
  message: string;
  kernel: string;
  pipeline: string;
  path: string | null;
}

export interface Dimension {
  name: string;
  kind: "int" | "double" | "categorical" | "discrete";
  low: number;
  high: number;
  step: number | null;
  log: boolean;
  values: Array<unknown>;
}

export interface Display {
  data: Record<string, unknown>;
}

export interface Edge {
  source: string;
  target: string;
  variables: Array<string>;
  declared: boolean;
  reason: string;
  remedy: string;
  causes: Array<string>;
}

export interface Edit {
  title: string;
  tags: Record<string, Array<string>>;
  sources: Record<string, string>;
  settings: Record<string, unknown> | null;
  paths: Record<string, string>;
}

export interface EngineInfo {
  name: string;
  /** What a menu calls it. */
  title: string;
  /** The run options that it takes, of those that some refuse. */
  options: Array<string>;
  /** Whether it has the cache, and with it dry runs and sweeps. */
  has_cache: boolean;
}

export interface Estimate {
  seconds: number;
  peak: Record<string, number>;
  untimed: Array<string>;
  steps: Record<string, number>;
}

export interface Excerpt {
  text: string | null;
  dtype: string;
  length: number | null;
  width: number | null;
  columns: Array<string>;
  dtypes: Array<string>;
  index: Array<string>;
  rows: Array<Array<string>>;
}

export interface Experiment {
  id: string;
  name: string;
}

export interface Export {
  name: string;
  type: string;
  run: string;
  status: string;
  started: string;
  format: string;
  path: string | null;
  size: number;
  notices: Array<string>;
}

export interface Failure {
  kind: "exception" | "exit" | "signal" | "handover" | "engine" | "memory" | "runtime";
  message: string;
  cell: string | null;
  line: number | null;
  traceback: string;
  code: "" | "exception" | "exit-called" | "missing-metric" | "runs-itself" | "write-lost" | "cannot-start" | "cannot-write" | "exited-early" | "killed-by-signal" | "memory-limit" | "missing-profiler" | "resources-refused" | "runtime-limit" | "tmpdir-unwritable" | "watchdog-error" | "handover-error" | "out-of-order" | "python-mismatch" | "replan-limit" | "saved-value-lost" | "missing-secret" | "missing-variable" | "unforeseen-input" | "unsaveable-value" | "wrong-value" | "file-conflict" | "file-differs" | "file-unavailable" | "dask-error" | "dask-no-worker" | "dask-worker-lost" | "package-install" | "slurm-memory-limit" | "slurm-time-limit" | "artifact-lost" | "pod-lost" | "stale-cache-hit" | "local-runner-error" | "record-not-saved" | "run-error" | "run-killed";
  exception: string | null;
  details: Record<string, string>;
}

export interface Fix {
  title: string;
  kind: "tag" | "name" | "import" | "setting";
  cell: string | null;
  line: number | null;
  old: string;
  new: string;
}

export interface GcResult {
  freed: number;
  size: number;
  max_size: number;
  runs: Array<string>;
  entries: number;
  in_progress: Array<string>;
  notices: Array<string>;
}

export interface Inspection {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
  /** By id, where each cell of a referenced notebook is from. */
  places: Record<string, Place>;
  /** The further edges that pods need for outside effects. */
  effect_edges: Array<Edge>;
  cells: Array<CellSummary>;
  /** What to call each metric, by its name. */
  metric_labels: Record<string, string>;
  /** Each step's limits, with defaults filled in. */
  limits: Record<string, Record<string, string>>;
  /** Digests of the code, to compare with a run record's. */
  sources: Record<string, string>;
  /** The edit that would write the proposed tags. */
  proposal: Edit | null;
  suggested: boolean;
  /** The engines whose packages the server has. */
  engines: Array<string>;
  /** Every engine, installed or not. */
  engine_details: Array<EngineInfo>;
  /** What no longer holds of the run, if one was named. */
  staleness: Staleness | null;
}

export interface KatibExperiment {
  name: string;
  namespace: string;
  status: "running" | "succeeded" | "failed" | "cancelled";
  condition: string;
  reason: string;
  created: string;
  trials: number;
  max_trials: number | null;
  notebook: string;
}

export interface KatibSeries {
  table: Table;
  csv: string;
  /** Every observation, also those of one second. */
  points: Array<Point>;
}

export interface KatibSubmission {
  experiment: KatibExperiment;
  pipeline: Submission;
  manifest: Record<string, unknown>;
  notices: Array<string>;
}

export interface KatibSweep {
  sweep: SweepRecord;
  table: Table;
  csv: string;
}

export interface Lineage {
  name: string;
  kind: "metric" | "variable";
  variable: string;
  step: string;
  type: string | null;
  shape: Array<number> | null;
  size: number | null;
  sources: LineageSide;
  dependents: LineageSide;
}

export interface LineageSide {
  statements: Array<number>;
  steps: Array<string>;
  files: Array<string>;
  parameters: Record<string, unknown>;
  variables: Array<string>;
  metrics: Array<string>;
}

export interface MatchedCell {
  /** The id that the cell had in the run. */
  target: string;
  /** The id that it has now. */
  id: string;
  /** The text that it had in the run. */
  source: string;
}

export interface MedianStop {
  min_trials: number;
  start_step: number;
}

export interface Objective {
  metric: string;
  maximize: boolean;
  goal: number | null;
  additional: Array<string>;
  strategies: Record<string, "min" | "max" | "latest">;
  final: Array<string>;
}

export interface OutputChange {
  target: string;
  clear: boolean;
  updated: Array<OutputUpdate>;
  added: Array<Record<string, unknown>>;
  length: number;
  execution_count: number | null;
  trusted: boolean;
}

export interface OutputChanges {
  /** For the next call. Null once nothing more can change. */
  revision: string | null;
  changes: Array<OutputChange>;
}

export interface OutputUpdate {
  index: number;
  output: Record<string, unknown>;
}

export interface OutsideEffects {
  connections: Array<string>;
  programs: Array<string>;
}

export interface Package {
  /** Relative to the server root. */
  pipeline_package_path: string;
  /** Relative to the server root. */
  script_path: string;
  script_content: string;
  /** The package's text, if with_package asked for it. */
  package_content: string | null;
  pipeline_metadata: Record<string, unknown>;
  /** What a pod will lack. */
  diagnostics: Array<Diagnostic>;
  /** The files that the package carries. */
  files: Array<string>;
  /** The confidential ones of those. */
  confidential_files: Array<string>;
  /** The edges added for outside effects. */
  effect_edges: Array<Edge>;
  /** The oldest version of Kubeflow Pipelines that runs it as it is meant. */
  needs_kfp: string;
  /** What an older version lacks. */
  needs_kfp_for: Array<string>;
}

export interface Parameter {
  name: string;
  type: string;
  default: unknown;
  cell: string;
  line: number;
  optional: boolean;
  computed: string;
  secret_variable: string;
}

export interface PartTiming {
  start: number;
  phases: Phases;
}

export interface Phases {
  waiting: number;
  startup: number;
  loading: number;
  code: number;
  showing: number;
  saving: number;
  launch: number;
}

export interface Place {
  notebook: string;
  cell: string;
  number: number;
  reference: string;
}

export interface Point {
  name: string;
  value: number | null;
  time: number;
  flag: string;
}

export interface Preview {
  steps: Array<StepPrediction>;
  setup: Array<StepPrediction>;
  estimate: Estimate;
  notices: Array<string>;
}

export interface Provenance {
  run: string;
  lineage: Lineage;
  statements: Array<Statement>;
  titles: Record<string, string>;
  metric_labels: Record<string, string>;
}

export interface ReaderReport {
  run: string;
  status: string;
  html: string;
  notices: Array<string>;
}

export interface RepeatedEffects {
  title: string;
  seen: Array<string>;
  unknown: string;
  is_cut: boolean;
}

export interface Report {
  run: RunRecord;
  phases: Phases;
  critical_path: Array<string>;
  steps: Array<StepProfile>;
  edges: Array<Edge>;
  cells: Array<CellProfile>;
  statements: Array<Statement>;
  lineage: Array<Lineage>;
  notices: Array<string>;
  elapsed: Phases;
}

export interface Restore {
  title: string;
  cells: Array<RestoreCell>;
  effects: Array<RepeatedEffects>;
  has_results: boolean;
  begin: string;
  end: string;
}

export interface RestoreCell {
  id: string;
  title: string;
  source: string;
  may_raise: boolean;
}

export interface ResumeCheck {
  action: "resume" | "extend" | null;
  reason: string;
  parameters: Record<string, unknown>;
  seed: number | null;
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
  sources: Record<string, string>;
  cells: Array<string>;
  trial: string | null;
  queued: boolean;
  queued_seconds: number;
  notebook_key: string;
  name: string;
  pinned: boolean;
  format: number;
  metric_labels: Record<string, string>;
}

export interface RunState {
  /** The notebook that the run belongs to. */
  path: string;
  /** Changes whenever the record does. */
  revision: string;
  run: RunRecord;
}

export interface SampledCall {
  depth: number;
  function: string;
  file: string;
  line: number;
  seconds: number;
}

export interface Schedule {
  id: string;
  name: string;
  enabled: boolean;
  cron: string | null;
  every: number | null;
  link: string;
}

export interface SearchCheck {
  /** Why the search cannot be used anywhere. */
  problem: string | null;
  /** Why its algorithm cannot run here. */
  local_problem: string | null;
  notices: Array<string>;
  /** The most trials, as stated or by default. */
  max_trials: number | null;
  /** Each algorithm, with the packages it lacks here. */
  algorithms: Record<string, Array<string>>;
  /** The pipeline's, then those that its cells log by a literal name. */
  metrics: Array<string>;
  /** Those whose final value counts by default. */
  pipeline_metrics: Array<string>;
}

export interface Secret {
  name: string;
  key: string;
  variable: string;
}

export interface ServerState {
  host: string | null;
  source: string;
  namespace: string;
  experiment: string;
  problem: string | null;
  notices: Array<string>;
}

export interface SettingProblem {
  setting: string;
  message: string;
  severity: "error" | "warning" | "note";
}

export interface Split {
  steps: Array<Step>;
  edges: Array<Edge>;
  diagnostics: Array<Diagnostic>;
  parameters: Array<Parameter>;
  /** Each metric's name, then its variable. */
  metrics: Record<string, string>;
  /** By id, where each cell of a referenced notebook is from. */
  places: Record<string, Place>;
  /** The further edges that pods need for outside effects. */
  effect_edges: Array<Edge>;
  /** Each code cell's tags after the proposal, by cell id. */
  tags: Record<string, Array<string>>;
  /** What kubeflow_notebook holds after the proposal. */
  settings: Record<string, unknown>;
}

export interface Staleness {
  run: string;
  cells: Record<string, string>;
  steps: Record<string, string>;
  mended: Array<string>;
  cell_ids: Record<string, string>;
  step_names: Record<string, string>;
  is_stale: boolean;
}

export interface Statement {
  id: number;
  step: string;
  cell: string;
  line: number;
  column: number;
  end_line: number;
  end_column: number;
  source: string;
  seconds: number;
  weight: number;
  cpu_seconds: number;
  memory: number;
  memory_added: number;
  repeated: boolean;
  finished: boolean;
  files_read: Array<string>;
  files_written: Array<string>;
  inside: Array<SampledCall>;
  cached: boolean;
}

export interface StatementNote {
  cell: string;
  line: number;
  source: string;
  seconds: number;
  code: string;
  reason: string;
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

export interface StepDisplays {
  revision: string;
  /** The last outputs that fit. Null if the revision is the same. */
  displays: Array<Display> | null;
}

export interface StepLog {
  stdout: string;
  stderr: string;
}

export interface StepOptions {
  limits: Record<string, string>;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  secrets: Array<Secret>;
  image: string | null;
  cache: boolean | null;
  report: boolean | null;
  retries: number | null;
  group: string | null;
  independent_effects: boolean | null;
  inherited_limits: Array<string>;
  cache_age: string | null;
}

export interface StepPrediction {
  name: string;
  status: "cached" | "runs" | "may run" | "skipped";
  reason: string;
  seconds: number | null;
  kind: "step" | "setup" | "metrics";
  reason_code: string;
}

export interface StepProfile {
  name: string;
  status: "waiting" | "running" | "succeeded" | "cached" | "failed" | "skipped" | "cancelled";
  origin: string | null;
  seconds: number;
  phases: Phases;
  cpu_seconds: number;
  memory: number;
  critical: boolean;
  stretches: Array<PartTiming>;
  saved_seconds: number;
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
  spans: Array<Array<number>>;
  kind: "step" | "setup" | "metrics";
  retried: Array<Failure>;
  reused: number;
  reused_seconds: number;
  reuse_notes: Array<StatementNote>;
  reason_code: string;
  cached_logs: Array<string>;
}

export interface Submission {
  host: string;
  pipeline_package_path: string;
  script_path: string;
  files: Array<string>;
  diagnostics: Array<Diagnostic>;
  notices: Array<string>;
  upload: Upload;
  experiment: Experiment | null;
  run: ClusterRun | null;
  schedule: Schedule | null;
}

export interface SweepOutcome {
  id: string;
  notebook: string;
  engine: string;
  started: string;
  spec: SweepSpec;
  status: "running" | "succeeded" | "failed" | "cancelled";
  reason: string;
  trials: Array<Trial>;
  best: string | null;
  fixed: Record<string, unknown>;
  notices: Array<string>;
  seconds: number;
  fingerprint: string;
  notebook_key: string;
  format: number;
  metric_labels: Record<string, string>;
  table: Table;
}

export interface SweepRecord {
  id: string;
  notebook: string;
  engine: string;
  started: string;
  spec: SweepSpec;
  status: "running" | "succeeded" | "failed" | "cancelled";
  reason: string;
  trials: Array<Trial>;
  best: string | null;
  fixed: Record<string, unknown>;
  notices: Array<string>;
  seconds: number;
  fingerprint: string;
  notebook_key: string;
  format: number;
  metric_labels: Record<string, string>;
}

export interface SweepSpec {
  dimensions: Array<Dimension>;
  objective: Objective;
  algorithm: string;
  settings: Record<string, string>;
  max_trials: number;
  parallel: number;
  max_failed: number;
  stopping: MedianStop | null;
}

export interface SweepState {
  /** The notebook that the sweep belongs to. */
  path: string;
  /** Changes whenever the record does. */
  revision: string;
  sweep: SweepRecord;
  table: Table;
}

export interface Table {
  columns: Array<string>;
  rows: Array<Array<unknown>>;
}

export interface Trial {
  name: string;
  status: "Created" | "Running" | "Succeeded" | "Failed" | "Killed" | "MetricsUnavailable" | "EarlyStopped";
  parameters: Record<string, unknown>;
  metrics: Record<string, number | null>;
  run: string | null;
  kfp_run: string | null;
  reason: string;
  started: string;
  seconds: number;
  metric_flags: Record<string, string>;
}

export interface TrialSeries {
  table: Table;
  csv: string;
  /** Every observation, also those of one second. */
  points: Array<Point>;
}

export interface TrialTable {
  table: Table;
  csv: string;
}

export interface TypedValue {
  text: string;
  /** What an earlier check gave for it. Null if it was typed in this very notebook. */
  replaces?: string | null;
}

export interface Unexplained {
  step: string | null;
  cell: string | null;
  line: number | null;
  message: string;
  traceback: string;
  place: string;
}

export interface Upload {
  pipeline_id: string;
  version_id: string;
  name: string;
  version_name: string;
  link: string;
}

export interface Uploaded {
  pipeline: UploadedPipeline;
}

export interface UploadedPipeline {
  pipelineid: string;
  versionid: string;
  name: string;
  link: string;
}

export interface ValuePreview {
  name: string;
  type: string | null;
  shape: Array<number> | null;
  excerpt: Excerpt | null;
  note: string;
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
  caveats: Array<Caveat>;
  effects: OutsideEffects;
  notices: Array<string>;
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
  /** As detect_dependencies, with what an editor shows beside each cell, and any proposed tags. */
  "inspect_notebook": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** Whether to propose tags for the cells that are in no step. */
      suggest?: boolean;
      /** A run to compare the notebook with. */
      run_id?: string | null;
    };
    result: Inspection;
  };
  /** The tags that make a cell what the parameters say. Proposed steps are kept with it. */
  "tag_cell": {
    params: {
      /** The cell's id. */
      cell: string;
      /** What the cell is. With none, it joins the cell above. */
      kind: "step" | "imports" | "functions" | "parameters" | "metrics" | "skip" | "none" | "notebook";
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Whether to propose tags for the cells that are in no step. */
      suggest?: boolean;
      /** The step's name. The parameters below are for a step too. */
      name?: string;
      /** The steps that it runs after. */
      prev?: Array<string>;
      /** Each a resource and an amount. */
      limits?: Array<Array<string>>;
      /** Each a name, a key and a variable. */
      secrets?: Array<Array<string>>;
      /** The image of the step's pod. */
      image?: string;
      /** Steps of one group share a process. */
      group?: string;
      /** Whether it may be cached. Null leaves that to the run. */
      cache?: boolean | null;
      /** For how long a download or the like is reused, such as 1h. */
      cache_age?: string;
      /** How often it is tried again. */
      retries?: number | null;
      /** Whether its effects need not wait for the steps above. Null takes the default. */
      independent_effects?: boolean | null;
      /** The file to include. That kind takes a step's parameters too. */
      notebook_path?: string;
    };
    result: Edit;
  };
  /** The change that a diagnostic's `fix` stands for. */
  "fix_problem": {
    params: {
      /** What the change is called. */
      title: string;
      /** What is changed. */
      kind: "tag" | "name" | "import" | "setting";
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** The cell's id. */
      cell?: string | null;
      /** The line that a name is on. */
      line?: number | null;
      /** The text to remove. */
      old?: string;
      /** The text to put in its place. */
      new?: string;
    };
    result: Edit;
  };
  /** Check the values typed for parameters. Those that the notebook does not have now are left out. */
  "check_values": {
    params: {
      /** By parameter, what was typed for it. */
      values: Record<string, TypedValue>;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Record<string, CheckedValue>;
  };
  /** What compiling, submitting or Kubeflow would refuse in the notebook's settings. No server is asked. */
  "check_settings": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Array<SettingProblem>;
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
      /** Whether the result is to hold the package's text. */
      with_package?: boolean;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
      /** False makes every run of the package run every step. */
      cache?: boolean;
      /** The oldest Kubeflow Pipelines to compile for: 2.16. */
      kfp_version?: string | null;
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
      /** Whether the result is to hold the package's text. */
      with_package?: boolean;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
      /** False makes every run of the package run every step. */
      cache?: boolean;
      /** The oldest Kubeflow Pipelines to compile for: 2.16. */
      kfp_version?: string | null;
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
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
    };
    result: Split;
  };
  /** Run the notebook in a kernel and as a pipeline, and compare. Outside effects happen twice or more. */
  "verify": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** What runs the steps. */
      engine?: string;
      /** A kernel to use instead of the notebook's. */
      kernel?: string | null;
      /** Give each step a process of its own, as a cluster does. */
      isolated?: boolean;
      /** The address of a Dask cluster; by default one is started. */
      scheduler?: string | null;
      /** A Slurm cluster in your Dask configuration, to start for the run. */
      cluster?: string | null;
      /** A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values. A path is relative to the server root. */
      store?: string | null;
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
      /** Where to write the notebook with its outputs; an .html file gets a report without code. {NAME} in the name stands for a parameter's value. A path is relative to the server root. */
      output?: string | null;
      /** Let the output replace a file of another kind, or other work. */
      force?: boolean;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
      /** A kernel to use instead of the notebook's. */
      kernel?: string | null;
      /** The most steps at a time; by default the number of cores. */
      workers?: number | null;
      /** Give each step a process of its own, as a cluster does. */
      isolated?: boolean;
      /** Run only this step and those above it. */
      until?: string | null;
      /** Variables to save although no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource; by default this machine's. */
      resources?: Record<string, string | number> | null;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number> | null;
      /** Whether a resource is counted over all jobs (global) or for each (local). */
      resource_scopes?: Record<string, string> | null;
      /** The address of a Dask cluster; by default one is started. */
      scheduler?: string | null;
      /** A Slurm cluster in your Dask configuration, to start for the run. */
      cluster?: string | null;
      /** A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values. A path is relative to the server root. */
      store?: string | null;
      /** Also find what is slow inside each statement. All steps run. */
      sample?: boolean;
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
  /** The status of each cell that has code, by its id in the run. Empty if the run has no details. */
  "get_cell_statuses": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
    };
    result: Record<string, "waiting" | "running" | "succeeded" | "cached" | "failed" | "skipped" | "cancelled">;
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
      /** The most runs to return, besides older ones that are pinned. */
      limit?: number;
      /** Whether the trials of sweeps are listed too. */
      trials?: boolean;
    };
    result: Array<RunRecord>;
  };
  /** Name, pin or unpin a run, also while it goes on. What is left out stays as it is. */
  "label_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The run's name. Empty text removes it. */
      name?: string | null;
      /** Whether gc is to spare the run's logs and values. */
      pinned?: boolean | null;
    };
    result: RunRecord;
  };
  /** Delete a run that has ended and is not pinned. Cached results and other runs stay as they are. */
  "delete_run": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
    };
    result: boolean;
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
  /** The plots and other rich outputs that a step has made so far. */
  "get_step_displays": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The name of a step. */
      step: string;
      /** The revision last seen, to be spared the same again. */
      revision?: string | null;
    };
    result: StepDisplays;
  };
  /** The changes to all that a step has put out, as soon as there are any. Secrets stay masked. */
  "watch_step_outputs": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The name of a step. */
      step: string;
      /** The revision last seen. The reply waits for another one. */
      revision?: string | null;
      /** The most seconds to wait. */
      timeout?: number;
    };
    result: OutputChanges;
  };
  /** The changes to the outputs under the cells, as soon as there are any. Secrets are put back. */
  "watch_cell_outputs": {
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
    result: OutputChanges;
  };
  /** Which of the editor's cells is which of a run's, also without cell ids. `skip` cells are left out. */
  "match_run_cells": {
    params: {
      /** The id of a run. */
      run_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Array<MatchedCell>;
  };
  /** Python that, run in the notebook's kernel, puts a step's variables from a run there. */
  "get_loading_code": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a run. */
      run_id: string;
      /** The name of a step. */
      step: string;
      /** Load what the step began with, not what it ended with. */
      before?: boolean;
      /** Also load a run that is not signed as this user's. */
      trust?: boolean;
    };
    result: string;
  };
  /** The code that brings a new kernel to the state after a cell, and the effects that it repeats. */
  "plan_restore": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** The id of the cell to end after; by default the last. */
      cell?: string | null;
      /** Whether earlier results may be reused. */
      cache?: boolean;
    };
    result: Restore;
  };
  /** Give a kernel the hash seed of a run from its next restart on. False if there is no such kernel. */
  "set_hash_seed": {
    params: {
      /** The id of one of this server's kernels. */
      kernel_id: string;
    };
    result: boolean;
  };
  /** A dry run: which steps would run and why, with the expected duration and peak resources. */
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
      /** A kernel to use instead of the notebook's. */
      kernel?: string | null;
      /** The most steps at a time; by default the number of cores. */
      workers?: number | null;
      /** Give each step a process of its own, as a cluster does. */
      isolated?: boolean;
      /** Run only this step and those above it. */
      until?: string | null;
      /** Variables to save although no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource; by default this machine's. */
      resources?: Record<string, string | number> | null;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number> | null;
      /** Whether a resource is counted over all jobs (global) or for each (local). */
      resource_scopes?: Record<string, string> | null;
      /** The address of a Dask cluster; by default one is started. */
      scheduler?: string | null;
      /** A Slurm cluster in your Dask configuration, to start for the run. */
      cluster?: string | null;
      /** A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values. A path is relative to the server root. */
      store?: string | null;
      /** Also find what is slow inside each statement. All steps run. */
      sample?: boolean;
    };
    result: Preview;
  };
  /** Parameters, metrics, code, statuses and times of runs, side by side. */
  "compare_runs": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The runs to compare; by default the last two. */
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
      /** The step after which to look; by default the run's end. */
      step?: string | null;
    };
    result: Array<Variable>;
  };
  /** Write a run's variable as CSV, Parquet, JSON or a pickle. The notebook's kernel loads it. */
  "export_variable": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The file to write, relative to the server root. */
      output: string;
      /** A variable or a parameter. */
      name: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
      /** The step after which to look; by default the run's end. */
      step?: string | null;
      /** By default that of the file's extension. */
      format?: "csv" | "parquet" | "json" | "pickle" | null;
    };
    result: Export;
  };
  /** Write a run's Markdown and outputs, without code, as one HTML file. */
  "export_reader_report": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The file to write, relative to the server root. */
      output: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
    };
    result: ReaderReport;
  };
  /** A run's times by statement, cell and step, and the lineage of its metrics and variables. */
  "report": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** False leaves the lineage out, which is most of the size. */
      lineage?: boolean;
    };
    result: Report;
  };
  /** The run's report as one HTML document, which needs no script and no network. */
  "get_report_page": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
    };
    result: string;
  };
  /** A variable's type, shape and first rows on an edge, from the text that the run recorded. */
  "get_value_preview": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A variable. */
      name: string;
      /** The step that gives it. */
      source: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** The step that takes it. By default, as `source` left it. */
      target?: string | null;
    };
    result: ValuePreview;
  };
  /** What one variable or metric came from, and what depends on it. */
  "get_lineage": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A variable or a metric. */
      name: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** The step after which to look; by default the run's end. */
      step?: string | null;
    };
    result: Provenance;
  };
  /** The root causes of a run's failure, the steps that they affected, and what changed before it. */
  "diagnose": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** Also say what made the run slow. */
      slow?: boolean;
    };
    result: Diagnosis;
  };
  /** Write a run's evidence, without secrets, to a folder that can be diagnosed elsewhere. */
  "collect_evidence": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A run's id. By default the latest run. */
      run_id?: string | null;
      /** A new or empty folder. By default evidence-RUN, beside the notebook. */
      directory?: string | null;
    };
    result: CollectionResult;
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
    result: GcResult;
  };
  /** What stands in the way of the search in katib_metadata, and which algorithms are installed. */
  "check_sweep": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: SearchCheck;
  };
  /** Whether a sweep can be resumed or extended with this notebook, and with what, or else why not. */
  "check_resume": {
    params: {
      /** The id of a sweep. */
      sweep_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
    };
    result: ResumeCheck;
  };
  /** Search as katib_metadata says, and return when the sweep has ended. */
  "sweep": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** A sweep's id, or false for a new sweep. By default an interrupted one goes on. */
      resume?: string | boolean | null;
      /** Replaces the algorithm's random_state. */
      seed?: number | null;
      /** What runs the steps. */
      engine?: string;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
      /** A kernel to use instead of the notebook's. */
      kernel?: string | null;
      /** The most steps at a time; by default the number of cores. */
      workers?: number | null;
      /** Give each step a process of its own, as a cluster does. */
      isolated?: boolean;
      /** Variables to save although no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource; by default this machine's. */
      resources?: Record<string, string | number> | null;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number> | null;
      /** Whether a resource is counted over all jobs (global) or for each (local). */
      resource_scopes?: Record<string, string> | null;
      /** The address of a Dask cluster; by default one is started. */
      scheduler?: string | null;
      /** A Slurm cluster in your Dask configuration, to start for the run. */
      cluster?: string | null;
      /** A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values. A path is relative to the server root. */
      store?: string | null;
      /** Also find what is slow inside each statement. All steps run. */
      sample?: boolean;
    };
    result: SweepOutcome;
  };
  /** Start or resume a sweep and return at once. It goes on until it ends, or the server stops. */
  "start_sweep": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** A sweep's id, or false for a new sweep. By default an interrupted one goes on. */
      resume?: string | boolean | null;
      /** Replaces the algorithm's random_state. */
      seed?: number | null;
      /** What runs the steps. */
      engine?: string;
      /** Whether results of earlier runs may be used. */
      cache?: boolean;
      /** A kernel to use instead of the notebook's. */
      kernel?: string | null;
      /** The most steps at a time; by default the number of cores. */
      workers?: number | null;
      /** Give each step a process of its own, as a cluster does. */
      isolated?: boolean;
      /** Variables to save although no step reads them. */
      keep?: Array<string>;
      /** The budget, by resource; by default this machine's. */
      resources?: Record<string, string | number> | null;
      /** What a step needs if its tags do not say; may be expressions. */
      default_resources?: Record<string, string | number> | null;
      /** Whether a resource is counted over all jobs (global) or for each (local). */
      resource_scopes?: Record<string, string> | null;
      /** The address of a Dask cluster; by default one is started. */
      scheduler?: string | null;
      /** A Slurm cluster in your Dask configuration, to start for the run. */
      cluster?: string | null;
      /** A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values. A path is relative to the server root. */
      store?: string | null;
      /** Also find what is slow inside each statement. All steps run. */
      sample?: boolean;
    };
    result: SweepState;
  };
  /** The sweep's record, as soon as it differs from the given revision, has ended, or the time is up. */
  "watch_sweep": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a sweep. */
      sweep_id: string;
      /** The revision last seen. The reply waits for another one. */
      revision?: string | null;
      /** The most seconds to wait. */
      timeout?: number;
    };
    result: SweepState;
  };
  /** Ask a sweep to stop. It can be resumed. False if it had ended already. */
  "cancel_sweep": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The id of a sweep. */
      sweep_id: string;
    };
    result: boolean;
  };
  /** The notebook's sweeps, newest first. */
  "list_sweeps": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The most sweeps to return. */
      limit?: number;
    };
    result: Array<SweepRecord>;
  };
  /** A row for each trial, in Katib's column order. */
  "get_trial_table": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A sweep's id; by default the latest. */
      sweep_id?: string | null;
    };
    result: TrialTable;
  };
  /** One trial's metrics over time, also while it runs. */
  "get_trial_series": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** The name of a trial. */
      trial: string;
      /** A sweep's id; by default the latest. */
      sweep_id?: string | null;
    };
    result: TrialSeries;
  };
  /** Every point that one trial or all of them logged, with its index. */
  "get_trial_points": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path: string;
      /** A sweep's id; by default the latest. */
      sweep_id?: string | null;
      /** The name of a trial; by default all of them. */
      trial?: string | null;
    };
    result: TrialTable;
  };
  /** The change that gives the notebook's parameters these values, such as a trial's. */
  "set_parameters": {
    params: {
      /** The new values: JSON, or text as it is typed. */
      parameters: Record<string, unknown>;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
    };
    result: Edit;
  };
  /** Compile, upload as a pipeline or its next version, and start a run or a schedule. */
  "submit": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** Values for the notebook's parameters: JSON, or text as it is typed. */
      parameters?: Record<string, unknown>;
      /** By default the pipeline's name and the time. */
      version_name?: string | null;
      /** The Kubernetes account that the pods run as. */
      service_account?: string | null;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
      /** False makes every run of the package run every step. */
      cache?: boolean;
      /** Where the worker, code and files go, as for `submit --store`. */
      store?: string | null;
      /** False only uploads. */
      run?: boolean;
      /** Make a schedule in place of a run, as in '0 3 * * *'. */
      cron?: string | null;
      /** Make a schedule by interval: seconds, 30m or 6h. */
      every?: string | number | null;
      /** The most runs of the schedule at a time, from 1 to 10. */
      max_concurrency?: number;
      /** The name of the run or the schedule. */
      run_name?: string | null;
    };
    result: Submission;
  };
  /** Which Kubeflow server would be used, and what stands in the way. */
  "describe_server": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: ServerState;
  };
  /** Whether a Kubeflow server is configured and answers. */
  "ping": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: boolean;
  };
  /** The address of Kubeflow's dashboard, or null if no server is configured. */
  "get_ui_host": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: string | null;
  };
  /** The patterns in KALE_UPLOAD_LINK and KALE_RUN_LINK, as `upload` and `run`. */
  "get_custom_links": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: Record<string, string>;
  };
  /** The experiments that are not archived. */
  "list_experiments": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: Array<Experiment>;
  };
  /** The experiment of this name, or null. */
  "get_experiment": {
    params: {
      /** The experiment's name. */
      experiment_name: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: Experiment | null;
  };
  /** A new experiment, or the one that has this name. */
  "create_experiment": {
    params: {
      /** The experiment's name. */
      experiment_name: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
      /** Whether a name that is taken is an error. */
      raise_if_exists?: boolean;
    };
    result: Experiment;
  };
  /** Upload a compiled package, as a pipeline or its next version. */
  "upload_pipeline": {
    params: {
      /** The path that compile gave. */
      pipeline_package_path: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: Uploaded;
  };
  /** Run an uploaded version with its own parameter values. */
  "run_pipeline": {
    params: {
      /** The id that upload_pipeline gave. */
      pipeline_id: string;
      /** The id that upload_pipeline gave. */
      version_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
      /** Not used: the uploaded version runs. */
      pipeline_package_path?: string | null;
    };
    result: ClusterRun;
  };
  /** A run on the Kubeflow server, with its metrics if it succeeded and the store can be read. */
  "get_run": {
    params: {
      /** The id of a run on the server. */
      run_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: ClusterRun;
  };
  /** The runs of the notebook's experiment, newest first and without metrics. */
  "list_cluster_runs": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
      /** The most runs to return. */
      limit?: number;
    };
    result: Array<ClusterRun>;
  };
  /** Ask the Kubeflow server to stop a run. False if it had ended already. */
  "cancel_cluster_run": {
    params: {
      /** The id of a run on the server. */
      run_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: boolean;
  };
  /** The recurring runs of the notebook's experiment. */
  "list_schedules": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: Array<Schedule>;
  };
  /** Enable, disable or delete a recurring run. */
  "change_schedule": {
    params: {
      /** The id of a recurring run. */
      schedule_id: string;
      /** What to do with it. */
      change: "enable" | "disable" | "delete";
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
    };
    result: true;
  };
  /** Compile, upload, and start a Katib Experiment whose trials run that version. */
  "submit_katib": {
    params: {
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** The notebook's JSON, used instead of the file. */
      notebook?: Record<string, unknown> | null;
      /** Settings that replace those under kubeflow_notebook in the notebook's metadata. */
      notebook_metadata_overrides?: Record<string, unknown> | null;
      /** By default the pipeline's name and the time. */
      version_name?: string | null;
      /** The Kubernetes account that the pods run as. */
      service_account?: string | null;
      /** Whether a file of another kind, or other work, may be replaced. */
      force?: boolean;
      /** False makes every run of the package run every step. */
      cache?: boolean;
      /** Where the worker, code and files go, as for `submit --store`. */
      store?: string | null;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
      /** The Experiment's name; by default made from the pipeline's. */
      name?: string | null;
      /** Values for all trials, of parameters that are not swept. */
      parameters?: Record<string, unknown>;
      /** Makes the search repeatable. */
      seed?: number | null;
    };
    result: KatibSubmission;
  };
  /** Start a Katib Experiment whose trials run a version of the notebook that is uploaded already. */
  "create_katib_experiment": {
    params: {
      /** The id that upload_pipeline gave. */
      pipeline_id: string;
      /** The id that upload_pipeline gave. */
      version_id: string;
      /** The notebook's path, relative to the server root. Also accepted as source_notebook_path. */
      path?: string | null;
      /** Settings, such as kfp_host and experiment_name. They replace the notebook's. */
      pipeline_metadata?: Record<string, unknown> | null;
      /** Not used: no file is written. */
      output_path?: string | null;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
    };
    result: KatibExperiment;
  };
  /** The Experiments in the namespace, newest first. */
  "list_katib_experiments": {
    params: {
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
    };
    result: Array<KatibExperiment>;
  };
  /** An Experiment with its trials, and the trial table. */
  "get_katib_sweep": {
    params: {
      /** The Experiment's name. */
      experiment: string;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
    };
    result: KatibSweep;
  };
  /** A Trial's metrics over time, from Katib's DB manager. */
  "get_katib_series": {
    params: {
      /** The Trial's name. */
      trial: string;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
      /** If given, the Trial must belong to this Experiment. */
      experiment?: string | null;
    };
    result: KatibSeries;
  };
  /** Every point of a Trial, with its index. */
  "get_katib_points": {
    params: {
      /** The Trial's name. */
      trial: string;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
      /** If given, the Trial must belong to this Experiment. */
      experiment?: string | null;
    };
    result: TrialTable;
  };
  /** Let the running trials end, and start no more. False if it had ended already. */
  "stop_katib_experiment": {
    params: {
      /** The Experiment's name. */
      experiment: string;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
    };
    result: boolean;
  };
  /** Delete an Experiment with its trials. Those that are running stop their runs. */
  "delete_katib_experiment": {
    params: {
      /** The Experiment's name. */
      experiment: string;
      /** By default the one that Kubeflow is configured with, else the context's or this pod's. */
      namespace?: string | null;
    };
    result: true;
  };
  /** The OpenRPC document of these methods. */
  "rpc.discover": {
    params: Record<string, never>;
    result: Record<string, unknown>;
  };
}
