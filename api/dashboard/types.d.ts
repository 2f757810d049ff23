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

interface Column {
  name: string;
  type: "TEXT" | "BIGINT" | "DOUBLE" | "BOOLEAN" | "TIMESTAMP" | "LIST";
}

interface Measure extends Column {
  relative_error: number | null;
}

interface View {
  name: string;
  sql: string;
  stream: string;
  bucket_seconds: number;
  retention_seconds: number | null;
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
}

/** What fills the window below the top bar. */
interface Page {
  element: HTMLElement;
  /** Brings the page up to date with the address and the node. */
  refresh(views: View[], signal: AbortSignal): Promise<void>;
  /** Lets go of whatever the page holds open. The next `refresh` takes it up again. */
  rest?(): void;
}
