import { certificatesIn, identityIn, identityOf } from '../../src/core/certificates.ts';
import { issue } from '../../src/tls/issue.ts';
import { bundleIn, planRenewal } from '../../src/tls/renewal.ts';
import { base64, object } from '../support/fixtures.js';

const HOST = 'pullguard.pullguard.svc';
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const LIFETIME = 90 * DAY;
const OVERLAP = 5 * MINUTE;

const [first, second, third, foreign] = await Promise.all(
  [HOST, HOST, HOST, 'other.example.com'].map((name) => issue([name], LIFETIME)),
);
const NAMES = { first, second, third };
const EXPIRY = identityOf(first).expiresAt;
const DUE = EXPIRY - LIFETIME / 3;
const caOf = ({ cert }) => certificatesIn(cert).at(-1);
const nameOf = (matches) => Object.keys(NAMES).find((name) => matches(NAMES[name]));

const holding = (current, next, trusted, steppedAt = DUE) =>
  object('v1', 'Secret', 'pullguard/pullguard-tls', {
    metadata: { annotations: { 'pullguard.dev/tls-step-at': new Date(steppedAt).toISOString() } },
    data: {
      'tls.crt': base64(current.cert),
      'tls.key': base64(current.key),
      ...(next && { 'next.crt': base64(next.cert), 'next.key': base64(next.key) }),
      'ca.crt': base64(trusted.map(caOf).join('')),
    },
  });

/** The wait, or what the Secret would hold. A certificate that the plan asks for is `third`. */
async function plan(situation) {
  const renewal = planRenewal({ host: HOST, lifetimeMs: LIFETIME, published: true, now: DUE, ...situation });
  if ('waitMs' in renewal) return renewal;
  const secret = { data: await renewal.data(async () => third) };
  const [serves, next] = ['tls', 'next'].map((slot) =>
    nameOf(({ cert }) => cert === identityIn(secret, slot)?.cert),
  );
  const trusts = certificatesIn(bundleIn(secret)).map((ca) => nameOf((pair) => caOf(pair) === ca));
  return { serves, next, trusts };
}

const settled = holding(first, undefined, [first]);
const staged = holding(first, second, [first, second]);
const switched = holding(second, undefined, [first, second]);
const AFRESH = { serves: 'third', trusts: ['third'] };
const STAGES = { serves: 'first', next: 'third', trusts: ['first', 'third'] };

// prettier-ignore
test.each([
  ['with no Secret, a first certificate is made', {}, AFRESH],
  ['a certificate is left alone for two thirds of its life', { secret: settled, now: DUE - DAY }, { waitMs: DAY }],
  ['then the next CA is trusted, and the old certificate still served', { secret: settled }, STAGES],
  ['the next certificate waits for the overlap', { secret: staged, now: DUE + MINUTE }, { waitMs: OVERLAP - MINUTE }],
  ['the overlap is a tenth of a short lifetime', { secret: staged, lifetimeMs: 10 * MINUTE }, { waitMs: MINUTE }],
  ['the next certificate waits until every webhook trusts it', { secret: staged, now: DUE + DAY, published: false }, { waitMs: OVERLAP }],
  ['then it is served, and both CAs stay trusted', { secret: staged, now: DUE + OVERLAP }, { serves: 'second', trusts: ['first', 'second'] }],
  ['the old CA stays for another overlap', { secret: switched }, { waitMs: OVERLAP }],
  ['then the old CA is dropped', { secret: switched, now: DUE + OVERLAP }, { serves: 'second', trusts: ['second'] }],
  ['a deleted Secret comes back with the certificate in use, and a successor', { serving: identityOf(first) }, STAGES],
  ['a bundle that lacks the CA in use is mended', { secret: holding(first, undefined, [second]), now: DUE - DAY }, STAGES],
  ['a next certificate that the bundle lacks is never served', { secret: holding(first, second, [first]), now: DUE + DAY }, STAGES],
  ['an expired certificate is replaced at once', { secret: settled, serving: identityOf(first), now: EXPIRY }, AFRESH],
  ['a certificate for another host is replaced at once', { secret: holding(foreign, undefined, [foreign]) }, AFRESH],
  ['a certificate with the wrong key is replaced at once', { secret: holding({ ...first, key: second.key }, undefined, [first]) }, AFRESH],
])('%s', async (_, situation, expected) => {
  expect(await plan(situation)).toEqual(expected);
});
