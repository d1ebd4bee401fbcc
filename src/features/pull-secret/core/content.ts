/** What can be told from the source's content alone. */
import {
  authFileOf,
  contentField,
  dataKeyOf,
  entriesOf,
  ENTRY_FIELDS,
  formatOf,
  FORMATS,
  loginOf,
  sameCredential,
  Unparseable,
  type AuthFile,
  type Credential,
  type Entry,
} from '../../../core/credentials/auth-file.ts';
import { isSameEntry, newTrailingNewlines } from '../../../core/credentials/changes.ts';
import { describeExpiry, expiryOf, hasExpired } from '../../../core/credentials/expiry.ts';
import {
  isForRegistry,
  isRegistryKey,
  isShowable,
  showKey,
  TELEMETRY_KEY,
} from '../../../core/credentials/keys.ts';
import { lookUp, normaliseKey, whyNoCredential } from '../../../core/credentials/lookup.ts';
import { judgeFields } from '../../../core/credentials/refused-fields.ts';
import { asWarning, finding, softenExisting, type Finding } from '../../../core/findings.ts';
import { addCredential, CORRECT_THE_FILE, editAuthFile, entryPath } from '../../../core/fixes/commands.ts';
import type { Fix } from '../../../core/fixes/fix.ts';
import { memo } from '../../../core/memo.ts';
import { namespacedName, type Ref } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import { someOf } from '../../../core/text.ts';

interface ContentQuery {
  readonly ref: Ref;
  readonly before?: Secret;
  readonly after: Secret;
  /** Whether `{}` stands for no credentials. */
  readonly acceptsEmptyObject: boolean;
  /** No tool of the nodes reads it, and a kubelet asks less. */
  readonly onlyKubelets?: boolean;
  readonly now: number;
}

/** The kubelet gives up on the whole file over one such entry. */
export function whyMalformed(entry: Entry, onlyKubelets = false): string | undefined {
  const { flaw, otherFields } = entry;
  if (flaw && !(onlyKubelets && loginOf(entry))) return `has an "auth" that ${flaw}`;
  const mistyped = otherFields.find((name) => ENTRY_FIELDS.includes(name));
  return mistyped && `has a "${mistyped}" that is not a string`;
}

/** The entries may be sound, and only lack their wrapper. */
function wrapperFix(ref: Ref, secret: Secret, { entries }: AuthFile): Fix {
  const keys = [...entries.keys()];
  if (keys.every(isRegistryKey)) return editAuthFile(ref, secret, { filter: '{auths: .}' });
  const isMisspelt = keys.length === 1 && /^auth?.?$/i.test(keys.join());
  return isMisspelt ? editAuthFile(ref, secret, { filter: '{auths: .[]}' }) : CORRECT_THE_FILE;
}

function parseProblems(secret: Secret, { ref, acceptsEmptyObject, onlyKubelets }: ContentQuery): Finding[] {
  const name = namespacedName(ref);
  const problem = (reason: string, fix: Fix, registry?: string) =>
    finding('secret-unparseable', `nodes could not parse ${name}: ${reason}`, {
      field: contentField(secret),
      secret: name,
      registry,
      fixes: [fix],
    });
  const file = authFileOf(secret);
  if (file instanceof Unparseable) return [problem(file.message, CORRECT_THE_FILE)];
  if (!file.wrapped && formatOf(secret) !== 'dockercfg') {
    if (file.entries.size === 0 && acceptsEmptyObject) return [];
    return [problem('it has no "auths" object', wrapperFix(ref, secret, file))];
  }
  if (file.wrapped && formatOf(secret) === 'dockercfg') {
    return [
      problem(
        'a .dockercfg has no "auths" around its entries',
        editAuthFile(ref, secret, { filter: '.auths' }),
      ),
    ];
  }
  return malformedIn(file).flatMap(([key, entry]) => {
    const reason = whyMalformed(entry, onlyKubelets);
    if (!reason) return [];
    const fix = isShowable(key) ? addCredential(ref, secret, key) : 'remove that entry, and write it again';
    return problem(`the entry "${showKey(key)}" ${reason}`, fix, showKey(key));
  });
}

const malformedIn = memo(({ entries }: AuthFile) => [...entries].filter(([, entry]) => whyMalformed(entry)));

/** Nodes get no further than the file's outline. Any other problem is with one entry. */
export const isAboutWholeFile = ({ code, registry }: Finding): boolean =>
  code === 'secret-unparseable' && registry === undefined;

export function judgeSyntax(query: ContentQuery): Finding[] {
  const problems = parseProblems(query.after, query);
  if (problems.length === 0 || !query.before) return problems;
  const old = parseProblems(query.before, query);
  return old.some(isAboutWholeFile) ? problems.map(asWarning) : softenExisting(problems, old);
}

