/** The keys of an auth file, as names of registries. People also paste passwords and tokens there. */

const HOST =
  /^(https?:\/\/)?(localhost|[\w*-]{1,63}(\.[\w*-]{1,63})+|[\w-]+(?=:\d)|\[[\da-f:]{2,39}\])(:\d{1,5})?(?=\/|$)/i;
const PATH_SEGMENT = /^[a-z\d._-]*$/;

/** The telemetry token shares the global pull secret, and is for no registry. */
export const TELEMETRY_KEY = 'cloud.openshift.com';

export const isRegistryKey = (key: string): boolean => key.length <= 255 && HOST.test(key);

export const isForRegistry = (key: string): boolean => key !== TELEMETRY_KEY && isRegistryKey(key);

const looksLikeToken = (word: string): boolean =>
  /\w{32}/.test(word) || /^(?=.*[A-Z_])(?=.*\d).{16}/.test(word);

/** A key as it may be shown: up to the first part that no registry or repository would be called. */
export function showKey(key: string): string {
  const trimmed = key.trim();
  const host = isRegistryKey(trimmed) ? HOST.exec(trimmed)?.[0] : undefined;
  if (host === undefined || host.split('.').some(looksLikeToken)) return '(not a registry name)';
  const segments = trimmed.slice(host.length).split('/');
  const hidden = segments.findIndex((segment) => !PATH_SEGMENT.test(segment) || looksLikeToken(segment));
  return hidden < 0 ? key : `${host}${segments.slice(0, hidden).join('/')}/...`;
}

/** Whether a key may stand whole in a message or a command. */
export const isShowable = (key: string): boolean => showKey(key) === key;

/** A `*` stands for any text. By searching, since a pattern of many would take a regular expression for ever. */
export function globMatches(glob: string, text: string): boolean {
  const [first = '', ...pieces] = glob.split('*');
  const last = pieces.pop();
  if (last === undefined) return glob === text;
  let end = text.startsWith(first) ? first.length : Infinity;
  for (const piece of pieces) {
    end = text.includes(piece, end) ? Math.max(end, text.indexOf(piece, end) + piece.length) : Infinity;
  }
  return end <= text.length - last.length && text.endsWith(last);
}
