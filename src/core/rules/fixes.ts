/** The commands that findings suggest. Each is meant to be pasted as it stands. */
import { dataKeyOf, formatOf } from '../credentials/auth-file.ts';
import { ANNOTATION, type Ref } from '../names.ts';
import type { Secret } from '../objects.ts';
import { sh } from '../text.ts';

const login = (scope: string) => sh`podman login --authfile auth.json ${scope}`;

export const createSecret = ({ namespace, name }: Ref, scope: string): string =>
  `${login(scope)} && ` +
  sh`oc -n ${namespace} create secret docker-registry ${name} --from-file=.dockerconfigjson=auth.json`;

export const recreateSecret = (ref: Ref, scope: string): string =>
  sh`oc -n ${ref.namespace} delete secret ${ref.name} && ` + createSecret(ref, scope);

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
