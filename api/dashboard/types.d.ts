// The API's replies, as far as the dashboard reads them. `/openapi.json` has the whole.

/** An integer beyond 2^53 is a bigint. */
type Numeric = number | bigint;
type Scalar = Numeric | string | boolean | null;
/** An entry of a `topk`, or with `le` a bucket of a `histogram`. */
type TopItem = { value: Scalar; le?: Scalar; count: Numeric; error?: Numeric };
type Row = Record<string, Scalar | TopItem[]>;
/** A query's parameters. Empty ones are left out. */
type Query = Record<string, string | number | null | undefined>;

interface Answer {
  from: string | null;
  to: string | null;
  rows: Row[];
  partial: string[];
  warnings: string[];
}

/** The result of a SELECT. */
interface Selected {
  columns: Column[];
  rows: Row[];
  approximate: Record<string, { relative_error: number } | undefined>;
  warnings: string[];
}

interface Identity {
  roles: string[];
  /** Whether the node asks for tokens. */
  tokens: boolean;
  signed: boolean;
}

interface Column {
  name: string;
  type:
    | "TEXT"
    | "BIGINT"
    | "DOUBLE"
    | "BOOLEAN"
    | "TIMESTAMP"
    | "TIMESTAMP WITHOUT TIME ZONE"
    | "DATE"
    | "LIST";
}

interface Measure extends Column {
  relative_error: number | null;
}

/** For a signed token, `sql` and `stream` are empty. */
interface View {
  name: string;
  id: number;
  sql: string;
  stream: string;
  bucket_seconds: number;
  retention_seconds: number | null;
  /** Finest first. Buckets that start before `before` are kept only at that width, aligned to UTC. */
  downsampled: { bucket_seconds: number; before: string }[];
  /** The key under each of whose values an event counts once. */
  unnest_key: string | null;
  keys: Column[];
  measures: Measure[];
  data_from: string | null;
  data_to: string | null;
  truncated: number;
  stored_bytes: number;
  stored_rows: number;
  memory_bytes: number;
}

interface Stream {
  name: string;
  sql: string;
  columns: Column[];
  accepted: number;
  rejected: number;
  skipped: number;
  nulled: Record<string, number>;
  hints: string[];
  sources: number;
  lag: Numeric;
  topic?: { name: string; lag: Numeric; problem: string | null };
}

type Source = {
  id: string;
  offset: Numeric;
  lag: Numeric | null;
  note: string | null;
  updated: string;
};
type Reject = { time: string; source: string | null; line: number; reason: string; text: string };
type Latency = { count: number; p50_seconds: number; p99_seconds: number };

interface NodeStatus {
  version: string;
  uptime_seconds: number;
  refusing: string | null;
  log: { bytes: number; limit_bytes: number; bytes_since_checkpoint: number };
  checkpoint: { age_seconds: number; made: number; failed: number; last_bytes: number };
  store: { location: string; error: string | null; segments: number; bytes: number };
  memory: Record<`${"limit" | "tables" | "cache" | "requests" | "queries"}_bytes`, number>;
  shard_events: number[];
  streams: Stream[];
  views: View[];
  rules: Rule[];
  alerts?: Alert[];
  ingest_latency: Latency;
  query_latency: Latency;
  cluster?: Cluster;
}

interface Cluster {
  name: string;
  node: string;
  catalog_version: number;
  problems: string[];
  warnings: string[];
  nodes: { url: string; version: string; started: string; state: string; partitions: number[] }[];
  partitions: Partition[];
}

interface Partition {
  partition: number;
  owner: string | null;
  state: string;
  lag: number | null;
  position: number | null;
  checkpoint_age_seconds: number | null;
  problem: string | null;
}

interface Rule {
  name: string;
  id: number;
  sql: string;
  inputs: string[];
  columns: Column[];
  state: string;
  error: string | null;
  clock: string | null;
  whole_from: string | null;
  events: number;
  late: number;
  emitted: number;
  memory_bytes: number;
  backlog_bytes: number;
  webhook: { delivered: number; pending: number; dropped: number; error: string | null } | null;
  parameters?: Parameter[];
}

interface Parameter extends Column {
  value: Scalar;
}

interface Alert {
  name: string;
  sql: string;
  error: string | null;
  instances: {
    labels: Record<string, Scalar>;
    values: Record<string, Scalar>;
    state: "pending" | "firing";
    since: string;
  }[];
}

interface Receiver {
  name: string;
  type: string;
  url: string;
  delivered: number;
  pending: number;
  dropped: number;
  error: string | null;
}

type AlertsReply = { alerts: Alert[]; receivers: Receiver[] };

/** What fills the window below the top bar. */
interface Page {
  element: HTMLElement;
  /** Brings the page up to date with the address and the node. */
  refresh(views: View[], signal: AbortSignal): Promise<void>;
  /** Lets go of whatever the page holds open. The next `refresh` takes it up again. */
  rest?(): void;
  /** The node is out of reach: takes away what would vouch for its present state. */
  outdate?(): void;
}
