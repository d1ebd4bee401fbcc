/** Finds which objects are the same machine. Each belongs to exactly one, and what matches nothing is one of its own. */
import { fromBase64 } from '../../../core/encoding.ts';
import { groupBy } from '../../../core/group-by.ts';
import { MACHINE_API_NAMESPACE, namespacedName } from '../../../core/names.ts';
import {
  conditionOf,
  type Agent,
  type CertificateSigningRequest,
  type Host,
  type Machine,
  type MachinePool,
  type Node,
} from '../../../core/objects.ts';
import { hostState } from '../../bare-metal/core/agent-boot.ts';
import { instancesOf } from '../../machine-pools/core/machine-pool.ts';
import { isNodeReady, type JoinedMachine } from './machine.ts';

interface MachineObjects {
  readonly nodes: readonly Node[];
  readonly machines: readonly Machine[];
  readonly capiMachines: readonly Machine[];
  readonly pools: readonly MachinePool[];
  readonly hosts: readonly Host[];
  readonly agents: readonly Agent[];
  readonly requests: readonly CertificateSigningRequest[];
}

type Draft = { -readonly [Key in keyof JoinedMachine]: JoinedMachine[Key] };
type Part = Exclude<keyof JoinedMachine, 'name' | 'requests'>;

const aliases = (kind: string, ...values: (string | undefined)[]) =>
  values.flatMap((value) => (value ? `${kind} ${value}` : []));
const addressesOf = ({ status }: Node | Machine) => (status?.addresses ?? []).map(({ address }) => address);
const shortName = (name = '') => name.split('.')[0];
const hostIn = (providerID = '') => /^(?:baremetalhost:\/|metal3:)\/\/([^/]+\/[^/]+)/.exec(providerID)?.[1];

interface Aliases {
  /** The earlier objects that it would be the same machine as, the surest first. */
  readonly same?: readonly string[];
  /** How later objects refer to it. */
  readonly knownAs?: readonly string[];
  readonly isPlausible?: (found: Draft) => boolean;
}

class Index {
  readonly machines: Draft[] = [];
  readonly #byAlias = new Map<string, Draft>();

  find(alias: string | undefined): Draft | undefined {
    return this.#byAlias.get(alias ?? '');
  }

