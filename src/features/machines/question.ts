/** What makes a machine old, which depends on who asks. */
import { entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { haveSameLogins } from '../../core/credentials/changes.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { factOr, orThrow, tryParse, type Fact } from '../../core/fact.ts';
import { isReleaseRegistry, type Mirrors } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import { dataWrittenAt, type MachineConfig, type Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import type { Key } from '../../runtime/facts.ts';
import type { Resource } from '../../runtime/resources.ts';
import { hasOldMirrors } from '../machine-config-pools/mirrors.ts';
import { contentsOf, entriesRenderedIn, KUBELET_AUTH_FILE } from '../machine-config-pools/rendered.ts';
import { loginsNamedIn, type FormerPasswords } from '../search/logins.ts';
import { credentialsInSecret, credentialsInText } from '../search/match.ts';
import { NO_KEY, keysOf, loginsIn, type OldCredential } from '../search/old-credentials.ts';

export interface Question {
  /** The source's entries. */
  readonly stored: Entries;
  /** When they were last written. Infinity if that is not known, or is still to come. */
  readonly changedAt: number;
  /** Before a revocation, only these make a machine old. Otherwise it is old if it lacks what is stored. */
  readonly retired?: readonly OldCredential[];
  /** For `status`, which has no old file: the passwords that the source once had. */
  readonly former?: Fact<FormerPasswords>;
  /** Whether the admin has accepted this kind, or this object of it. */
  readonly accepts?: (resource: Resource, key?: Key) => boolean;
}

export const questionAbout = (source: Secret | undefined, retired?: readonly OldCredential[]): Question => ({
  stored: entriesOf(source),
  changedAt: (source && dataWrittenAt(source)) ?? Infinity,
  retired,
});

/** The stored credentials that it is about: all of them, or those that took the place of the retired. */
export const storedCredentials = memo(({ stored, retired }: Question): OldCredential[] => {
  const replaced = retired && new Set(retired.map(({ key }) => normaliseKey(key)));
  return [...stored]
    .filter(([key]) => !replaced || replaced.has(normaliseKey(key)) || replaced.has(NO_KEY))
    .flatMap(([key, entry]) => loginsIn(entry).map((login) => ({ key: showKey(key), login })));
});

/** What is wrong with a rendered MachineConfig. */
export interface Fault {
  readonly of: 'credentials' | 'mirrors';
  /** The keys of the retired credentials that it has. */
  readonly credentials: readonly string[];
  /** Where it has them, beside the file that the operator keeps. */
  readonly files: readonly string[];
}

/** The operator adds these as it renders, whatever the source has. */
const withoutReleaseRegistry = (entries: Entries) =>
  new Map([...entries].filter(([key]) => !isReleaseRegistry(key)));

export const hasStoredLogins = (rendered: Entries, stored: Entries): boolean =>
  haveSameLogins(withoutReleaseRegistry(rendered), withoutReleaseRegistry(stored));

function retiredIn(config: MachineConfig, retired: readonly OldCredential[]): Fault | undefined {
  const holding = [...contentsOf(config)]
    .map(([path, content]) => ({ path, held: credentialsInText(content, retired) }))
    .filter(({ held }) => held.length > 0);
  if (holding.length === 0) return undefined;
  const files = holding.map(({ path }) => path).filter((path) => path !== KUBELET_AUTH_FILE);
  return { of: 'credentials', credentials: keysOf(holding.flatMap(({ held }) => held)), files };
}

const credentialFaults = memo(({ stored, retired }: Question) =>
  memo((config: MachineConfig): Fault | undefined => {
    // One without a readable pull secret answers neither question.
    const entries = entriesRenderedIn(config);
    if (retired) return retiredIn(config, retired);
    return hasStoredLogins(entries, stored) ? undefined : { of: 'credentials', credentials: [], files: [] };
  }),
);

/** `desired` is what its pool is to have. Old mirrors stand in the way of scaling, and not of a revocation. */
export function faultIn(
  config: Fact<MachineConfig>,
  desired: Fact<MachineConfig> | undefined,
  question: Question,
  sets: Mirrors,
): Fact<Fault | undefined> {
  return tryParse(() => {
    const fault = credentialFaults(question)(orThrow(config));
    if (fault || question.retired || !hasOldMirrors(orThrow(config), factOr(desired, undefined), sets)) {
      return fault;
    }
    return { of: 'mirrors', credentials: [], files: [] };
  });
}

export const describeFault = ({ of, files }: Fault): string =>
  files.length > 0 ? `the old credential in ${someOf(files, 3)}` : `old ${of}`;

/** What a Secret that machines boot from has: the keys of old credentials, and whether it has a stored one. Throws Unreadable. */
export const holdingsFor = memo((question: Question) =>
  memo((secret: Secret) => {
    const wanted = storedCredentials(question);
    const stored = credentialsInSecret({ data: secret.data }, wanted);
    const old = question.retired
      ? credentialsInSecret({ data: secret.data }, question.retired)
      : loginsNamedIn(
          secret,
          wanted.filter((each) => !stored.includes(each)),
          question.former,
        );
    return { old: keysOf(old), stored: stored.length > 0 };
  }),
);
