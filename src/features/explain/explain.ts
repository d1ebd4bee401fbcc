/** Where a node would look for an image, and with which entry of which secret. */
import { conclude } from '../../core/answer.ts';
import {
  coverageOf,
  pullAccess,
  stateOf,
  whyRefused,
  works,
  type Endpoint,
} from '../../core/coverage/coverage.ts';
import { credentialSourceOf, type CredentialSource } from '../../core/coverage/credential-source.ts';
import { entriesOfAll } from '../../core/coverage/requirement.ts';
import { entryFor } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { firstUnreadable, Unreadable } from '../../core/fact.ts';
import { summarise } from '../../core/findings.ts';
import { endpointsOf, type Access, type Image } from '../../core/images.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import { routesOf } from '../../core/platform.ts';
import { someOf } from '../../core/text.ts';
import { requireSource, type CommandContext } from '../../runtime/command.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { machineConfigPools, secrets } from '../../runtime/resources.ts';
import { readNodeSources } from '../machine-os-config/facts.ts';
import { ignoredByKubelets } from '../pull-secret/core/content.ts';
import { succeeded, type Verification, type VerifyingContext } from '../verify/verifier.ts';
import { explainLookup, type Explanation, type KeyIn } from './keys.ts';
import { keyOf, nearMissesIn, offersIn } from './kubelet.ts';

export interface Step extends Explanation, Pick<Endpoint, 'repository' | 'isMirror' | 'state'> {
  readonly verified?: Verification;
}

interface Lookup {
  readonly sources: readonly CredentialSource[];
  readonly access: Access;
  readonly endpoints: readonly (Endpoint & { readonly explanation: Explanation })[];
  readonly notes: readonly string[];
}

async function sourcesFor(image: Image, pool: string | undefined, { settings, facts }: CommandContext) {
  const global = credentialSourceOf(GLOBAL_SECRET, await facts.get(secrets, GLOBAL_SECRET));
  if (pool === undefined) return { sources: [global], notes: [] };
  const merged = await readNodeSources(pool, image, settings, facts);
  if (merged) {
    const unsure = merged.sources.find(({ state }) => state === 'unsure');
    if (unsure) throw new Unreadable(unsure.findings.map(({ message }) => message).join('; '));
    return { sources: merged.sources, notes: merged.ignored ? [merged.ignored] : [], isLayered: true };
  }
  if (!(await facts.get(machineConfigPools, { name: pool }))) {
    throw new Error(`there is no MachineConfigPool ${pool}`);
  }
  const note = `pool ${pool} has no MachineOSConfig, so its nodes use only the global pull secret`;
  return { sources: [global], notes: [note] };
}

export async function lookUpOnOpenShift(
  image: Image,
  pool: string | undefined,
  context: CommandContext,
): Promise<Lookup> {
  const platform = await readPlatform(context.settings, context.facts);
  const unreadable = firstUnreadable(platform.mirrors, platform.registries);
  if (unreadable) {
    throw new Unreadable(`cannot read the mirror sets or the Image cluster: ${unreadable.message}`);
  }
  const routes = routesOf(platform, Date.now());
  const { sources, notes, isLayered } = await sourcesFor(image, pool, context);
  // Nodes pull a layered image by digest, whatever its tag.
  const access = isLayered ? 'digest' : pullAccess(image);
  const { endpoints } = coverageOf(entriesOfAll(sources), image, access, routes);
  const places = endpointsOf(image.repository, access, routes.mirrors);
  const refusal = whyRefused(image, access, routes);
  if (refusal) notes.push(`the Image cluster ${refusal}`);
  else if (endpoints.length < places.length) notes.push('the Image cluster blocks some places that have it');
  if (!places.includes(image.repository)) notes.push('a mirror set blocks the source (NeverContactSource)');
  if (!endpointsOf(image.repository, 'digest', routes.mirrors).every((place) => places.includes(place))) {
    notes.push('some mirrors serve it only by digest, and this is a tag');
  }
  const explained = endpoints.map((each) => ({
    ...each,
    explanation: explainLookup(sources, each.repository),
  }));
  return { sources, access, endpoints: explained, notes };
}

