import { ANNOTATION } from './names.ts';
import { annotation, type KubeObject, type ServiceAccount } from './objects.ts';

export interface LinkChange {
  readonly account: ServiceAccount;
  readonly secret: string;
  readonly linked: boolean;
  /** The list is atomic, so this holds all of it and must be written with the account's resourceVersion. */
  readonly patch: { metadata: { annotations: object }; imagePullSecrets: { name?: string }[] };
}

export const linkedSecrets = (account: ServiceAccount | undefined): string[] =>
  (account?.imagePullSecrets ?? []).flatMap(({ name }) => (name ? [name] : []));

/** On a ServiceAccount, the secrets that we linked to it. On a copy, the ServiceAccounts that we linked it to. */
export const notedLinks = (object: KubeObject | undefined): string[] =>
  annotation(object, ANNOTATION.linked)?.split(',') ?? [];

/** The account notes which links are ours, in the same write, so that we never remove someone else's. */
export function linkChange(account: ServiceAccount, secret: string, linked: boolean): LinkChange | undefined {
  const ours = notedLinks(account);
  if (linked ? linkedSecrets(account).includes(secret) : !ours.includes(secret)) return undefined;
  const added = linked ? [secret] : [];
  const noted = [...ours.filter((name) => name !== secret), ...added].join();
  const others = (account.imagePullSecrets ?? []).filter(({ name }) => name !== secret);
  return {
    account,
    secret,
    linked,
    patch: {
      metadata: { annotations: { [ANNOTATION.linked]: noted || null } },
      imagePullSecrets: [...others, ...added.map((name) => ({ name }))],
    },
  };
}
