/** The fixes that findings suggest. A command works as it is printed, and destroys nothing. */
import {
  authFileOf,
  contentOf,
  entriesOf,
  formatOf,
  FORMATS,
  Unparseable,
} from '../credentials/auth-file.ts';
import { lookUp } from '../credentials/lookup.ts';
import { ANNOTATION, namespacedName, type Ref } from '../names.ts';
import { annotation, type Secret } from '../objects.ts';
import { sh } from '../text.ts';
import { CLEAN_UP, editAuthFile, entryPath, loginTo, REQUEST_FILE, TEMPORARY } from './auth-file-edit.ts';
import { Edit, type Fix } from './fix.ts';

export const createSecret = ({ namespace, name }: Ref, scope: string): string =>
  [
    TEMPORARY,
    loginTo(scope),
    sh`oc -n ${namespace} create secret docker-registry ${name} --from-file=.dockerconfigjson="$d/login"`,
    CLEAN_UP,
  ].join(' && ');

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
  return editAuthFile(ref, secret, {
    login: key,
    filter,
    afresh,
    loses: afresh && contentOf(secret) !== undefined,
  });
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

export const allowAnonymous = (scope: string): string =>
  `if ${scope} needs no credential, list it in the Helm value anonymousRegistries`;

/** `oc set data` replaces the whole file, which is how most credentials are lost. */
export const mergeInstead = (ref: Ref): Edit =>
  new Edit({ kind: 'Secret', ...ref }, (place) => ({
    text:
      place.in === 'request' || place.in === 'auth file'
        ? `to keep the stored credential, merge the file in: ${sh`pullguard rotate ${place.in === 'request' ? REQUEST_FILE : place.file}`}`
        : 'to keep the stored credential, leave its entry in',
  }));

/** The data travels on standard input, to keep it out of the process list. */
export const overrideWithContent = ({ namespace, name }: Ref, key: string): Edit =>
  new Edit({ kind: 'Secret', namespace, name }, (place) => {
    if (place.in === 'manifest') {
      return {
        text: `to revoke in an emergency, give the manifest the annotation ${ANNOTATION.override}, with your reason`,
      };
    }
    if (place.in === 'rotation') {
      // The command below would write the file as the whole secret.
      return {
        text: 'to revoke in an emergency, pass the whole new secret with --replace, which prints the command that overrides this',
      };
    }
    const file = place.in === 'auth file' ? place.file : REQUEST_FILE;
    const command =
      `printf '{"metadata":{"annotations":{"${ANNOTATION.override}":"revoked %s"}},"data":{"${key}":"%s"}}' ` +
      sh`"$(date -u +%FT%TZ)" "$(base64 < ${file} | tr -d '\\n')" | ` +
      sh`oc -n ${namespace} patch secret ${name} --type=merge --patch-file=/dev/stdin`;
    return { text: `to revoke in an emergency, with the new content in ${file}: ${command}` };
  });

/** For a cluster-scoped object. Until it is stored, only its manifest can be changed. */
export const setField = (kind: string, name: string, path: readonly string[], value: string): Edit =>
  new Edit({ kind, name }, (place) => {
    if (place.in !== 'cluster') return { text: `in the manifest, set ${path.join('.')} to ${value}` };
    const patch = path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value);
    return { text: sh`oc patch ${kind.toLowerCase()} ${name} --type=merge -p ${JSON.stringify(patch)}` };
  });
