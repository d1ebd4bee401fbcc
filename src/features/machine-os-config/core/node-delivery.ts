/** What the node-pull-secret annotation asks for, and what can be wrong with asking. */
import type { CredentialSource } from '../../../core/coverage/credential-source.ts';
import { sameCredential, type Entries } from '../../../core/credentials/auth-file.ts';
import { lookUp } from '../../../core/credentials/lookup.ts';
import { factOr } from '../../../core/fact.ts';
import { finding, type Finding } from '../../../core/findings.ts';
import { setField } from '../../../core/fixes/commands.ts';
import type { Edit } from '../../../core/fixes/fix.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import type { Image } from '../../../core/images/reference.ts';
import { ANNOTATION, namespacedName } from '../../../core/names.ts';
import { sourceNamedIn, type ConfigFacts } from './config-facts.ts';
import { deliveryOf } from './delivered-entries.ts';
import type { MachineOSConfigModel } from './model.ts';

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
    return [
      finding('node-credential-conflict', message, {
        field: own.model.deliveredSecret.path,
        secret,
        registry,
        fixes,
      }),
    ];
  });
}

function exposesPush({ model, source, delivered }: Delivery, facts: ConfigFacts): Finding[] {
  const pushEntries = sourceNamedIn(model.pushSecret, model, facts)?.entries;
  const push = pushEntries && model.builtImage && lookUp(pushEntries, model.builtImage.repository);
  const credential = push?.entry.credential;
  if (!credential || ![...delivered.values()].some((entry) => sameCredential(entry.credential, credential))) {
    return [];
  }
  const message = `secret ${source.ref.name} can push, and every cluster-reader can read what nodes are given; use a read-only one`;
  return [
    finding('push-secret-delivered', message, {
      field: model.deliveredSecret.path,
      secret: namespacedName(source.ref),
    }),
  ];
}

function unusedDelivery({ model, source, delivered }: Delivery, globalAlone?: string): Finding[] {
  const empty =
    source.state === 'readable' && delivered.size === 0 && 'it has no credential for the built image';
  const reason = globalAlone ?? empty;
  if (!reason) return [];
  const details = { field: model.deliveredSecret.path, secret: namespacedName(source.ref) };
  return [finding('node-pull-secret-unused', `secret ${source.ref.name} does not count: ${reason}`, details)];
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
