/** Asks a registry whether a credential works, by the OCI distribution protocol. It changes nothing there. */
import { randomUUID } from 'node:crypto';
import { Type } from '@sinclair/typebox';
import { request, type Dispatcher } from 'undici';
import type { Credential } from '../core/credentials/auth-file.ts';
import { normaliseKey } from '../core/credentials/lookup.ts';
import { hostOf } from '../core/images/reference.ts';
import { parseAs } from '../core/json.ts';

export interface Probe {
  /** A repository, or for a login a host. */
  readonly scope: string;
  readonly action: 'login' | 'pull' | 'push';
  readonly credential: Credential;
}

/** `unreachable` is every case in which the registry did not say yes or no. */
export type ProbeResult =
  { readonly verdict: 'accepted' } | { readonly verdict: 'refused' | 'unreachable'; readonly reason: string };

class NoAnswer extends Error {}
class Refusal extends Error {}

const Token = Type.Partial(Type.Object({ token: Type.String(), access_token: Type.String() }));

function parseChallenge(header: string | string[] | undefined): {
  scheme?: string;
  parameters: Map<string, string>;
} {
  const text = [header ?? ''].flat().join(', ');
  const scheme = ['bearer', 'basic'].find((name) => new RegExp(`(^|,\\s*)${name}(\\s|$)`, 'i').test(text));
  const own = text.slice(Math.max(0, text.toLowerCase().indexOf(`${scheme ?? ''} `)));
  const pairs = [...own.matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]*))/g)].reverse();
  return {
    scheme,
    parameters: new Map(pairs.map(([, key = '', quoted, bare = '']) => [key.toLowerCase(), quoted ?? bare])),
  };
}

/** To push, it continues an upload that does not exist: access is checked first, and nothing is started. */
function proofOf(action: Probe['action'], path: string): { method: 'GET' | 'PATCH'; path: string } {
  if (action === 'push') return { method: 'PATCH', path: `/v2/${path}/blobs/uploads/${randomUUID()}` };
  return { method: 'GET', path: action === 'pull' ? `/v2/${path}/tags/list?n=1` : '/v2/' };
}

/** undici follows no redirect unless it is asked to. */
const sender =
  (dispatcher: Dispatcher, signal: AbortSignal) =>
  async (url: string | URL, method: Dispatcher.HttpMethod, authorization?: string) => {
    const {
      statusCode: status,
      headers,
      body,
    } = await request(url, { method, dispatcher, signal, headers: { authorization } });
    const text = await body.text();
    const who = new URL(url).host;
    if (authorization && (status === 401 || status === 403)) throw new Refusal(`${who} answered ${status}`);
    if (status >= 300 && status < 400) {
      throw new NoAnswer(`${who} redirected, and a credential never follows a redirect`);
    }
    return { status, headers, text, unexpected: new NoAnswer(`${who} answered ${status}`) };
  };
type Send = ReturnType<typeof sender>;

async function fetchToken(
  send: Send,
  challenge: Map<string, string>,
  basic: string,
  scope?: string,
): Promise<string> {
  const realm = URL.parse(challenge.get('realm') ?? '');
  if (realm?.protocol !== 'https:') {
    throw new NoAnswer('its token service is not behind TLS, so no credential was sent');
  }
  for (const [key, value] of Object.entries({ service: challenge.get('service'), scope })) {
    if (value) realm.searchParams.set(key, value);
  }
  const reply = await send(realm, 'GET', basic);
  const found = parseAs(Token, reply.text);
  const token = found?.token || found?.access_token;
  if (reply.status !== 200 || !token) throw reply.unexpected;
  return token;
}

async function tryAccess({ scope, action, credential }: Probe, send: Send): Promise<void> {
  const host = normaliseKey(hostOf(scope)) === 'docker.io' ? 'registry-1.docker.io' : hostOf(scope);
  const path = scope.slice(hostOf(scope).length + 1);
  const basic = `Basic ${credential.auth.replace(/[\r\n]/g, '')}`;

  const ping = await send(`https://${host}/v2/`, 'GET');
  if (ping.status === 200) return;
  const { scheme, parameters } = parseChallenge(ping.headers['www-authenticate']);
  if (ping.status !== 401 || !scheme) throw ping.unexpected;

  const access = { login: undefined, pull: `repository:${path}:pull`, push: `repository:${path}:pull,push` }[
    action
  ];
  const authorization =
    scheme === 'bearer' ? `Bearer ${await fetchToken(send, parameters, basic, access)}` : basic;
  const proof = proofOf(action, path);
  const reply = await send(`https://${host}${proof.path}`, proof.method, authorization);
  // Past the access check, a repository or an upload that does not exist is as good as one that does.
  if (reply.status >= 300 && (action === 'login' || ![400, 404, 416].includes(reply.status))) {
    throw reply.unexpected;
  }
}

export async function probe(
  question: Probe,
  dispatcher: Dispatcher,
  timeoutMs: number,
): Promise<ProbeResult> {
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    await tryAccess(question, sender(dispatcher, signal));
    return { verdict: 'accepted' };
  } catch (error) {
    if (error instanceof Refusal) return { verdict: 'refused', reason: error.message };
    if (error instanceof NoAnswer) return { verdict: 'unreachable', reason: error.message };
    const { code = 'the connection failed' } = error as { code?: string };
    if (signal.aborted || code === 'UND_ERR_CONNECT_TIMEOUT') {
      return { verdict: 'unreachable', reason: `no answer in ${timeoutMs / 1000} s` };
    }
    const hint = /CERT|VERIFY/.test(code) ? '; a private CA goes in --registry-ca' : '';
    return { verdict: 'unreachable', reason: `${code}${hint}` };
  }
}
