/** What the node-pull-secret annotation asks for, and what can be wrong with asking. */
import { sameCredential, type Entries } from '../../../core/credentials/auth-file.ts';
import { lookUp } from '../../../core/credentials/lookup.ts';
import { deliveryOf } from './delivered-entries.ts';
import { finding, type Finding } from '../../../core/findings.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import type { Image } from '../../../core/images/reference.ts';
import { knownOr } from '../../../core/fact.ts';
import type { Layering } from './model.ts';
import { ANNOTATION, label } from '../../../core/names.ts';
import { sh } from '../../../core/text.ts';
import type { Holder } from '../../../core/coverage/credential-source.ts';
import { holderIn, type LayeringFacts } from './config-facts.ts';

export interface Delivery {
  readonly layering: Layering;
  /** The annotated secret, whole. */
  readonly source: Holder;
  readonly delivered: Entries;
}

const annotate = (config: string, secret: string): string =>
  sh`oc annotate machineosconfig ${config} --overwrite ${`${ANNOTATION.nodePullSecret}=${secret}`}`;

export function deliveryFor(layering: Layering, image: Image, facts: LayeringFacts): Delivery | undefined {
  const source = holderIn(layering.deliveredSecret, layering, facts);
  const mirrors = knownOr(facts.platform.mirrors, NO_MIRRORS);
  return source && { layering, source, delivered: deliveryOf(source.entries, image, mirrors) };
}

function conflicts(own: Delivery, others: readonly Delivery[]): Finding[] {
  return others.flatMap((other) => {
    const [registry] =
      [...own.delivered].find(([key, { credential }]) => {
        const theirs = other.delivered.get(key);
        return theirs && !sameCredential(credential, theirs.credential);
      }) ?? [];
    if (registry === undefined) return [];
    const secret = label(own.source.ref);
    const message =
      `MachineOSConfig ${other.layering.name} already delivers a credential for ${registry} that differs ` +
      `from the one in secret ${secret}, and nodes can hold only one`;
    const fixes = [
      annotate(own.layering.name, other.source.ref.name),
      'build each pool into its own repository',
    ];
    return [
      finding('node-credential-conflict', message, {
        field: own.layering.deliveredSecret.path,
        secret,
        registry,
        fixes,
      }),
    ];
  });
}

function exposesPush({ layering, source, delivered }: Delivery, facts: LayeringFacts): Finding[] {
  const pushEntries = holderIn(layering.pushSecret, layering, facts)?.entries;
  const push = pushEntries && layering.builtImage && lookUp(pushEntries, layering.builtImage.repository);
  const credential = push?.entry.credential;
  if (!credential || ![...delivered.values()].some((entry) => sameCredential(entry.credential, credential))) {
    return [];
  }
  const message = `secret ${source.ref.name} can push, and every cluster-reader can read what nodes are given; use a read-only one`;
  return [
    finding('push-secret-delivered', message, {
      field: layering.deliveredSecret.path,
      secret: label(source.ref),
    }),
  ];
}

function unusedDelivery({ layering, source, delivered }: Delivery, globalAlone?: string): Finding[] {
  const empty =
    source.state === 'readable' && delivered.size === 0 && 'it has no credential for the built image';
  const reason = globalAlone ?? empty;
  if (!reason) return [];
  const details = { field: layering.deliveredSecret.path, secret: label(source.ref) };
  return [finding('node-pull-secret-unused', `secret ${source.ref.name} does not count: ${reason}`, details)];
}

/** `globalAlone` says why this cluster's nodes would ignore the delivery, if they would. */
export const judgeDelivery = (
  own: Delivery,
  others: readonly Delivery[],
  facts: LayeringFacts,
  globalAlone?: string,
): Finding[] => [
  ...own.source.findings,
  ...conflicts(own, others),
  ...exposesPush(own, facts),
  ...unusedDelivery(own, globalAlone),
];
