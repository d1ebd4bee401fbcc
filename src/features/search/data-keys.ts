/** What the keys of a Secret's data say of its values. */

export const isUserKey = (dataKey: string): boolean =>
  /user|login|robot|client.?id/i.test(dataKey) && !isPasswordKey(dataKey);

export const isPasswordKey = (dataKey: string): boolean => /pass|pwd|token|secret/i.test(dataKey);

/** What is left of `REGISTRY_USER` and of `REGISTRY_PASSWORD` alike. */
export const subjectOfKey = (dataKey: string): string =>
  dataKey.replace(/user(name)?|login|pass(word)?|token|pwd?/i, '');

/** Unlike `admin-password` and `DB_PASSWORD`. */
export const mayBeForRegistry = (dataKey: string): boolean =>
  /^$|reg|docker|image|pull/i.test(subjectOfKey(dataKey));

/** Those that are named like the password's key, or else those that no other password may need. */
export function userKeysFor(passwordKey: string, dataKeys: readonly string[]): string[] {
  const users = dataKeys.filter(isUserKey);
  const usersOf = (key: string) => users.filter((user) => subjectOfKey(user) === subjectOfKey(key));
  if (usersOf(passwordKey).length > 0) return usersOf(passwordKey);
  const taken = dataKeys.filter((key) => key !== passwordKey && isPasswordKey(key)).map(usersOf);
  return taken.some(({ length }) => length === 0) ? [] : users.filter((user) => !taken.flat().includes(user));
}
