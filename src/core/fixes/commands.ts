/**
 * The fixes that findings suggest. A command works as it is printed, and destroys nothing. It works in a temporary
 * folder, and logs in apart from the file, since `podman login` drops the fields that it does not know.
 */
import {
  authFileOf,
  contentOf,
  dataKeyOf,
  entriesOf,
  formatOf,
  FORMATS,
  layoutOf,
  Unparseable,
  type AuthFile,
} from '../credentials/auth-file.ts';
import { keysWithin, lookUp, normaliseKey } from '../credentials/lookup.ts';
import { ANNOTATION, GLOBAL_SECRET, namespacedName, sameRef, type Ref } from '../names.ts';
import { annotation, KubeObject, type Secret } from '../objects.ts';
import { sh } from '../text.ts';
import { Edit, type Fix } from './fix.ts';

interface AuthFileEdit {
  /** For jq. After a login, `$login` is the new entry. */
  readonly filter: string;
  readonly login?: string;
  /** The old content is of no use, so the filter starts from `{}`. */
  readonly afresh?: boolean;
  /** Something is dropped, so the old content is kept. */
  readonly loses?: boolean;
}

/** What a denied write's own file is called in its fixes. */
const REQUEST_FILE = 'auth.json';

export const jqPath = (keys: readonly string[]): string =>
  keys
    .map((key, index) =>
      /^[a-z]+$/i.test(key) ? `.${key}` : `${index === 0 ? '.' : ''}[${JSON.stringify(key)}]`,
    )
    .join('');

export const entryPath = ({ wrapped }: Pick<AuthFile, 'wrapped'>, key: string): string =>
  jqPath(wrapped ? ['auths', key] : [key]);

const inTemporaryFolder = (commands: string[], end = 'rm -r "$d"') =>
  ['d=$(mktemp -d)', ...commands, end].join(' && ');

const loginTo = (scope: string) => sh`podman login --authfile "$d/login" ${normaliseKey(scope)}`;

/** Commands that put the auth file in `$d/old`, and that take it back from `$d/new`. */
interface Access {
  readonly read: string;
  readonly write: string;
}

const extract = ({ namespace, name }: Ref, secret: Secret) =>
  sh`oc -n ${namespace} extract ${`secret/${name}`} --keys=${dataKeyOf(secret)} --to=-`;

function inCluster({ namespace, name }: Ref, secret: Secret): Access {
  const [target, key] = [`secret/${name}`, dataKeyOf(secret)];
  const read = `${extract({ namespace, name }, secret)} > "$d/old"`;
  if (formatOf(secret) && !secret.immutable) {
    return { read, write: sh`oc -n ${namespace} set data ${target} --from-file=${key}="$d/new"` };
  }
  // Neither a type nor immutable data can be updated. The secret is made again, with all else that it had.
  const { type } = FORMATS[layoutOf(secret)];
  const filter = `.type = "${type}" | .data["${key}"] = ($new | @base64)`;
  return {
    read,
    write: sh`oc -n ${namespace} get ${target} -o json > "$d/secret" && jq --rawfile new "$d/new" ${filter} "$d/secret" | oc replace --force -f -`,
  };
}

const inFile = (file: string): Access => ({
  read: sh`cat < ${file} > "$d/old"`,
  write: sh`cat "$d/new" > ${file}`,
});

function commandFor({ read, write }: Access, { filter, login, afresh, loses }: AuthFileEdit): string {
  const input = afresh ? '-n' : '"$d/old"';
  const withLogin = `first($file[0].auths[]) as $login | ${filter}`;
  const jq = login
    ? `${loginTo(login)} && ${sh`jq --slurpfile file "$d/login" ${withLogin}`}`
    : sh`jq ${filter}`;
  const commands = [...(afresh && !loses ? [] : [read]), `${jq} ${input} > "$d/new"`, write];
  return inTemporaryFolder(commands, loses ? 'echo "The old content is in $d/old"' : undefined);
}

/** For the stored source. `rotate` also previews the change, tries the credential and keeps a backup. */
function withRotate(ref: Ref, secret: Secret, { filter, login, afresh }: AuthFileEdit): string {
  if (login === undefined) {
    return `${extract(ref, secret)} | ${sh`jq ${filter}`} | pullguard rotate --replace`;
  }
  // The login is saved under the plain spelling of the key.
  const respelt = login !== normaliseKey(login) && entriesOf(secret).has(login) ? sh` --remove ${login}` : '';
  // Unless the secret is named, `rotate` stops at a new key that another secret has.
  const named = entriesOf(secret).has(login) ? '' : sh` --secret ${namespacedName(ref)}`;
  return inTemporaryFolder([
    loginTo(login),
    `pullguard rotate "$d/login"${afresh ? ' --replace' : respelt || named}`,
  ]);
}

