// Runs in the pod of `helm test`. It sends a dry run through the API server, and expects pullguard's warning.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const {
  KUBERNETES_SERVICE_HOST: host,
  KUBERNETES_SERVICE_PORT: port,
  ACCOUNT_DIR,
  WAIT_SECONDS,
} = process.env;
const account = (file) => readFileSync(`${ACCOUNT_DIR}/${file}`, 'utf8');
const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;

/** Says what went wrong, or nothing. */
async function attempt() {
  const reply = await fetch(
    `${server}/api/v1/namespaces/${account('namespace')}/secrets/pullguard-state?dryRun=All`,
    {
      method: 'PATCH',
      headers: {
        authorization: `Bearer ${account('token')}`,
        'content-type': 'application/merge-patch+json',
      },
      body: JSON.stringify({ metadata: { labels: { 'pullguard.dev/self-test': '' } } }),
      signal: AbortSignal.timeout(10_000),
    },
  );
  await reply.body.cancel();
  if (!reply.ok) return `the API server answered ${reply.status} to a dry run on the Secret pullguard-state`;
  if (reply.headers.get('warning')?.includes('[self-test]')) return undefined;
  return 'the API server admitted a write without an answer from pullguard';
}

// The replicas may still be starting.
for (const deadline = Date.now() + WAIT_SECONDS * 1000; ; await sleep(1000)) {
  const problem = await attempt().catch(
    (error) => `the API server did not answer (${error.cause?.code ?? error.name})`,
  );
  if (!problem) break;
  if (Date.now() > deadline) {
    console.error(`Admission does not work: ${problem}. Run "pullguard status" to see why.`);
    process.exit(1);
  }
}
console.log('Admission works: the API server called pullguard, and got its answer.');
