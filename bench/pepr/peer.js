// The same two jobs, written the ordinary way on Pepr. It is spared a reconciler, an audit log and a namespace watch.
import pLimit from 'p-limit';
import { a, Capability, K8s, kind, PeprModule } from 'pepr';

const KEY = '.dockerconfigjson';
const capability = new Capability({ name: 'peer', description: 'The peer of the benchmark', namespaces: [] });
const { When } = capability;

When(a.Secret)
  .IsUpdated()
  .InNamespace('peer')
  .WithName('pull-secret')
  .Validate(async (request) => {
    // Pepr has decoded the data.
    const content = request.Raw.data[KEY];
    if (typeof JSON.parse(content).auths !== 'object') return request.Deny('it has no auths');
    const value = Buffer.from(content).toString('base64');
    const count = Number(request.Raw.metadata.annotations.dependents);
    await pLimit(32).map(Array(count).keys(), (index) =>
      K8s(kind.Secret, { namespace: `team-${index}`, name: 'peer' }).Patch([
        { op: 'replace', path: `/data/${KEY}`, value },
      ]),
    );
    return request.Approve();
  });

const cached = new Map();
async function authsIn(name) {
  if (!cached.has(name)) {
    cached.set(name, await K8s(kind.Secret).InNamespace('openshift-machine-config-operator').Get(name));
  }
  return JSON.parse(Buffer.from(cached.get(name).data[KEY], 'base64').toString()).auths;
}

When(a.GenericKind, { group: 'machineconfiguration.openshift.io', version: 'v1', kind: 'MachineOSConfig' })
  .IsCreatedOrUpdated()
  .Validate(async (request) => {
    const { renderedImagePushSpec: image, renderedImagePushSecret: secret } = request.Raw.spec;
    const auths = await authsIn(secret.name);
    const parts = image.replace(/:[^/:]+$/, '').split('/');
    const covered = parts.some((_, index) => auths[parts.slice(0, index + 1).join('/')]?.auth);
    return covered ? request.Approve() : request.Deny(`no credential for ${image}`);
  });

const config = { uuid: 'peer', onError: 'reject', alwaysIgnore: { namespaces: [] } };
// Pepr hands this to listen(), and a bare port would be open to the network.
new PeprModule({ description: 'peer', pepr: config }, [capability], { deferStart: true }).start({
  host: '127.0.0.1',
  port: Number(process.argv[2]),
});
