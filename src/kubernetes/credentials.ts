/** What a request needs to trust the API server, and to be trusted by it. */
import { existsSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { factOr, tryParse, Unreadable } from '../core/fact.ts';
import { toBase64 } from '../core/json.ts';
import type { ClusterChoice } from './connection.ts';
import { loadContext, pemOf, readConfigFile, type Context, type User } from './kubeconfig.ts';
import { askAuthProvider, runLoginPlugin, type Login } from './login.ts';

type Headers = Record<string, string | string[]>;

export interface Credentials {
  readonly headers: Headers;
  readonly tls: { readonly ca?: string; readonly cert?: string; readonly key?: string };
}

/** The kubelet replaces a pod's token and CA in place, so the files are read again this often. */
const KEPT_MS = 10_000;

const SYSTEM_CA_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/cert.pem',
];

/** kubectl trusts the CAs that are installed on the machine, while Node trusts only those that it comes with. */
function systemCas(): string {
  const { SSL_CERT_FILE = SYSTEM_CA_FILES.find(existsSync) ?? '', NODE_EXTRA_CA_CERTS = '' } = process.env;
  const files = [SSL_CERT_FILE, NODE_EXTRA_CA_CERTS].filter(existsSync);
  return [...rootCertificates, ...files.map(readConfigFile)].join('\n');
}

function impersonation(user: User, choice: ClusterChoice): Headers {
  const { as = user.as, asGroup = user['as-groups'] ?? [] } = choice;
  if (!as && asGroup.length > 0) throw new Unreadable('--as-group needs --as');
  if (!as) return {};
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const fields: [string, readonly string[]][] = [
    ['user', [as]],
    ['uid', user['as-uid'] ? [user['as-uid']] : []],
    ['group', asGroup],
    ...extras.map(([key, values]): [string, string[]] => [`extra-${encodeURIComponent(key)}`, values]),
  ];
  // A header is sent as Latin-1, and the API server reads it as UTF-8.
  const asBytes = (value: string) => Buffer.from(value).toString('latin1');
  return Object.fromEntries(
    fields
      .filter(([, values]) => values.length > 0)
      .map(([field, values]) => [`impersonate-${field}`, values.map(asBytes)]),
  );
}

function tokenOf({ token, tokenFile }: User): string | undefined {
  return tokenFile && (!token || existsSync(tokenFile)) ? readConfigFile(tokenFile).toString().trim() : token;
}

export class CredentialCache {
  #context: Context;
  #credentials: Credentials;
  #login?: Login;
  #readAt = Date.now();

  constructor(private readonly choice: ClusterChoice) {
    this.#context = loadContext(choice);
    // A later `use-context` must not take a running command to another cluster.
    this.choice = { ...choice, context: this.#context.name };
    this.#credentials = this.#read();
  }

  get context(): Context {
    return this.#context;
  }

  current(): Credentials {
    if (Date.now() - this.#readAt < KEPT_MS && !this.#loginExpired()) return this.#credentials;
    // A file may be halfway through being replaced. If what we hold is too old, the request will say so.
    const context = factOr(
      tryParse(() => loadContext(this.choice)),
      this.#context,
    );
    if (context.server.href === this.#context.server.href) this.#context = context;
    this.#credentials = factOr(
      tryParse(() => this.#read()),
      this.#credentials,
    );
    this.#readAt = Date.now();
    return this.#credentials;
  }

  /** The next request reads the files again. */
  expire(): void {
    this.#readAt = 0;
  }

  /** The API server answered 401 to these, so the next request also logs in again. */
  refused(credentials: Credentials): void {
    if (credentials !== this.#credentials) return;
    this.#login = undefined;
    this.expire();
  }

  #loginExpired(): boolean {
    return Date.parse(this.#login?.expirationTimestamp ?? '') <= Date.now();
  }

  #read(): Credentials {
    const { server, cluster, user } = this.#context;
    const headers = impersonation(user, this.choice);
    // As kubectl does: no credential travels unencrypted.
    if (server.protocol !== 'https:') return { headers, tls: {} };

    const ca = pemOf(cluster, 'certificate-authority') ?? systemCas();
    const own = {
      token: tokenOf(user),
      clientCertificateData: pemOf(user, 'client-certificate'),
      clientKeyData: pemOf(user, 'client-key'),
    };
    const login: Login = own.token || own.clientCertificateData ? own : this.#logIn();
    const { token, clientCertificateData: cert, clientKeyData: key } = login;
    if (token) headers.authorization = `Bearer ${token}`;
    else if (user.username) {
      headers.authorization = `Basic ${toBase64(`${user.username}:${user.password ?? ''}`)}`;
    }
    return { headers, tls: { ca, cert: cert ?? undefined, key: key ?? undefined } };
  }

  #logIn(): Login {
    const { cluster, user } = this.#context;
    if (this.#loginExpired()) this.#login = undefined;
    if (user.exec) return (this.#login ??= runLoginPlugin(user.exec, cluster));
    return user['auth-provider'] ? (this.#login ??= askAuthProvider(this.choice)) : {};
  }
}
