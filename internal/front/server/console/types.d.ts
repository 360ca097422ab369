// The API's documents, as far as the console reads them. GET /openapi.json has them whole.

interface Session { session: string; expires: string; workspaces_dir: string; token: { id: string; tenant: string; role: string; name: string } }
interface Refusal { message: string; hint?: string }
interface Grant { read?: string[]; write?: string[]; hosts?: string[]; requests?: string[]; sockets?: string[]; env?: string[] }
type Lifts = Record<string, string>;
interface Denial { op: string; target: string; rule: string; program: string; count: number }
interface Counts { added: number; changed: number; deleted: number; renamed: number }
interface Preview extends Counts { expires?: string }
interface KeptPreview extends Preview { run: string; workspace: string; state: string; runs?: string[]; left_out?: string[]; unsaved?: string }
interface FileState { type: string; mode?: string; size: number; target?: string }
interface Change { path: string; status: string; from?: string; before?: FileState; after?: FileState; patch?: string; omitted?: string; conflict?: boolean }
interface Result {
  id: string; status: string; exit_code: number | null; signal?: string; limit?: string; truncated: boolean; restricted: boolean;
  denials: Denial[] | null; denials_omitted?: number; changed: string[] | null; changed_omitted?: number;
  set_aside?: string[]; conflicts?: string[]; granted?: Grant; preview?: Preview;
  elevation?: Grant; hints?: string[]; left?: string; undo?: Counts & { saved: boolean; reason?: string };
  requests?: { method: string; host: string; path: string; status: number; refused?: boolean; secrets?: string[]; count: number }[];
  connections?: { host: string; count: number; error?: string; bytes_sent: number; bytes_received: number }[];
  logs?: { path: string; tail: string }[];
  enforcement: { backend: string; tier: string; missing: string[] | null };
  usage: { wall_ms: number; cpu_ms: number; max_rss_bytes: number };
}
interface Approval { kind: string; approved: boolean; by: string; grant: Grant; exact?: boolean; standing?: string[]; stated_reason?: string; until?: string; refusal?: Refusal }
type Activity = Partial<Pick<Result, "denials" | "connections" | "requests">>;
interface RunState { id: string; status: string; exit_code: number | null; restricted: boolean }
interface Outcome { state: string; answer?: Approval; time?: string; done?: boolean; error?: Refusal; run?: RunState; final: boolean }
interface Run extends Result {
  args: string[] | null; dir: string; workspace: string; time: string; sandbox?: string; by?: string; env?: string[];
  grant?: Grant; standing?: Grant; elevates?: string; elevated_by?: string; previewed?: boolean; output_dropped?: boolean;
  background?: Activity; offer_expires?: string; elsewhere?: boolean; error?: Refusal; failure?: { message: string; may_have_run: boolean }; approvals?: Approval[];
  preview_events?: { action: string; outcome: string; by?: string; reason?: string; left?: string[]; time?: string }[];
}
interface ApprovalRequest {
  id: string; kind: string; tool: string; run: string; reason?: string; stated_reason?: string;
  args: string[] | null; dir: string; workspace: string; sandbox?: string; preview?: boolean; env?: string[];
  skill?: string; script?: string; input?: string; file?: string; takes_back?: boolean; remains?: string[]; runs?: string[];
  allowed?: Grant; denials?: Denial[]; grant?: Grant; exact?: Grant; lifts?: Lifts; before?: Result; time: string; expires: string;
}
interface StandingGrant { id: string; workspace: string; grant: Grant; lifts: Lifts | null; by: string; time: string; expires: string }
interface SkillGrant { id: string; skill: string; script?: string; digest: string; asks: Grant & { env?: string[]; secrets?: { name: string; hosts: string[] }[] }; lifts?: Lifts; by: string; time?: string; expires?: string; revoked?: string }
interface Bucket { start: string; runs: number; failed: number; restricted: number }
interface Stats { buckets: Bucket[]; denials: { op: string; target: string; rule: string; runs: number }[] }

/** What an element can be given to hold. A string is always text. */
type Child = Node | string | false | null | undefined | Child[];
/** Where a view is. Its signal ends when the person leaves. */
interface Place { id: string; query: URLSearchParams; signal: AbortSignal }
