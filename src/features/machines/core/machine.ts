/** One machine, with every object that stands for it. */
import {
  conditionOf,
  createdAt,
  timeOf,
  type Agent,
  type CertificateSigningRequest,
  type Host,
  type Machine,
  type MachinePool,
  type Node,
} from '../../../core/objects.ts';

export interface JoinedMachine {
  /** After the first of its objects, such as `node worker-0`. */
  readonly name: string;
  readonly node?: Node;
  readonly machine?: Machine;
  readonly capiMachine?: Machine;
  /** Without an ID, it stands for the replicas that its pool does not list yet. */
  readonly instance?: { readonly pool: MachinePool; readonly id?: string };
  readonly host?: Host;
  /** Of the assisted installer, which a discovery ISO runs. */
  readonly agent?: Agent;
  /** Its requests for the certificate with which a kubelet joins. */
  readonly requests: readonly CertificateSigningRequest[];
}

/** What a machine holds or will boot with, and how that is known. */
export interface Account {
  readonly state: 'current' | 'old' | 'not concerned' | 'unknown';
  /** A word or two for the row, in place of the state. */
  readonly label?: string;
  /** It names no single machine, so that machines in the same state share a row. */
  readonly evidence: string;
  readonly waitsFor?: string;
  /** Undefined if it only takes time. */
  readonly fix?: string;
  /** When it clears by itself, if that is known. */
  readonly until?: number;
  /** The keys of the retired credentials that it is known to have. */
  readonly credentials?: readonly string[];
  /** A row about its pool speaks for it. */
  readonly pool?: string;
}

const WORST_FIRST: readonly Account['state'][] = ['old', 'unknown', 'current', 'not concerned'];

export const worstOf = (accounts: readonly Account[]): Account | undefined =>
  accounts.toSorted((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state))[0];

export const current = (evidence: string): Account => ({ state: 'current', evidence });
export const notConcerned = (evidence: string): Account => ({ state: 'not concerned', evidence });
export const unknown = (evidence: string, fix?: string): Account => ({ state: 'unknown', evidence, fix });

/** Far longer than a machine takes from fetching its configuration to asking to join. */
export const FIRST_BOOT_MS = 30 * 60_000;
/** A pending request is deleted after a day, so one that is nearly that old may not have been the first. */
const REQUEST_KEPT_MS = 23 * 3_600_000;

const madeAt = ({ machine, capiMachine, host }: JoinedMachine): number | undefined => {
  const made = machine ?? capiMachine;
  const times = [made && createdAt(made), timeOf(host?.status?.operationHistory?.provision?.start)];
  return times.some(Boolean) ? Math.max(...times.map((time) => time ?? 0)) : undefined;
};

/** A machine that is installed again may still have the Node of its last life, which has been down since before that. */
export function hasJoined(joined: JoinedMachine): boolean {
  const { node } = joined;
  if (!node || isNodeReady(node)) return node !== undefined;
  const aliveAt = timeOf(conditionOf(node, 'Ready')?.lastTransitionTime) ?? createdAt(node) ?? 0;
  return (madeAt(joined) ?? 0) <= aliveAt;
}

export const isNodeReady = (node: Node): boolean => conditionOf(node, 'Ready')?.status === 'True';

/** The earliest time at which it can have fetched what it booted with. Undefined if nothing shows. */
export function bootedAfter(joined: JoinedMachine, now: number): number | undefined {
  const { node, requests } = joined;
  const askedAt = Math.min(...requests.map((request) => createdAt(request) ?? 0));
  const isFirst = requests.length > 0 && now - askedAt < REQUEST_KEPT_MS;
  const time = madeAt(joined) ?? (isFirst ? askedAt - FIRST_BOOT_MS : undefined);
  // A Machine or a request may come long after its node.
  const joinedAt = node && hasJoined(joined) ? createdAt(node) : undefined;
  return time !== undefined && joinedAt !== undefined && joinedAt < time ? undefined : time;
}

/** In these states a host has no system installed. */
export const NOT_INSTALLED = [
  '',
  'registering',
  'inspecting',
  'match profile',
  'preparing',
  'ready',
  'available',
  'provisioning',
  'deprovisioning',
  'powering off before delete',
  'deleting',
];
