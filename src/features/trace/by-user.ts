import { showKey } from '../../core/credentials/keys.ts';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import type { UserApi } from '../../runtime/command.ts';
import { secrets } from '../../runtime/resources.ts';
import { loginsHeldBy } from '../search/auth-files.ts';
import { secretIn, type OldCredential } from '../search/old-credentials.ts';

/** Every credential of one user that an auth file in some Secret has. Other places can only be searched for a password. */
export async function readCredentialsOf(username: string, api: UserApi): Promise<OldCredential[]> {
  const found = new Map<string, OldCredential>();
  await api.scan({ resource: secrets }, (secret) => {
    for (const { key, login } of loginsHeldBy(secret)) {
      if (login.username === username) {
        found.set(`${normaliseKey(key)} ${secretIn(login.password)}`, { key: showKey(key), login });
      }
    }
  });
  return [...found.values()];
}
