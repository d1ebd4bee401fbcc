/**
 * Commands that change one secret's auth file. They work in a temporary folder, so that they overwrite none of
 * the user's files, and they log in apart from the file, since `podman login` drops the fields that it does not know.
 */
import { dataKeyOf, entriesOf, formatOf, FORMATS, type AuthFile } from '../credentials/auth-file.ts';
import { normaliseKey } from '../credentials/lookup.ts';
import { GLOBAL_SECRET, sameRef, type Ref } from '../names.ts';
import type { Secret } from '../objects.ts';
import { sh } from '../text.ts';
import { Edit } from './fix.ts';

export interface AuthFileEdit {
  /** For jq. After a login, `$login` is the new entry. */
  readonly filter: string;
  readonly login?: string;
  /** The old content is of no use, so the filter starts from `{}`. */
  readonly afresh?: boolean;
  /** Something is dropped, so the old content is kept. */
  readonly loses?: boolean;
}

/** What a denied write's own file is called in its fixes. */
export const REQUEST_FILE = 'auth.json';

export const jqPath = (keys: readonly string[]): string =>
  keys
    .map((key, index) =>
      /^[a-z]+$/i.test(key) ? `.${key}` : `${index === 0 ? '.' : ''}[${JSON.stringify(key)}]`,
    )
    .join('');

export const entryPath = ({ wrapped }: Pick<AuthFile, 'wrapped'>, key: string): string =>
  jqPath(wrapped ? ['auths', key] : [key]);

export const TEMPORARY = 'd=$(mktemp -d)';
export const CLEAN_UP = 'rm -r "$d"';

export const loginTo = (scope: string): string =>
  sh`podman login --authfile "$d/login" ${normaliseKey(scope)}`;

/** Commands that put the auth file in `$d/old`, and that take it back from `$d/new`. */
interface Access {
  readonly read: string;
  readonly write: string;
}

function inCluster({ namespace, name }: Ref, secret: Secret): Access {
  const [target, key] = [`secret/${name}`, dataKeyOf(secret)];
  const read = sh`oc -n ${namespace} extract ${target} --keys=${key} --to=- > "$d/old"`;
  if (formatOf(secret) && !secret.immutable) {
    return { read, write: sh`oc -n ${namespace} set data ${target} --from-file=${key}="$d/new"` };
  }
  // Neither a type nor immutable data can be updated. The secret is made again, with all else that it had.
  const { type } = FORMATS[formatOf(secret) ?? 'dockerconfigjson'];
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
  const edit = login
    ? [
        loginTo(login),
        `${sh`jq --slurpfile file "$d/login" ${`first($file[0].auths[]) as $login | ${filter}`}`} ${input} > "$d/new"`,
      ]
    : [`${sh`jq ${filter}`} ${input} > "$d/new"`];
  const end = loses ? 'echo "The old content is in $d/old"' : CLEAN_UP;
  return [TEMPORARY, ...(afresh && !loses ? [] : [read]), ...edit, write, end].join(' && ');
}

/** For the stored source. `rotate` also previews the change, tries the credential and keeps a backup. */
function withRotate(
  { namespace, name }: Ref,
  secret: Secret,
  { filter, login, afresh }: AuthFileEdit,
): string {
  if (login === undefined) {
    const read = sh`oc -n ${namespace} extract ${`secret/${name}`} --keys=${dataKeyOf(secret)} --to=-`;
    return `${read} | ${sh`jq ${filter}`} | pullguard rotate --replace`;
  }
  // The login is saved under the plain spelling of the key.
  const respelt = login !== normaliseKey(login) && entriesOf(secret).has(login) ? sh` --remove ${login}` : '';
  return [
    TEMPORARY,
    loginTo(login),
    `pullguard rotate "$d/login"${afresh ? ' --replace' : respelt}`,
    CLEAN_UP,
  ].join(' && ');
}

export function editAuthFile(ref: Ref, secret: Secret, edit: AuthFileEdit): Edit {
  return new Edit({ kind: 'Secret', ...ref }, (place) => {
    if (place.in === 'cluster') {
      const canRotate =
        (place.isSource || sameRef(ref, GLOBAL_SECRET)) && formatOf(secret) && !secret.immutable;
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