export function editAuthFile(ref: Ref, secret: Secret, edit: AuthFileEdit): Edit {
  return new Edit({ kind: 'Secret', ...ref }, (place) => {
    if (place.in === 'cluster') {
      // It would stop at a new key that stored ones win over.
      const isShadowed = edit.login !== undefined && keysWithin(entriesOf(secret), edit.login).length > 0;
      const canRotate =
        (place.isSource || sameRef(ref, GLOBAL_SECRET)) &&
        formatOf(secret) &&
        !secret.immutable &&
        !isShadowed;
      return { text: canRotate ? withRotate(ref, secret, edit) : commandFor(inCluster(ref, secret), edit) };
    }
    if (place.in === 'request') {
      const then = `write it again. ${REQUEST_FILE} stands for the file that you are writing to the secret`;
      return { text: commandFor(inFile(REQUEST_FILE), edit), then };
    }
    if (place.in !== 'manifest' && place.file) return { text: commandFor(inFile(place.file), edit) };
    const how = edit.login
      ? `add the entry that this writes to login.json: ${sh`podman login --authfile login.json ${normaliseKey(edit.login)}`}`
      : `change it as this jq filter does: ${edit.filter}`;
    const where = place.file
      ? `the auth file of secret ${ref.name} in ${place.file}`
      : 'the file that you rotate with';
    return { text: `in ${where}, ${how}` };
  });
}

export const createSecret = ({ namespace, name }: Ref, scope: string): string =>
  inTemporaryFolder([
    loginTo(scope),
    sh`oc -n ${namespace} create secret docker-registry ${name} --from-file=.dockerconfigjson="$d/login"`,
  ]);

/** Sets one entry and keeps the others. */
export function addCredential(ref: Ref, secret: Secret | undefined, key: string): Fix {
  if (!secret) return createSecret(ref, key);
  if (annotation(secret, ANNOTATION.createdAs) === namespacedName(ref)) {
    return `pullguard keeps this secret: give the source a credential for ${key}, and list it in the entry's registries in the Helm value dependents`;
  }
  const file = authFileOf(secret);
  const afresh = file instanceof Unparseable;
  const wrapped = afresh || file.entries.size === 0 ? formatOf(secret) !== 'dockercfg' : file.wrapped;
  const filter = `${entryPath({ wrapped }, key)} = $login`;
  const loses = afresh && contentOf(secret) !== undefined;
  return editAuthFile(ref, secret, { login: key, filter, afresh, loses });
}

/** Only an Opaque secret is made again: one of any other type is someone else's. */
export function changeType(ref: Ref, secret: Secret, key: string): Fix {
  const { type } = FORMATS.dockerconfigjson;
  if ((secret.type ?? 'Opaque') !== 'Opaque') return `name another secret, of the type ${type}`;
  const edit = lookUp(entriesOf(secret), key)?.entry.credential
    ? editAuthFile(ref, secret, { filter: '.' })
    : addCredential(ref, secret, key);
  return new Edit({ kind: 'Secret', ...ref }, (place) => ({
    text:
      place.in === 'cluster'
        ? String(edit)
        : `set its type to ${type}, and keep its auth file under .dockerconfigjson`,
  }));
}

export const CORRECT_THE_FILE =
  'correct the content so that it reads {"auths": {"REGISTRY": {"auth": "BASE64 OF user:password"}}}, and write it again';

export const rotateAlone = (secret: KubeObject['metadata']): string =>
  sh`pullguard rotate FILE --secret ${namespacedName(secret)}`;

export const allowAnonymous = (scope: string): string =>
  `if ${scope} needs no credential, list it in the Helm value anonymousRegistries`;

/** `oc set data` replaces the whole file, which is how most credentials are lost. */
export const mergeInstead = (ref: Ref): Edit =>
  new Edit({ kind: 'Secret', ...ref }, (place) => {
    const file = place.in === 'request' ? REQUEST_FILE : place.in === 'auth file' && place.file;
    return {
      text: file ? `to keep the stored credential, merge the file in: ${sh`pullguard rotate ${file}`}` : '',
    };
  });

/** The data travels on standard input, to keep it out of the process list. */
export const overrideWithContent = ({ namespace, name }: Ref, key: string): Edit =>
  new Edit({ kind: 'Secret', namespace, name }, (place) => {
    const advice = (how: string) => ({ text: `to revoke in an emergency, ${how}` });
    if (place.in === 'manifest') {
      return advice(`give the manifest the annotation ${ANNOTATION.override}, with your reason`);
    }
    // The command below would write the file as the whole secret.
    if (place.in === 'rotation') {
      return advice('pass the whole new secret with --replace, which prints the command that overrides this');
    }
    const file = place.in === 'auth file' ? place.file : REQUEST_FILE;
    const command =
      `printf '{"metadata":{"annotations":{"${ANNOTATION.override}":"revoked %s"}},"data":{"${key}":"%s"}}' ` +
      sh`"$(date -u +%FT%TZ)" "$(base64 < ${file} | tr -d '\\n')" | ` +
      sh`oc -n ${namespace} patch secret ${name} --type=merge --patch-file=/dev/stdin`;
    return advice(`with the new content in ${file}: ${command}`);
  });

/** For a cluster-scoped object. Until it is stored, only its manifest can be changed. */
export const setField = (kind: string, name: string, path: readonly string[], value: string): Edit =>
  new Edit({ kind, name }, (place) => {
    if (place.in !== 'cluster') return { text: `in the manifest, set ${path.join('.')} to ${value}` };
    const patch = path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value);
    return { text: sh`oc patch ${kind.toLowerCase()} ${name} --type=merge -p ${JSON.stringify(patch)}` };
  });