  /** Adds a part to the first machine that is the same and lacks one, or else to a new one. */
  add(
    name: string,
    part: Partial<Pick<Draft, Part>>,
    { same = [], knownAs = [], isPlausible }: Aliases,
  ): Draft {
    const fits = (found: Draft | undefined) =>
      found !== undefined &&
      Object.keys(part).every((key) => !(key in found)) &&
      (isPlausible?.(found) ?? true);
    let draft = same.map((alias) => this.#byAlias.get(alias)).find(fits);
    if (!draft) this.machines.push((draft = { name, requests: [] }));
    for (const alias of knownAs) if (!this.#byAlias.has(alias)) this.#byAlias.set(alias, draft);
    return Object.assign(draft, part);
  }
}

/** The subject's common name, which DER gives after its length. node-forge reads only RSA requests, and kubelets' are not. */
function nodeNameIn({ spec }: CertificateSigningRequest): string | undefined {
  const der = Buffer.from(fromBase64(spec?.request ?? '').replace(/-----.*?-----/g, ''), 'base64');
  const prefix = 'system:node:';
  const start = der.indexOf(prefix);
  return start > 0 ? der.toString('latin1', start + prefix.length, start + (der[start - 1] ?? 0)) : undefined;
}

/** An approved request counts too, since its node comes later. One that a node makes in its own name only renews. */
function asksToJoin(request: CertificateSigningRequest): boolean {
  const { signerName = '', username = '' } = request.spec ?? {};
  if (!/^kubernetes\.io\/(kube-apiserver-client-kubelet|kubelet-serving)$/.test(signerName)) return false;
  return !username.startsWith('system:node:');
}

const isRefused = (request: CertificateSigningRequest) =>
  ['Denied', 'Failed'].some((type) => conditionOf(request, type));

function addNode(index: Index, node: Node): void {
  const { metadata, spec } = node;
  index.add(
    `node ${metadata.name}`,
    { node },
    {
      knownAs: [
        ...aliases('node', metadata.name),
        ...aliases('short', shortName(metadata.name)),
        ...aliases('id', spec?.providerID),
        ...aliases('host', hostIn(spec?.providerID)),
        // A dead node's address may have been given to another machine.
        ...(isNodeReady(node) ? aliases('address', ...addressesOf(node)) : []),
      ],
    },
  );
}

/** The Node that a host may be. Names repeat across clusters, and a host that has no system installed is no node. */
function asNode(host: Host | undefined): string[] {
  const isInstalled =
    host && ['provisioned', 'externally provisioned', 'unmanaged'].includes(hostState(host));
  if (!isInstalled || host.metadata.namespace !== MACHINE_API_NAMESPACE) return [];
  const { hostname: inspected = '', nics = [] } = host.status?.hardware ?? {};
  const hostname = inspected.startsWith('localhost') ? '' : inspected;
  return [
    ...aliases('node', hostname, host.metadata.name),
    ...aliases('short', shortName(hostname), host.metadata.name),
    // The address that it had when it was inspected may be another machine's by now.
    ...(hostname ? [] : aliases('address', ...nics.map(({ ip }) => ip))),
  ];
}

function consumerOf({ metadata, spec }: Host): string[] {
  const { kind = '', namespace = metadata.namespace, name } = spec?.consumerRef ?? {};
  return aliases(kind, name && namespacedName({ namespace, name }));
}

function addMachine(
  index: Index,
  machine: Machine,
  hostsByConsumer: ReadonlyMap<string, readonly Host[]>,
): void {
  const { metadata, spec, status } = machine;
  const name = namespacedName(metadata);
  const own = [
    ...aliases('id', spec?.providerID),
    ...aliases('node', status?.nodeRef?.name, ...addressesOf(machine)),
  ];
  // Where nothing has linked a Machine to its Node, its host may.
  const same = [...own, ...asNode(hostsByConsumer.get(`Machine ${name}`)?.[0])];
  index.add(`machine ${name}`, { machine }, { same, knownAs: [...own, `Machine ${name}`] });
}

function addCapiMachine(index: Index, capiMachine: Machine): void {
  const { metadata, spec, status } = capiMachine;
  const { kind = '', name = '' } = spec?.infrastructureRef ?? {};
  const id = aliases('id', spec?.providerID);
  index.add(
    `machine ${namespacedName(metadata)}`,
    { capiMachine },
    {
      same: [...id, ...aliases('node', status?.nodeRef?.name)],
      knownAs: [...id, `${kind} ${namespacedName({ ...metadata, name })}`],
      // Two clusters may have nodes of one name.
      isPlausible: ({ node }) =>
        !spec?.providerID || (node?.spec?.providerID ?? spec.providerID) === spec.providerID,
    },
  );
}

function addInstances(index: Index, pool: MachinePool): void {
  const ids = instancesOf(pool);
  for (const id of ids) index.add(`instance ${id}`, { instance: { pool, id } }, { same: aliases('id', id) });
  if ((pool.spec?.replicas ?? 0) > ids.length) {
    index.add(`the unlisted instances of ${namespacedName(pool.metadata)}`, { instance: { pool } }, {});
  }
}

function addHost(index: Index, host: Host): void {
  const name = namespacedName(host.metadata);
  const same = [...consumerOf(host), `host ${name}`, ...asNode(host)];
  index.add(`host ${name}`, { host }, { same, knownAs: [`host ${name}`, ...asNode(host)] });
}

function addAgent(index: Index, agent: Agent): void {
  const { metadata } = agent;
  const name = metadata.labels?.['agent-install.openshift.io/bmh'];
  index.add(
    `agent ${namespacedName(metadata)}`,
    { agent },
    { same: aliases('host', name && namespacedName({ ...metadata, name })) },
  );
}

/** One that was refused makes no machine, but shows how long a machine has been asking. */
function addRequest(index: Index, request: CertificateSigningRequest): void {
  const name = nodeNameIn(request);
  const same = aliases('node', name);
  const draft = isRefused(request)
    ? index.find(same[0])
    : index.add(`${name ?? 'the sender'} (CSR ${request.metadata.name})`, {}, { same, knownAs: same });
  if (draft && (!isRefused(request) || draft.requests.length > 0)) {
    draft.requests = [...draft.requests, request];
  }
}

/** In an order in which each object refers only to earlier ones. */
export function joinMachines(objects: MachineObjects): JoinedMachine[] {
  const index = new Index();
  const hostsByConsumer = groupBy(objects.hosts, (host) => consumerOf(host).join());
  const requests = objects.requests
    .filter(asksToJoin)
    .sort((a, b) => Number(isRefused(a)) - Number(isRefused(b)));
  for (const node of objects.nodes) addNode(index, node);
  for (const machine of objects.machines) addMachine(index, machine, hostsByConsumer);
  for (const machine of objects.capiMachines) addCapiMachine(index, machine);
  for (const pool of objects.pools) addInstances(index, pool);
  for (const host of objects.hosts) addHost(index, host);
  for (const agent of objects.agents) addAgent(index, agent);
  for (const request of requests) addRequest(index, request);
  return index.machines;
}