/** Only a kubelet pulls there. It tries every entry that matches, so none is shadowed. */
async function lookUpOnKubernetes(image: Image, context: CommandContext): Promise<Lookup> {
  const [{ repository }, ref, { settings }] = [image, requireSource(context), context];
  const source = credentialSourceOf(ref, await context.facts.get(secrets, ref));
  const [wrongType] = source.secret ? ignoredByKubelets(source.secret) : [];
  const hasCopies = settings.dependents.some(({ registries }) => registries.length > 0);
  const offers = wrongType && !hasCopies ? [] : offersIn([source], repository);
  const [first, ...others] = offers.sort((a, b) => Number(a.isExpired) - Number(b.isExpired));
  const credential = first?.credential;
  const entries = new Map(credential ? [[repository, entryFor(credential)]] : []);
  const more = others.map(({ key }) => showKey(key));
  const state = stateOf(repository, credential, { anonymous: settings.anonymousRegistries, now: Date.now() });
  const nearMisses = first ? [] : nearMissesIn([source], repository);
  const explanation = { winner: first && keyOf(first), shadowed: [], nearMisses };
  const holdsFor = wrongType
    ? 'only for a pod that names a copy'
    : 'for a pod that names the source, or a copy of it,';
  return {
    sources: [{ ...source, entries }],
    access: pullAccess(image),
    endpoints: [{ repository, isMirror: false, key: first?.key, credential, state, explanation }],
    notes: [
      ...(wrongType ? [summarise(wrongType)] : []),
      ...(wrongType && !hasCopies ? [] : [`this holds ${holdsFor} as an image pull secret`]),
      ...(more.length > 0 ? [`if that is refused, the kubelet also tries ${someOf(more, 5)}`] : []),
    ],
  };
}

function describePull({ repository, winner, state, verified }: Step): string {
  const usesKey = state === 'credential' && winner && verified?.verdict !== 'open';
  if (state === 'built in') return `A node would pull it from ${repository}, the cluster's release registry.`;
  const how = usesKey ? `with the key "${winner.key}" of secret ${winner.secret}` : 'without a credential';
  return `A node ${verified ? 'can' : 'would'} pull it from ${repository} ${how}.`;
}

/** `forPods` is what a kubelet finds in the same file, where a node's own tools find nothing. */
function whyNoPull(steps: readonly Step[], forPods: KeyIn | undefined): string {
  if (steps.length === 0) return 'A node cannot pull it: it is blocked, and no mirror serves it.';
  if (forPods) {
    return `A pod gets the key "${forPods.key}" of secret ${forPods.secret} for it, since the kubelet reads that by its own rules. The node's own tools, which pull the OS and build images, have no credential for it.`;
  }
  return steps.some(({ verified }) => verified)
    ? 'A node cannot pull it: no registry serves it.'
    : 'A node has no credential for it, so it can pull it only if it is public.';
}

export async function explainImage(image: Image, pool: string | undefined, context: VerifyingContext) {
  if (pool !== undefined && !context.settings.openshift) throw new Error('--pool is only for OpenShift');
  const { sources, access, endpoints, notes } = await (context.settings.openshift
    ? lookUpOnOpenShift(image, pool, context)
    : lookUpOnKubernetes(image, context));
  const steps = await Promise.all(
    endpoints.map(async ({ explanation, ...endpoint }): Promise<Step> => {
      const { repository, isMirror, state } = endpoint;
      // Only a node can reach the release registry.
      const verifier = state === 'built in' ? undefined : context.verifier;
      const attempt = await verifier?.attempt({ role: 'platform', image, access, sources }, endpoint);
      return { repository, isMirror, state, ...explanation, verified: attempt?.verification };
    }),
  );
  // One place that serves it is enough.
  const served = steps.find((step) => (step.verified ? succeeded(step.verified) : works(step)));
  const isOpenQuestion = steps.some(({ verified }) => verified?.verdict === 'no verdict');
  const isOpenToPods =
    context.settings.openshift &&
    pool === undefined &&
    steps.some(({ isMirror, state }) => !isMirror && state === 'none');
  const offer = isOpenToPods
    ? offersIn(sources, image.repository).find(({ isExpired }) => !isExpired)
    : undefined;
  const conclusion = conclude(served ? [] : [{ health: isOpenQuestion ? 'unknown' : 'failing' }], {
    no: () => whyNoPull(steps, offer && keyOf(offer)),
    cannotTell: () => 'Cannot tell, since a registry gave no verdict.',
    yes: served ? describePull(served) : '',
  });
  return {
    conclusion,
    steps,
    notes: [...notes, ...context.notChecked.map((what) => `not checked: ${what}`)],
  };
}
