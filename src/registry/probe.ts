/** Asks a registry whether a credential works, by the OCI distribution protocol. It changes nothing there. */
import { randomUUID } from 'node:crypto';
import { Type } from '@sinclair/typebox';
import { request, type Dispatcher } from 'undici';
import { normaliseKey } from '../core/credentials/lookup.ts';
import { parseAs } from '../core/encoding.ts';
import { hostOf } from '../core/images.ts';
import type { Probe, ProbeResult } from '../features/verify/verifier.ts';

interface Challenge {
  readonly scheme: 'bearer' | 'basic';
  readonly parameters: ReadonlyMap<string, string>;
}

/** Reads a WWW-Authenticate header. Undefined if it offers no scheme that container tools speak. */
function parseChallenge(header: string | string[] | undefined): Challenge | undefined {
  const text = [header ?? ''].flat().join(', ');
  const scheme = (['bearer', 'basic'] as const).find((name) =>
    new RegExp(`(^|,\\s*)${name}(\\s|$)`, 'i').test(text),
  );
  if (!scheme) return undefined;
  const own = text.slice(Math.max(0, text.toLowerCase().indexOf(`${scheme} `)));
  const pairs = [...own.matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]*))/g)].reverse();
  return {
    scheme,
    parameters: new Map(pairs.map(([, key = '', quoted, bare = '']) => [key.toLowerCase(), quoted ?? bare])),
  };
}

/** Ends a probe early. */
class Concluded extends Error {
  constructor(
    readonly verdict: ProbeResult['verdict'],
    reason: string,
  ) {
    super(reason);
  }
}

const Token = Type.Partial(Type.Object({ token: Type.String(), access_token: Type.String() }));
const Errors = Type.Object({
  errors: Type.Array(Type.Object({ code: Type.String({ pattern: '^[A-Z_]{1,40}$' }) })),
});

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');

interface Reply {
  readonly status: number;
  readonly text: string;
  readonly challenge?: Challenge;
  /** The registry's own error code. */
  readonly code?: string;
  readonly summary: string;
}

/** ECR refuses with 400, so the code counts as much as the status. */
const isRefusal = ({ status, code }: Reply) =>
  status === 401 || status === 403 || code === 'DENIED' || code === 'UNAUTHORIZED';

const failure = (reply: Reply) => new Concluded(isRefusal(reply) ? 'refused' : 'no verdict', reply.summary);

class Session {
  readonly #origin: string;
  readonly #path: string;
  readonly #signal: AbortSignal;
  #challenge?: Challenge;

  constructor(
    private readonly probe: Probe,
    private readonly dispatcher: Dispatcher,
    private readonly timeoutMs: number,
  ) {
    this.#signal = AbortSignal.timeout(timeoutMs);
    const host = hostOf(probe.scope);
    this.#origin = `https://${normaliseKey(host) === 'docker.io' ? 'registry-1.docker.io' : host}`;
    this.#path = probe.scope.slice(host.length + 1);
  }

  async run(): Promise<ProbeResult> {
    if (this.probe.scope.includes('*')) throw new Concluded('no verdict', 'a wildcard names no one registry');
    const ping = await this.#send(`${this.#origin}/v2/`, 'GET');
    // As in container tools, a credential is sent only to a registry that asks for one here.
    this.#challenge = ping.status === 401 ? ping.challenge : undefined;
    if (ping.status !== 200 && !this.#challenge) throw new Concluded('no verdict', ping.summary);

    await { login: () => this.#logIn(), pull: () => this.#pull(), push: () => this.#push() }[
      this.probe.action
    ]();
    return { verdict: this.#challenge && this.probe.credential ? 'accepted' : 'open' };
  }

  async #logIn(): Promise<void> {
    const reply = await this.#send(`${this.#origin}/v2/`, 'GET', await this.#authorize());
    if (reply.status !== 200) throw failure(reply);
  }

  /** Listing tags is a right of its own, which pull-only credentials lack. */
  async #pull(): Promise<void> {
    const reply = await this.#getManifest(await this.#authorize('pull'));
    if (reply.status === 404 && !isRefusal(reply)) throw new Concluded('missing', reply.summary);
    if (reply.status !== 200) throw failure(reply);
  }

