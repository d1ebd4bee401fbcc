import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { until } from '../../lab/processes.ts';
import { base64, object } from './fixtures.js';

/**
 * Someone else's webhook on secrets, and on updates of the `workloads`. `answer(request)` resolves to whether it allows
 * the write. With `patchFor(request)`, which gives a JSON patch, it is a mutating one.
 */
export async function otherWebhook({ lab, admin }, answer, { workloads, patchFor } = {}) {
  let called = false;
  const server = createServer(lab.plane.identity, async (incoming, reply) => {
    // The API server hangs up when the writer does, as a replica that is killed will.
    const { request } = await json(incoming).catch(() => ({}));
    if (!request) return;
    called = true;
    const allowed = request.dryRun || (await answer(request));
    // It quotes the object, as careless webhooks do.
    const response = { uid: request.uid, allowed, status: { message: JSON.stringify(request.object.data) } };
    const patch = patchFor?.(request);
    if (patch) Object.assign(response, { patchType: 'JSONPatch', patch: base64(JSON.stringify(patch)) });
    reply.setHeader('content-type', 'application/json');
    reply.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  server.unref();

  await admin.apply(
    object(
      'admissionregistration.k8s.io/v1',
      `${patchFor ? 'Mutating' : 'Validating'}WebhookConfiguration`,
      'other',
      {
        webhooks: [
          {
            name: 'other.example.com',
            admissionReviewVersions: ['v1'],
            sideEffects: 'None',
            timeoutSeconds: 30,
            clientConfig: {
              url: `https://127.0.0.1:${server.address().port}`,
              caBundle: base64(lab.plane.identity.cert),
            },
            rules: [
              {
                apiGroups: [''],
                apiVersions: ['v1'],
                resources: ['secrets'],
                operations: ['CREATE', 'UPDATE'],
              },
              ...(workloads
                ? [{ apiGroups: ['apps'], apiVersions: ['v1'], resources: workloads, operations: ['UPDATE'] }]
                : []),
            ],
          },
        ],
      },
    ),
  );
  await until('the other webhook', () =>
    admin.create(object('v1', 'Secret', 'default/probe'), { dryRun: true }).then(() => called),
  );
  return () => server.close().closeAllConnections();
}

export const REFUSE = { annotations: { 'example.com/refuse': 'true' } };

/** Refuses every secret that carries the REFUSE annotation. */
export const refusingWebhook = (cluster) =>
  otherWebhook(cluster, (request) => !request.object.metadata.annotations?.['example.com/refuse']);
