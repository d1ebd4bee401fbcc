/** Where a node would look for an image, and with which entry of which secret. */
import {
  coverageOf,
  isAnonymous,
  pullAccess,
  works,
  type Coverage,
  type Endpoint,
} from '../../core/coverage/coverage.ts';
import { credentialSourceOf } from '../../core/coverage/credential-source.ts';
import { explainLookup, type Explanation } from '../../core/coverage/explanation.ts';
import { entriesOfAll, type ImageRequirement } from '../../core/coverage/requirement.ts';
import { entriesOf, entryFor, loginOf } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { kubeletLookUp } from '../../core/credentials/kubelet-lookup.ts';
import { Unreadable } from '../../core/fact.ts';
import { endpointsOf } from '../../core/images/mirrors.ts';
import { formatImage, type Image } from '../../core/images/reference.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { routesOf } from '../../core/platform.ts';
import { someOf } from '../../core/text.ts';
import { readNodeSources } from '../../features/machine-os-config/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { machineConfigPools, secrets } from '../../runtime/resources.ts';
import type { Session } from '../session.ts';

export interface Lookup {
  readonly requirement: ImageRequirement & { readonly coverage: Coverage };
  readonly explanations: readonly Explanation[];
  readonly notes: readonly string[];
}

async function sourcesFor(image: Image, pool: string | undefined, { settings, facts }: Session) {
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
  return {
    sources: [global],
    notes: [`pool ${pool} has no MachineOSConfig, so its nodes use only the global pull secret`],
  };
}

async function lookUpOnOpenShift(image: Image, pool: string | undefined, session: Session): Promise<Lookup> {
  const platform = await readPlatform(session.settings, session.facts);
  if (platform.mirrors instanceof Unreadable) {
    throw new Unreadable(`cannot read the mirror sets: ${platform.mirrors.message}`);
  }
  const { sources, notes, isLayered } = await sourcesFor(image, pool, session);
  // Nodes pull a layered image by digest, whatever its tag.
  const access = isLayered ? 'digest' : pullAccess(image);
  const routes = routesOf(platform, Date.now());
  const coverage = coverageOf(entriesOfAll(sources), image, access, routes);
  const byDigest =
    access === 'tag' &&
    endpointsOf(image.repository, 'digest', routes.mirrors).some(
      (each) => !coverage.endpoints.some(({ repository }) => repository === each),
    );
  return {
    requirement: {
      role: 'platform',
      purpose: formatImage(image),
      image,
      access,
      required: true,
      sources,
      coverage,
    },
    explanations: coverage.endpoints.map(({ repository }) => explainLookup(sources, repository)),
    notes: [
      ...notes,
      ...(coverage.endpoints.every(({ isMirror }) => isMirror)
        ? ['a mirror set blocks the source (NeverContactSource)']
        : []),
      ...(byDigest ? ['some mirrors serve it only by digest, and this is a tag'] : []),
    ],
  };
}

/** Only a kubelet pulls there. It tries every entry that matches, so none is shadowed. */
async function lookUpOnKubernetes(image: Image, { facts, source, settings }: Session): Promise<Lookup> {
  const { repository } = image;
  const secret = await facts.get(secrets, source);
  const [first, ...others] = kubeletLookUp(entriesOf(secret), repository);
  const credential = first && loginOf(first.entry);
  const state = credential
    ? 'credential'
    : isAnonymous(repository, settings.anonymousRegistries)
      ? 'anonymous'
      : 'none';
  const endpoint: Endpoint = { repository, isMirror: false, key: first?.key, credential, state };
  const sources = [
    {
      ...credentialSourceOf(source, secret),
      entries: new Map(credential ? [[repository, entryFor(credential)]] : []),
    },
  ];
  const coverage = { covered: works(endpoint), endpoints: [endpoint] };
  return {
    requirement: {
      role: 'platform',
      purpose: formatImage(image),
      image,
      access: pullAccess(image),
      required: true,
      sources,
      coverage,
    },
    explanations: [
      {
        winner: first && { key: showKey(first.key), secret: namespacedName(source) },
        shadowed: [],
        nearMisses: [],
      },
    ],
    notes: [
      'this holds for a pod that names the source, or a copy of it, as an image pull secret',
      ...(others.length > 0
        ? [
            `if that is refused, the kubelet also tries ${someOf(
              others.map(({ key }) => showKey(key)),
              5,
            )}`,
          ]
        : []),
    ],
  };
}

export function lookUpImage(image: Image, pool: string | undefined, session: Session): Promise<Lookup> {
  if (session.settings.openshift) return lookUpOnOpenShift(image, pool, session);
  if (pool !== undefined) throw new Error('--pool is only for OpenShift');
  return lookUpOnKubernetes(image, session);
}
