/** Wires everything together, and runs it until SIGTERM. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import type { Identity } from '../core/certificates.ts';
import { messageOf } from '../core/text.ts';
import { guardsHosts, guardsMachineOSConfigs, sourceOf } from '../core/values/settings.ts';
import { rulesFor } from '../features/admission/rules.ts';
import { alertsFeature } from '../features/alerts/feature.ts';
import { bareMetalFeature } from '../features/bare-metal/feature.ts';
import { dependentsFeature } from '../features/dependents/feature.ts';
import { linkNewAccounts } from '../features/dependents/new-accounts.ts';
import { historyFeature } from '../features/history/feature.ts';
import { machineOSConfigFeature } from '../features/machine-os-config/feature.ts';
import { machinePoolsFeature } from '../features/machine-pools/feature.ts';
import { readValues } from '../input/files.ts';
import { Api } from '../kubernetes/api.ts';
import { Connection } from '../kubernetes/connection.ts';
import type { ClusterChoice } from '../kubernetes/kubeconfig.ts';
import { WatchedCluster } from '../kubernetes/watched-cluster.ts';
import { ANSWER_BY_MS, type Mutator } from '../runtime/admission.ts';
import { isConflictOrNotFound } from '../runtime/cluster.ts';
import { withTimeout } from '../runtime/limiter.ts';
import { watchPlatform } from '../runtime/platform-facts.ts';
import { newGauges } from '../runtime/recorder.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { keepState } from '../runtime/state.ts';
import { WorkQueue, type Task } from '../runtime/work-queue.ts';
import { followCertificate } from '../tls/from-cluster.ts';
import { certificateFromFolder } from '../tls/from-folder.ts';
import { LiveValues } from './live-values.ts';
import { createLog, type Log } from './log.ts';
import { Metrics } from './metrics.ts';
import { addDebugRoute, probeServer } from './probe-server.ts';
import { createRecorder } from './recorder.ts';
import { Reviewer } from './reviewer.ts';
import { webhookServer } from './webhook-server.ts';

export interface ServeOptions extends ClusterChoice {
  readonly values?: string;
  readonly namespace: string;
  readonly host: string;
  readonly port: number;
  readonly metricsPort: number;
  readonly certDir: string;
  readonly installed?: boolean;
}

/** A cluster with tens of thousands of stale dependents still gets its webhook. */
const FIRST_RECONCILE_MS = 60_000;

async function connect(options: ServeOptions, log: Log): Promise<Runtime & { cluster: WatchedCluster }> {
  const settings = await readValues(options.values);
  const queue = new WorkQueue((task, error, failures) => {
    // Losing a race to the other replica is the design at work.
    if (!isConflictOrNotFound(error) || failures > 3) {
      log.warn({ task, failures, reason: messageOf(error) }, 'Will try again');
    }
  });
  const cluster = new WatchedCluster(new Api(await Connection.open(options)), settings.watchSeconds, {
    health(watch, reason, isHandled) {
      if (reason) {
        log.warn({ watch, reason }, 'A watch is failing');
      } else {
        log.info({ watch }, 'A watch works again');
        if (!isHandled) queue.retryNow();
      }
    },
    listenerFailed(watch, error) {
      const stack = error instanceof Error ? error.stack : undefined;
      log.error({ watch, stack }, "pullguard failed on a watch's event, and will try again");
    },
  });
  const gauges = newGauges();
  const recorderFor = createRecorder(log, cluster, queue);
  return { settings, namespace: options.namespace, cluster, queue, recorderFor, gauges };
}

function addFeatures(runtime: Runtime, values: LiveValues, installed: boolean) {
  const { settings } = runtime;
  const ensureState = keepState(runtime);
  machinePoolsFeature(runtime);
  if (settings.openshift) watchPlatform(settings, runtime.cluster);
  const pullSecret = dependentsFeature(runtime, values);
  if (installed) values.follow(pullSecret.valuesChanged);
  const bareMetal = guardsHosts(settings)
    ? bareMetalFeature(runtime, pullSecret.refreshMachineApiCopy)
    : undefined;
  if (guardsMachineOSConfigs(settings)) machineOSConfigFeature(runtime);
  const rules = rulesFor(settings, { fanOut: pullSecret.fanOut, prepareBoot: bareMetal?.prepareBoot });
  const source = sourceOf(settings);
  const onAdmitted = source && historyFeature(runtime, source);
  const mutators: Mutator[] = [linkNewAccounts(runtime, values), ...(bareMetal ? [bareMetal.stamp] : [])];
  const onDenied = alertsFeature(runtime, values, installed);
  return { rules, onAdmitted, onDenied, mutators, ensureState, firstLook: bareMetal?.firstLook };
}

/** Tries twice, in case the other replica got there first. The queue has the task too, and does not give up. */
const outOfTurn = async (task?: Task) =>
  task?.(0)
    .catch(() => task(1))
    .catch(() => undefined);

export async function serve(options: ServeOptions): Promise<void> {
  const { host, port, metricsPort, installed = false } = options;
  // A server has less memory to spare than a command, and more idle time to collect in.
  setFlagsFromString('--heap-growing-percent=30');
  const log = createLog();
  const runtime = await connect(options, log);
  const { settings, cluster, queue, gauges } = runtime;
  const values = new LiveValues(runtime);
  const { rules, onAdmitted, onDenied, mutators, ensureState, firstLook } = addFeatures(
    runtime,
    values,
    installed,
  );

  let identity: Identity | undefined;
  const metrics = new Metrics({
    gauges,
    watches: () => cluster.watches,
    certificateExpiry: () => identity?.expiresAt,
    valuesNotApplied: () => values.isBehind,
  });
  const webhook = webhookServer(new Reviewer(rules, mutators, cluster, log, metrics, onAdmitted, onDenied));
  const useIdentity = (next: Identity) => {
    identity = next;
    webhook.useCertificate(next);
    log.info({ expires: new Date(next.expiresAt).toISOString() }, 'Serving a certificate');
  };
  if (installed) followCertificate(runtime, useIdentity);
  else useIdentity(await certificateFromFolder(options.certDir, settings.tls.lifetimeSeconds * 1000));

  let phase: string | undefined = 'the first reconcile is not done';
  const whyUnready = () =>
    cluster.blindness() ??
    ((identity?.expiresAt ?? 0) > Date.now() ? phase : 'there is no valid certificate');
  const stop = Promise.race(['SIGTERM', 'SIGINT'].map((signal) => once(process, signal)));
  const probeApp = probeServer(metrics, whyUnready);
  if (process.env.PULLGUARD_DEBUG) addDebugRoute(probeApp, cluster, queue);
  const probes = await probeApp.listen({ host, port: metricsPort });
  const address = await webhook.listen({ host, port });

  const start = async () => {
    await outOfTurn(ensureState);
    await cluster.start();
    await outOfTurn(firstLook);
    queue.start();
    await withTimeout(FIRST_RECONCILE_MS, queue.idle());
    phase = undefined;
    log.info({ address, probes, unready: whyUnready() }, 'Started');
  };
  await Promise.race([start().then(() => stop), stop]);

  // The Service goes on sending requests for a moment after the pod is told to stop.
  phase = 'shutting down';
  webhook.drain();
  log.info('Draining');
  if (installed) await sleep(settings.drainSeconds * 1000);
  await withTimeout(ANSWER_BY_MS, webhook.close());
}
