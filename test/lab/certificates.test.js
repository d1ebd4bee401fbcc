import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { minimalCrd } from '../../lab/crds.ts';
import { certificatesIn } from '../../src/core/certificates.ts';
import { issue } from '../../src/tls/issue.ts';
import { base64, object } from '../support/fixtures.js';
import { crdsFor, eventually, must, sleep, useLab } from '../support/lab.js';
import { underLoad } from '../support/traffic.js';

const HOST = 'pullguard.pullguard.svc';
const TLS = object('v1', 'Secret', 'pullguard/pullguard-tls');
const certManagerCrds = ['Certificate', 'Issuer'].map((kind) => {
  const plural = `${kind.toLowerCase()}s`;
  return minimalCrd({ kind, group: 'cert-manager.io', plural, namespaced: true }, ['v1']);
});
const cluster = useLab({
  values: { tls: { lifetimeSeconds: 12 } },
  crds: [...crdsFor(), ...certManagerCrds],
});

/** A new handshake with each replica, trusting what the API server trusts. */
const served = () =>
  Promise.all(
    cluster.replicas.map(async ({ ip }) => {
      const socket = connect({ host: ip, port: 9443, servername: HOST, ca: await cluster.caBundle() });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.destroy();
      return serialNumber;
    }),
  );

async function rotatesWithoutAFailure(times, action) {
  const finish = underLoad(cluster, 1);
  const serials = new Set(await served());
  const wanted = serials.size + times;
  await action?.();
  for (const end = Date.now() + 30_000; serials.size < wanted && Date.now() < end; await sleep(100)) {
    for (const serial of await served()) serials.add(serial);
  }
  expect([await finish(), serials.size]).toEqual([[], wanted]);
}

test('the CA and the certificate renew with no failed request or handshake, and the old CA is dropped', async () => {
  await rotatesWithoutAFailure(2);
  await eventually(async () => expect(certificatesIn(await cluster.caBundle())).toHaveLength(1));
});

test('a deleted Secret comes back with a new key, and no request fails', async () => {
  await rotatesWithoutAFailure(1, async () => must(await cluster.admin.delete(TLS)));
});

test('a Secret that holds rubbish is mended', async () => {
  await rotatesWithoutAFailure(1, async () =>
    must(await cluster.admin.patch(TLS, { data: { 'tls.crt': base64('rubbish') } })),
  );
});

test('a certificate that expired while pullguard was down is replaced', async () => {
  await cluster.scale(0);
  const { data } = await cluster.read(TLS);
  await sleep(
    Date.parse(new X509Certificate(Buffer.from(data['tls.crt'], 'base64')).validTo) - Date.now() + 100,
  );
  await cluster.scale(2);
  expect(await served()).toHaveLength(2);
});

test('a caBundle that is overwritten is put back', async () => {
  const configuration = await cluster.read(
    object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'pullguard'),
  );
  const webhooks = configuration.webhooks.map((each) => ({
    ...each,
    clientConfig: { ...each.clientConfig, caBundle: undefined },
  }));
  must(await cluster.admin.patch(configuration, { webhooks }));
  await eventually(served);
});

// The test stands in for the issuer: it writes the Secret, and injects the caBundle where it is asked to.
test.each([
  ['service-ca', { 'service.beta.openshift.io/inject-cabundle': 'true' }],
  ['cert-manager', { 'cert-manager.io/inject-ca-from': 'pullguard/pullguard' }],
])(
  "%s's Secret is served and reloaded without a restart, and the caBundle is left to it",
  async (mode, asking) => {
    const old = cluster.replicas.map(({ name }) => name);
    const [first, second] = await Promise.all([issue([HOST], 3_600_000), issue([HOST], 3_600_000)]);
    const write = ({ cert, key }) =>
      cluster.admin.apply(
        object('v1', 'Secret', `pullguard/pullguard-${mode}`, {
          type: 'kubernetes.io/tls',
          stringData: { 'tls.crt': cert, 'tls.key': key },
        }),
      );
    const bundle = [first, second].map(({ cert }) => certificatesIn(cert).at(-1)).join('');
    const inject = async () => {
      await eventually(
        () => expect(cluster.replicas.filter(({ name }) => old.includes(name))).toEqual([]),
        30_000,
      );
      for (const kind of ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration']) {
        const configuration = await cluster.read(
          object('admissionregistration.k8s.io/v1', kind, 'pullguard'),
        );
        expect(configuration.metadata.annotations).toMatchObject(asking);
        const webhooks = configuration.webhooks.map((each) => ({
          ...each,
          clientConfig: { ...each.clientConfig, caBundle: base64(bundle) },
        }));
        must(await cluster.admin.patch(configuration, { webhooks }));
      }
    };
    await write(first);
    await Promise.all([cluster.lab.install({ drainSeconds: 0, tls: { mode } }, 'upgrade'), inject()]);

    const pids = cluster.replicas.map(({ pid }) => pid);
    await rotatesWithoutAFailure(1, () => write(second));
    expect([cluster.replicas.map(({ pid }) => pid), await cluster.caBundle()]).toEqual([pids, bundle]);
  },
);
