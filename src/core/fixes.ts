/** The commands that findings suggest. Each is meant to be pasted as it stands. */
import { dataKeyOf, formatOf } from './credentials/auth-file.ts';
import { ANNOTATION, type Ref } from './names.ts';
import type { Secret } from './objects.ts';
import { sh } from './text.ts';

const login = (scope: string, file = 'auth.json') => sh`podman login --authfile ${file} ${scope}`;

/** In a file of its own: another fix may have left a whole pull secret in auth.json. */
export function createSecret({ namespace, name }: Ref, scope: string, { replace = false } = {}): string {
  const file = `${name}.auth.json`;
  return [
    login(scope, file),
    ...(replace ? [sh`oc -n ${namespace} delete secret ${name}`] : []),
    sh`oc -n ${namespace} create secret docker-registry ${name} ${`--from-file=.dockerconfigjson=${file}`}`,
  ].join(' && ');
}

export const setContent = ({ namespace, name }: Ref, key = '.dockerconfigjson', file = 'auth.json'): string =>
  sh`oc -n ${namespace} set data ${`secret/${name}`} --from-file=${`${key}=${file}`}`;

/** Adds one entry and keeps the others, since `oc set data` replaces the whole key. */
export function addCredential(ref: Ref, secret: Secret | undefined, scope: string): string {
  if (!secret) return createSecret(ref, scope);
  const extract = sh`oc -n ${ref.namespace} extract ${`secret/${ref.name}`} --keys=${dataKeyOf(secret)} --to=-`;
  return formatOf(secret) === 'dockercfg'
    ? `${extract} | jq '{auths: (.auths // .)}' > auth.json && ${login(scope)} && ` +
        `jq .auths auth.json > dockercfg.json && ${setContent(ref, '.dockercfg', 'dockercfg.json')}`
    : `${extract} > auth.json && ${login(scope)} && ${setContent(ref)}`;
}

export const allowAnonymous = (scope: string): string =>
  `if ${scope} needs no credential, list it in the Helm value anonymousRegistries`;

/** The data travels on standard input, to keep it out of the process list. */
export const overrideWithContent = ({ namespace, name }: Ref, key: string): string =>
  `printf '{"metadata":{"annotations":{"${ANNOTATION.override}":"revoked %s"}},"data":{"${key}":"%s"}}' ` +
  `"$(date -u +%FT%TZ)" "$(base64 < auth.json | tr -d '\\n')" | ` +
  sh`oc -n ${namespace} patch secret ${name} --type=merge --patch-file=/dev/stdin`;
