/** One pass over the Secrets, which gathers each distinct credential and keeps little else. */
import { authFileOf, formatOf, Unparseable, type Credential } from '../../core/credentials/auth-file.ts';
import { sha256 } from '../../core/digest.ts';
import { fromBase64, toBase64 } from '../../core/encoding.ts';
import { LAST_APPLIED, namespacedName } from '../../core/names.ts';
import { dataWrittenAt, type Secret } from '../../core/objects.ts';
import { loginsHeldBy } from '../search/auth-files.ts';
import { isPasswordKey, isUserKey } from '../search/data-keys.ts';
import { isDistinctive, secretIn, type Login } from '../search/old-credentials.ts';

export interface Holding {
  /** Its metadata, and its type. */
  readonly secret: Secret;
  /** The keys under which it has the credential. None if it has only the password. */
  readonly keys: string[];
  readonly changedAt?: number;
}

export interface Held {
  readonly login: Login;
  readonly keys: Set<string>;
  /** By each secret's `namespace/name`. */
  readonly holdings: Map<string, Holding>;
}

/** In base64. A Google key is about half as long. */
const LONGEST_PASSWORD = 8192;

/** Under a key that does not say so, only a Google key and one long word may be a password. */
function passwordIn(dataKey: string, value: string): string | undefined {
  if (value.length > LONGEST_PASSWORD) return undefined;
  const text = fromBase64(value).trim();
  const password = secretIn(text);
  return isPasswordKey(dataKey) || password !== text || /^[^\s{]{16,}$/.test(text) ? password : undefined;
}

const identityOf = ({ username, password }: Credential): string =>
  sha256(`${username}:${secretIn(password)}`);

function outlineOf(secret: Secret): Pick<Holding, 'secret' | 'changedAt'> {
  const { name, namespace, labels, ownerReferences, annotations: all, managedFields } = secret.metadata;
  const annotations = all && { ...all, [LAST_APPLIED]: '' };
  const managers = managedFields?.map(({ manager }) => ({ manager }));
  return {
    secret: {
      metadata: { name, namespace, labels, annotations, ownerReferences, managedFields: managers },
      type: secret.type,
    },
    changedAt: dataWrittenAt(secret),
  };
}

/** Tokens are most of what is kept, and `auth` would more than double that. */
const compact = ({ username, password, isToken }: Login): Login => ({
  username,
  password,
  isToken,
  get auth() {
    return toBase64(`${this.username}:${this.password}`);
  },
});

export class Holdings {
  readonly credentials = new Map<string, Held>();
  secrets = 0;
  /** Docker secrets whose content is no auth file. They may have a credential all the same. */
  readonly unparseable: string[] = [];
  /** Values that may be the password of a credential that only another secret shows to be a registry's. */
  readonly #bare = new Map<string, { holding: Holding; others: string[] }[]>();

  note(key: string, login: Login): Held {
    const held = this.credentials.getOrInsertComputed(identityOf(login), () => ({
      login: compact(login),
      keys: new Set(),
      holdings: new Map(),
    }));
    held.keys.add(key);
    return held;
  }

  add(secret: Secret): void {
    this.secrets++;
    const logins = loginsHeldBy(secret);
    if (logins.length === 0 && formatOf(secret) && authFileOf(secret) instanceof Unparseable) {
      this.unparseable.push(namespacedName(secret.metadata));
    }
    const values = Object.entries(secret.data ?? {});
    const passwords = values.flatMap(([dataKey, value]) => passwordIn(dataKey, value ?? '') ?? []);
    if (logins.length === 0 && passwords.length === 0) return;
    const outline = outlineOf(secret);
    for (const { key, login } of logins) {
      const { holdings } = this.note(key, login);
      holdings.getOrInsert(namespacedName(secret.metadata), { ...outline, keys: [] }).keys.push(key);
    }
    const others = values
      .filter(([dataKey]) => isUserKey(dataKey))
      .map(([, value]) => fromBase64(value ?? '').trim());
    for (const password of passwords) {
      this.#bare.getOrInsert(sha256(password), []).push({ holding: { ...outline, keys: [] }, others });
    }
  }

  /** Once every Secret has been added. A short password counts only beside its user name. */
  joinBareValues(): void {
    for (const { login, holdings } of this.credentials.values()) {
      for (const { holding, others } of this.#bare.get(sha256(secretIn(login.password))) ?? []) {
        if (isDistinctive(login) || others.includes(login.username)) {
          holdings.getOrInsert(namespacedName(holding.secret.metadata), holding);
        }
      }
    }
    this.#bare.clear();
  }
}
