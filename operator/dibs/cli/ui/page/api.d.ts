// What the page and its server say to each other. Paths are relative to the page.
//
// The local server's address is http://127.0.0.1:PORT/#token=TOKEN. The page sends that token as the header
// X-Dibs-Token with each call. In the cluster there is no such token, and the header is sent empty.
// A GET has its input in the query, and a POST as JSON.

/** RFC 3339, in UTC. */
export type Instant = string;
/** As the commands take it, such as "8h" or "1d 12h". */
export type Length = string;

export interface Calls {
  "GET api/session": [Record<string, never>, Session];
  "GET api/calendar": [Period & { namespace: string }, Calendar];
  "GET api/nodes": [Period, NodeCalendar];
  "GET api/booking": [Named & { timeZone?: string }, BookingDetail];
  "GET api/jobs": [{ namespace: string }, { jobs: string[] }];
  "GET api/standing": [{ namespace: string; days: number }, { teams: Standing[] }];
  "POST api/book": [BookRequest, Answer];
  "POST api/extend": [Edit & { by: Length }, Answer];
  "POST api/move": [Edit & { start: Instant }, Answer];
  "POST api/skip": [Edit & { start: Instant }, Done];
  "POST api/end": [Edit, Done];
  "POST api/cancel": [Edit, Done];
  "POST api/maintenance": [MaintenanceRequest, MaintenanceOutcome];
  "POST api/cancel-maintenance": [{ name: string; uid: string }, Done];
}

/** A line of the stream GET api/changes?namespace=NAME. One comes at least every 10 s, and the first is a change. */
export type Change = { changed: boolean } | Refusal;

/** The body of each reply that is not 200. 401: the login or the launch token is not valid. 502: no cluster. */
export interface Refusal {
  error: string;
  /** The key of the input that the error is about. */
  field?: string;
}

export interface Period {
  from: Instant;
  to: Instant;
}

export interface Named {
  namespace: string;
  name: string;
}

export interface Edit extends Named {
  uid: string;
  /** The generation that the user saw, so that a second click changes nothing more. */
  generation: number;
  /** The viewer's IANA time zone, for the times in messages. */
  timeZone: string;
}

export interface Done {
  message: string;
}

export interface Session {
  user: string;
  /** The kubeconfig's context, or "" in the cluster. */
  context: string;
  /** The team to begin with. If it is "", the user must name one. */
  namespace: string;
  /** The teams to offer. The user may also type another. */
  namespaces: string[];
  seesAllTeams: boolean;
  seesNodes: boolean;
  mayMaintain: boolean;
}

export interface Calendar extends Period {
  /** What all amounts count: nvidia.com/gpu, another kind of device, or cpu if the cluster has none. */
  resource: string;
  /** What the user may do with the bookings of the namespace that was asked for. */
  may: { book: boolean; edit: boolean; cancel: boolean };
  windows: BookedWindow[];
  maintenance: Downtime[];
  /** The first has the model "" and is the whole cluster. Empty if dibs has published nothing. */
  free: FreeOfModel[];
  /** Nothing is known of what is free from then on. */
  freeKnownUntil: Instant | null;
  warnings: string[];
}

export interface BookedWindow extends Named {
  kind: "Booking" | "ReservationSet";
  uid: string;
  start: Instant;
  end: Instant;
  amount: number;
  /** "" if any model will do. */
  model: string;
  state: "firm" | "tentative" | "unconfirmed";
  recurs: boolean;
  /** False for another team's slot that its queue shows: there is no detail to read. */
  readable: boolean;
}

export interface Downtime {
  name: string;
  uid: string;
  start: Instant;
  end: Instant;
  nodeCount: number;
  nodes: string[];
  /** For a user who may not list maintenance: how much is down. There are no names or nodes then. */
  amount?: number;
}

export interface FreeOfModel {
  model: string;
  capacity: number;
  /** `firm` is the part of `free` on which no pod stays. Steps begin at the present. */
  steps: { start: Instant; end: Instant; free: number; firm: number }[];
}

export interface NodeCalendar {
  nodes: {
    name: string;
    model: string;
    capacity: number;
    /** How much pods outside any booking take now. Null if the user may not list all pods. */
    unbooked: number | null;
    windows: BookedWindow[];
    maintenance: Downtime[];
  }[];
}

export interface BookingDetail extends Named {
  uid: string;
  generation: number;
  state: BookedWindow["state"] | "ended";
  /** Of a tentative booking: the first start at which it would be firm. */
  firstFirm: Instant | null;
  /** What ending it early does to the pods that run in it. "" if there are none. */
  ifEnded: string;
  /** The same for cancelling it. */
  ifCancelled: string;
  recurs: boolean;
  /** The schedule in words, or "" for one window. */
  repeats: string;
  window: { start: Instant; end: Instant } | null;
  model: string;
  /** What `amounts` count: the booking's kind of device, or cpu if it has none. */
  resource: string;
  amounts: { booked: number; used: number; lent: number; idle: number };
  pods: { name: string; node: string; phase: string; notice: string }[];
  /** The words of `dibs why`, a line each. */
  why: string[];
  notices: string[];
  forPods: ForPods;
  /** The Booking as YAML, fit to apply. */
  manifest: string;
}

/** What a pod needs in order to run in a booking: a sentence or two, and YAML for the pod. */
export interface ForPods {
  text: string;
  yaml: string;
}

export interface BookRequest extends Named {
  // The page chooses a name once for each filled-in form, so that a second click books nothing more.
  /** As typed. Without a Job, the amount is required. With one, it is left out. */
  gpus?: string;
  nodes?: string;
  model?: string;
  job?: string;
  start: Instant;
  length: Length;
  /** What `gpus` counts, as in Calendar. By default nvidia.com/gpu. */
  resource?: string;
  repeat?: "daily" | "weekdays" | "weekly";
  /** The last day of a repeat, as YYYY-MM-DD. */
  until?: string;
  timeZone: string;
}

export interface Answer extends Named {
  answer: "yes" | "tentative" | "no";
  message: string;
  /** On a no, the first start that would get a yes. On a tentative answer, the first firm one. */
  firstFree: Instant | null;
  /** After book: what to say beside Nodes, if a part is too large for any node. */
  aboutNodes?: string;
  /** After extend and move: the generation for the next edit. */
  generation?: number;
  forPods: ForPods | null;
  manifest: string;
}

export interface Standing {
  namespace: string;
  queue: string;
  /** `name` is such as "nvidia.com/gpu" or "Longest booking". `used` is "" for a limit that is not an amount. */
  limits: { name: string; limit: string; used: string }[];
  resource: string;
  /** In resource-hours, for each UTC day and model. The model "" has what is of no known model. */
  days: { day: string; model: string; reserved: number; used: number; lent: number; idle: number }[];
}

export interface MaintenanceRequest {
  name: string;
  nodes: string[];
  start: Instant;
  length: Length;
  dryRun: boolean;
}

export interface MaintenanceOutcome {
  name: string;
  affected: (Named & { kind: string; outcome: "moves" | "tentative" | "displaced"; message: string })[];
  warnings: string[];
}