  /** Continues an upload that does not exist: access is checked first, and nothing is started. */
  async #push(): Promise<void> {
    if (this.#challenge?.scheme === 'bearer') await this.#assertRepositoryExists();
    const url = `${this.#origin}/v2/${this.#path}/blobs/uploads/${randomUUID()}`;
    const reply = await this.#send(url, 'PATCH', await this.#authorize('pull,push'));
    const isPastAccessCheck =
      [400, 404, 416].includes(reply.status) && !isRefusal(reply) && reply.code !== 'NAME_UNKNOWN';
    if (!isPastAccessCheck) throw failure(reply);
  }

  /** Quay's token service creates a missing repository when it is asked for the right to push. */
  async #assertRepositoryExists(): Promise<void> {
    const reply = await this.#getManifest(await this.#authorize('pull'));
    if (reply.status === 200 || reply.code === 'MANIFEST_UNKNOWN') return;
    if (!isRefusal(reply) && reply.status !== 404) throw failure(reply);
    const doubt = 'the repository does not exist or may not be read, and asking to push could create it';
    throw new Concluded('no verdict', `${reply.summary}: ${doubt}`);
  }

  #getManifest(authorization?: string): Promise<Reply> {
    return this.#send(
      `${this.#origin}/v2/${this.#path}/manifests/${this.probe.reference ?? 'latest'}`,
      'GET',
      authorization,
    );
  }

  async #authorize(actions?: string): Promise<string | undefined> {
    const { credential } = this.probe;
    const basic = credential && `Basic ${credential.auth.replace(/[\r\n]/g, '')}`;
    if (this.#challenge?.scheme !== 'bearer') return this.#challenge && basic;

    const { parameters } = this.#challenge;
    const realm = URL.parse(parameters.get('realm') ?? '');
    if (realm?.protocol !== 'https:') {
      throw new Concluded('no verdict', 'its token service is not behind TLS, so no credential was sent');
    }
    const scope = actions && `repository:${this.#path}:${actions}`;
    for (const [key, value] of Object.entries({ service: parameters.get('service'), scope })) {
      if (value) realm.searchParams.set(key, value);
    }
    const reply = await this.#send(realm, 'GET', basic);
    const found = parseAs(Token, reply.text);
    const token = found?.token || found?.access_token;
    if (reply.status !== 200 || !token) throw failure(reply);
    return `Bearer ${token}`;
  }

  /** undici follows no redirect unless it is asked to. */
  async #send(url: string | URL, method: Dispatcher.HttpMethod, authorization?: string): Promise<Reply> {
    const [dispatcher, signal] = [this.dispatcher, this.#signal];
    const accept = String(url).includes('/manifests/') ? MANIFEST_TYPES : undefined;
    const unreachable = (error: unknown) => Promise.reject(this.#unreachable(error));
    const options = { method, dispatcher, signal, headers: { authorization, accept } };
    const { statusCode: status, headers, body } = await request(url, options).catch(unreachable);
    const text = await body.text().catch(unreachable);
    const { host } = new URL(url);
    if (status >= 300 && status < 400) {
      throw new Concluded('no verdict', `${host} redirected, and a credential never follows a redirect`);
    }
    const code = status >= 400 ? parseAs(Errors, text)?.errors[0]?.code : undefined;
    const summary = `${host} answered ${status}${code ? ` ${code}` : ''}`;
    return { status, text, code, summary, challenge: parseChallenge(headers['www-authenticate']) };
  }

  #unreachable(error: unknown): Concluded {
    const { code = 'the connection failed' } = error as { code?: string };
    if (this.#signal.aborted || code === 'UND_ERR_CONNECT_TIMEOUT') {
      return new Concluded('no verdict', `no answer in ${this.timeoutMs / 1000} s`);
    }
    const hint = /CERT|VERIFY/.test(code) ? '; a private CA goes in --registry-ca' : '';
    return new Concluded('no verdict', `${code}${hint}`);
  }
}

export async function probeRegistry(
  probe: Probe,
  dispatcher: Dispatcher,
  timeoutMs: number,
): Promise<ProbeResult> {
  try {
    return await new Session(probe, dispatcher, timeoutMs).run();
  } catch (error) {
    if (error instanceof Concluded) return { verdict: error.verdict, reason: error.message };
    throw error;
  }
}
