/** What the node-pull-secret annotation asks for, and what can be wrong with asking. */
import type { CredentialSource } from '../../../core/coverage/credential-source.ts';
import { entryFor, sameCredential, type Entries, type Entry } from '../../../core/credentials/auth-file.ts';
import { lookUp } from '../../../core/credentials/lookup.ts';
import { factOr } from '../../../core/fact.ts';
import { finding, type Finding } from '../../../core/findings.ts';
import { setField } from '../../../core/fixes/commands.ts';
import type { Edit } from '../../../core/fixes/fix.ts';
import { endpointsOf, NO_MIRRORS, type Image, type Mirrors } from '../../../core/images.ts';
import { ANNOTATION, namespacedName } from '../../../core/names.ts';
import { sourceNamedIn, type ConfigFacts } from './config-facts.ts';
import type { MachineOSConfigModel } from './model.ts';

/**
 * What the nodes are given from a secret: its credential for the built image and nothing else. The key is
 * the full repository (or its mirror's), so that pools on one host cannot overwrite each other.
 */
export function deliveryOf(entries: Entries, { repository }: Image, mirrors: Mirrors): Entries {
  const delivered = new Map<string, Entry>();
  for (const endpoint of endpointsOf(repository, 'digest', mirrors)) {
    const credential = lookUp(entries, endpoint)?.entry.credential;
    if (credential) delivered.set(endpoint, entryFor(credential));
  }
  return delivered;
}

export interface Delivery {
  readonly model: MachineOSConfigModel;
  /** The annotated secret, whole. */
  readonly source: CredentialSource;
  readonly delivered: Entries;
}

export const annotateWith = ({ name }: MachineOSConfigModel, secret: string): Edit =>
  setField('MachineOSConfig', name, ['metadata', 'annotations', ANNOTATION.nodePullSecret], secret);

export function deliveryFor(
  model: MachineOSConfigModel,
  image: Image,
  facts: ConfigFacts,
): Delivery | undefined {
  const source = sourceNamedIn(model.deliveredSecret, model, facts);
  const mirrors = factOr(facts.platform.mirrors, NO_MIRRORS);
  return source && { model, source, delivered: deliveryOf(source.entries, image, mirrors) };
}

const detailsOf = ({ model, source }: Delivery) => ({
  field: model.deliveredSecret.path,
  secret: namespacedName(source.ref),
});

function conflicts(own: Delivery, others: readonly Delivery[]): Finding[] {
  return others.flatMap((other) => {
    const [registry] =
      [...own.delivered].find(([key, { credential }]) => {
        const theirs = other.delivered.get(key);
        return theirs && !sameCredential(credential, theirs.credential);
      }) ?? [];
    if (registry === undefined) return [];
    const secret = namespacedName(own.source.ref);
    const message =
      `MachineOSConfig ${other.model.name} already delivers a credential for ${registry} that differs ` +
      `from the one in secret ${secret}, and nodes can hold only one`;
    const fixes = [annotateWith(own.model, other.source.ref.name), 'build each pool into its own repository'];
    return [finding('node-credential-conflict', message, { ...detailsOf(own), registry, fixes })];
  });
}

function exposesPush(own: Delivery, facts: ConfigFacts): Finding[] {
  const { model, source, delivered } = own;
  const pushEntries = sourceNamedIn(model.pushSecret, model, facts)?.entries;
  const push = pushEntries && model.builtImage && lookUp(pushEntries, model.builtImage.repository);
  const credential = push?.entry.credential;
  if (!credential || ![...delivered.values()].some((entry) => sameCredential(entry.credential, credential))) {
    return [];
  }
  const message = `secret ${source.ref.name} can push, and every cluster-reader can read what nodes are given; use a read-only one`;
  return [finding('push-secret-delivered', message, detailsOf(own))];
}

function unusedDelivery(own: Delivery, globalAlone?: string): Finding[] {
  const { source, delivered } = own;
  const empty =
    source.state === 'readable' && delivered.size === 0 && 'it has no credential for the built image';
  const reason = globalAlone ?? empty;
  if (!reason) return [];
  return [
    finding('node-pull-secret-unused', `secret ${source.ref.name} does not count: ${reason}`, detailsOf(own)),
  ];
}

/** `globalAlone` says why this cluster's nodes would ignore the delivery, if they would. */
export const judgeDelivery = (
  own: Delivery,
  others: readonly Delivery[],
  facts: ConfigFacts,
  globalAlone?: string,
): Finding[] => [
  ...own.source.findings,
  ...conflicts(own, others),
  ...exposesPush(own, facts),
  ...unusedDelivery(own, globalAlone),
];