/** Entries that are new or changed, and that the nodes' own tools cannot log in with. */
function entriesWithoutAuth({ ref, before, after }: ContentQuery): Finding[] {
  const [secret, old] = [namespacedName(ref), entriesOf(before)];
  return [...entriesOf(after)].flatMap(([key, entry]) => {
    const was = old.get(key);
    if (entry.credential || entry.flaw || !isRegistryKey(key) || (was && isSameEntry(was, entry))) return [];
    const encode = `${entryPath({ wrapped: true }, key)} |= . + {auth: ("\\(.username):\\(.password)" | @base64)}`;
    const fix = loginOf(entry)
      ? editAuthFile(ref, after, { filter: encode })
      : addCredential(ref, after, key);
    const registry = showKey(key);
    const details = { field: contentField(after), secret, registry, fixes: isShowable(key) ? [fix] : [] };
    return [finding('auth-missing', `the entry "${registry}" ${whyNoCredential(entry)}`, details)];
  });
}

/** A key that is only spelt anew, or whose credential a broader key also holds, has lost nothing. */
function removedCredentials({ ref, before, after }: ContentQuery): Finding[] {
  const [secret, proposed] = [namespacedName(ref), entriesOf(after)];
  return [...entriesOf(before)].flatMap(([key, entry]) => {
    const login = loginOf(entry);
    if (!login || !isForRegistry(key)) return [];
    const match = lookUp(proposed, proposed.has(key) ? key : normaliseKey(key));
    const successor = match && loginOf(match.entry);
    if (successor && (normaliseKey(match.key) === normaliseKey(key) || sameCredential(successor, login))) {
      return [];
    }
    const registry = showKey(key);
    const message = `this removes the credential for ${registry}; whatever pulls with it will fail`;
    return [finding('credential-removed', message, { field: contentField(after), secret, registry })];
  });
}

/** What `az acr login` saves has its token in a field, and no password. */
function tokenOf(entry: Entry): Credential | undefined {
  const [login, password] = [loginOf(entry), entry.fields.get('identitytoken')];
  return password && !login?.password ? { username: '', password, auth: password } : login;
}

/** A write answers for the tokens that it brings, and is denied only if that loses something or leaves nothing. */
function expiredTokens({ ref, before, after, now }: ContentQuery): Finding[] {
  const [secret, old, proposed] = [namespacedName(ref), entriesOf(before), entriesOf(after)];
  const works = (entry: Entry | undefined) => {
    const login = entry && tokenOf(entry);
    return login !== undefined && !hasExpired(login, now);
  };
  return [...proposed].flatMap(([key, entry]) => {
    const [login, was] = [tokenOf(entry), old.get(key)];
    if (!login || works(entry) || key === TELEMETRY_KEY || sameCredential(was && tokenOf(was), login)) {
      return [];
    }
    const registry = showKey(key);
    const fixes = isShowable(key) ? [addCredential(ref, after, key)] : [];
    const found = finding('token-expired', describeExpiry(registry, secret, expiryOf(login) ?? 0, now), {
      secret,
      registry,
      fixes,
    });
    return !before || works(was) || ![...proposed.values()].some(works) ? found : asWarning(found);
  });
}

/** For a file whose outline is sound. `strict` is undefined where only kubelets read it, since they ask less of it. */
export function judgeEntries(query: ContentQuery, strict?: boolean): Finding[] {
  const { ref, before, after } = query;
  return [
    ...(strict === undefined
      ? []
      : [...judgeFields({ ref, secret: after, before, strict }), ...entriesWithoutAuth(query)]),
    ...newTrailingNewlines(namespacedName(ref), entriesOf(before), entriesOf(after)),
    ...removedCredentials(query),
    ...expiredTokens(query),
  ];
}

/** `--from-literal` puts whatever is typed into a key, so only a name that is plainly a file's is shown. */
const showDataKey = (key: string) =>
  /^(?=.*(docker|auth|config|secret|pull|proto|json|txt))[a-z._-]{1,32}$/.test(key)
    ? key
    : '(a key that is not shown)';

export function strayKeys({ ref, before, after }: Pick<ContentQuery, 'ref' | 'before' | 'after'>): Finding[] {
  const wanted = dataKeyOf(after);
  const added = Object.keys(after.data ?? {}).filter(
    (key) => key !== wanted && !Object.hasOwn(before?.data ?? {}, key),
  );
  if (added.length === 0) return [];
  const message = `nodes read only ${wanted}, not ${someOf(added.map(showDataKey), 3)}; use --from-file=${wanted}=FILE`;
  return [finding('stray-key', message, { field: 'data', secret: namespacedName(ref) })];
}

/** Copies can be made from it all the same. */
export function ignoredByKubelets(source: Secret): Finding[] {
  if (formatOf(source)) return [];
  const secret = namespacedName(source.metadata);
  const message = `secret ${secret} has the type ${source.type ?? 'Opaque'}, so the kubelet ignores it for a pod that names it`;
  const fixes = [`create it again with the type ${FORMATS.dockerconfigjson.type}`];
  return [finding('secret-wrong-type', message, { secret, fixes })].map(asWarning);
}
