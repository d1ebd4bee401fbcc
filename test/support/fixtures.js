import { authEntries, base64, MCO, object } from '../../lab/objects.ts';

export * from '../../lab/objects.ts';

/** What lab/sample-cluster.yaml starts with. */
export const SAMPLE_LOGINS = {
  'cloud.openshift.com': 'telemetry:sample',
  'quay.io': 'release:sample',
  'registry.redhat.io': 'content:sample',
};

export const DIGEST = `sha256:${'a'.repeat(64)}`;
export const INTERNAL = 'image-registry.openshift-image-registry.svc:5000';
export const NODE_PULL = 'pullguard.dev/node-pull-secret';
export const OVERRIDE = 'pullguard.dev/override';

export const dockercfg = (ref, logins, annotations) =>
  object('v1', 'Secret', ref, {
    metadata: { annotations },
    type: 'kubernetes.io/dockercfg',
    data: { '.dockercfg': base64(JSON.stringify(authEntries(logins))) },
  });

export const managedSecret = (name, logins) =>
  dockercfg(`${MCO}/${name}`, logins, {
    'openshift.io/internal-registry-auth-token.service-account': 'builder',
  });

export const jwt = (secondsLeft) =>
  [{ alg: 'RS256' }, { exp: Math.floor(Date.now() / 1000) + secondsLeft }, 'signature']
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');

export const alphaConfig = (name, image, { push, base, current }, inputs = {}, annotations) =>
  object('machineconfiguration.openshift.io/v1alpha1', 'MachineOSConfig', name, {
    metadata: { annotations },
    spec: {
      machineConfigPool: { name },
      buildInputs: {
        imageBuilder: { imageBuilderType: 'PodImageBuilder' },
        renderedImagePushspec: image,
        renderedImagePushSecret: { name: push },
        baseImagePullSecret: { name: base },
        ...inputs,
      },
      buildOutputs: current && { currentImagePullSecret: { name: current } },
    },
  });

export const mirrorSet = (name, source, mirrors, policy, by = 'Digest') =>
  object('config.openshift.io/v1', `Image${by}MirrorSet`, name, {
    spec: { [`image${by}Mirrors`]: [{ source, mirrors, mirrorSourcePolicy: policy }] },
  });

export const clusterVersion = (version, image = `quay.io/openshift-release-dev/ocp-release@${DIGEST}`) =>
  object('config.openshift.io/v1', 'ClusterVersion', 'version', {
    spec: { clusterID: '00000000-0000-4000-8000-000000000000' },
    status: { desired: { version, image } },
  });

export const puller = (...names) =>
  object('v1', 'ServiceAccount', `${MCO}/machine-os-puller`, {
    imagePullSecrets: names.map((name) => ({ name })),
  });

export const hostIn = (state, more = {}) => ({
  operationalStatus: 'OK',
  errorCount: 0,
  errorMessage: '',
  poweredOn: true,
  hardwareProfile: '',
  provisioning: { ID: '', state, ...more },
});

export const workload = (kind, ref) =>
  object('apps/v1', kind, ref, {
    spec: {
      serviceName: kind === 'StatefulSet' ? 'app' : undefined,
      selector: { matchLabels: { app: 'app' } },
      template: {
        metadata: { labels: { app: 'app' } },
        spec: { containers: [{ name: 'app', image: 'app' }] },
      },
    },
  });

/** A password as it would appear in plain text, and inside base64 at each alignment, up to three layers deep. */
export function encodingsOf(text, depth = 3) {
  if (depth === 0) return [text];
  const inner = [0, 1, 2].map((shift) => base64('x'.repeat(shift) + text).slice(4, -4));
  return [text, Buffer.from(text).toString('hex'), ...inner.flatMap((each) => encodingsOf(each, depth - 1))];
}
