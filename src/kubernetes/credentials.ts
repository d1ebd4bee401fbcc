/** Has client-node supply what a request needs to trust the API server, and to be trusted by it. */
import { existsSync, readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { isDeepStrictEqual } from 'node:util';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { trustedCas } from '../core/certificates.ts';
import { toBase64 } from '../core/encoding.ts';
import { Unreadable } from '../core/fact.ts';
import { loadContext, type ClusterChoice, type Context } from './kubeconfig.ts';
import { askAuthProvider, runPlugin, type Login } from './login.ts';

type Headers = Record<string, string | string[]>;

export interface Credentials {
  readonly headers: Headers;
  /** The same object for as long as it says the same. */
  readonly tls: Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
}

/** The kubelet replaces a pod's token and CA in place, so the files are read again this often. */
const KEPT_MS = 10_000;

/** client-node can impersonate a user, but no group. */
function impersonation({ user }: Context, choice: ClusterChoice): Headers {
  const { as = user.impersonateUser, asGroup = user['as-groups'] ?? [] } = choice;
  if (!as && asGroup.length > 0) throw new Unreadable('--as-group needs --as');
  if (!as) return {};
  const extras = Object.entries(user['as-user-extra'] ?? {}).map(
    ([key, values]) => [`extra-${encodeURIComponent(key)}`, values] as const,
  );
  const fields = [
    ['user', [as]],
    ['uid', [user['as-uid'] ?? []].flat()],
    ['group', asGroup],
    ...extras,
  ] as const;
  // A header is sent as Latin-1, and the API server reads it as UTF-8.
  const asBytes = (value: string) => Buffer.from(value).toString('latin1');
  return Object.fromEntries(fields.map(([field, values]) => [`impersonate-${field}`, values.map(asBytes)]));
}

export class CredentialCache {
  #current: Promise<Credentials>;
  #last?: Credentials;
  #login?: Login;
  #dueAt = Date.now() + KEPT_MS;

  /** A later `use-context` must not take a running command to another cluster, so `choice` names the context. */
  constructor(
    private readonly choice: ClusterChoice,
    readonly context: Context,
  ) {
    this.#current = this.#read(context);
  }

  current(): Promise<Credentials> {
    if (Date.now() >= this.#dueAt) {
      this.#dueAt = Date.now() + KEPT_MS;
      const previous = this.#current;
      // A file may be halfway through being replaced. If what we hold is too old, the request will say so.
      this.#current = this.#readAgain().catch(() => previous);
    }
    return this.#current;
  }

  /** The next request reads the files again. If the API server refused these credentials, it also logs in again. */
  expire(refused?: Credentials): void {
    if (refused && refused !== this.#last) return;
    if (refused) this.#login = undefined;
    this.#dueAt = 0;
  }

  async #readAgain(): Promise<Credentials> {
    const context = loadContext(this.choice);
    return this.#read(context.server.href === this.context.server.href ? context : this.context);
  }

  async #read(context: Context): Promise<Credentials> {
    const options: RequestOptions = { rejectUnauthorized: true };
    // As kubectl does: no credential travels unencrypted.
    if (context.server.protocol === 'https:') {
      const config = new KubeConfig();
      // Its agent would open a connection for each request, so ours does the proxying too.
      config.loadFromClusterAndUser({ ...context.cluster, proxyUrl: undefined }, this.#loggedIn(context));
      await config.applyToHTTPSOptions(options);
    }
    const { ca = trustedCas(), cert, key, servername, rejectUnauthorized, auth } = options;
    const tls = { ca, cert, key, servername, rejectUnauthorized };
    const { Authorization: authorization = auth && `Basic ${toBase64(auth)}` } = (options.headers ??
      {}) as Headers;
    return (this.#last = {
      headers: { ...(authorization && { authorization }), ...impersonation(context, this.choice) },
      tls: this.#last && isDeepStrictEqual(this.#last.tls, tls) ? this.#last.tls : tls,
    });
  }

  /** A pod's user is left to client-node. Any other gets a token or a certificate first. */
  #loggedIn(context: Context): Context['user'] {
    if (context.name === undefined) return context.user;
    const user = {
      ...context.user,
      password: context.user.password ?? '',
      exec: undefined,
      authProvider: undefined,
    };
    if (user.tokenFile && (!user.token || existsSync(user.tokenFile))) {
      return { ...user, token: readFileSync(user.tokenFile, 'utf8').trim() };
    }
    if (user.token || user.certData || user.certFile) return user;
    if ((this.#login?.expiresAt ?? Infinity) <= Date.now()) this.#login = undefined;
    if (context.user.exec) this.#login ??= runPlugin(context);
    else if (context.user.authProvider) this.#login ??= askAuthProvider(this.choice);
    this.#dueAt = Math.min(Date.now() + KEPT_MS, this.#login?.expiresAt ?? Infinity);
    return { ...user, ...this.#login };
  }
}
