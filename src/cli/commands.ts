/** What each command takes. Its code is loaded when it is asked for, so that none pays for another's libraries. */
import { Option } from 'commander';
import type { Answer } from '../core/answer.ts';
import { VERDICTS } from '../core/verdict.ts';
import type { ServeOptions } from '../server/serve.ts';
import { duration, namespaceGlob, port, repeated, secretRef, time, version } from './options.ts';

export interface Definition {
  readonly description: string;
  readonly argument?: readonly [name: string, description: string];
  readonly options: readonly Option[];
  readonly examples: readonly string[];
  readonly exits: Partial<Record<Answer, string>>;
  load(): Promise<{ run(args: string[], options: never): Promise<Answer> }>;
}

const option = (flags: string, description: string) => new Option(flags, description);

/** For every command, as kubectl spells them. */
export const CLUSTER_OPTIONS = [
  option('--kubeconfig <file>', 'the kubeconfig to use'),
  option('--context <name>', "the kubeconfig's context to use"),
  option('--as <user>', 'the user or ServiceAccount to impersonate'),
  option('--as-group <group>', 'a group to impersonate; may be repeated').argParser(repeated),
];

const output = (...more: string[]) =>
  option('-o, --output <format>', 'the output format')
    .choices(['text', 'json', ...more])
    .default('text');
const NAMESPACE = option(
  '-n, --namespace <name>',
  'where pullguard is installed, if the cluster does not say',
);
const VALUES = option(
  '--values <file>',
  "the chart's values (default: the installed ones, or else the chart's defaults)",
);
const VERIFY = option(
  '--verify',
  'ask the registries whether the credentials work; nothing is sent to them without it',
);
const REGISTRY = [
  option('--registry-ca <file>', 'when verifying, a CA bundle to trust beside the usual ones'),
  option(
    '--timeout <duration>',
    'when verifying, the time allowed for each credential (default: 10s)',
  ).argParser(duration),
];
const TRACING = [
  option('--wait-timeout <duration>', 'as --wait, but give up after this long')
    .argParser(duration)
    .implies({ wait: true }),
  option(
    '--ignore <kind[[/namespace]/name]>',
    'accept that this kind or object may hold the old credential; may be repeated',
  ).argParser(repeated),
];
const SECRET = option(
  '--secret <namespace/name>',
  'the Docker secret in which they are rotated (default: the source)',
).argParser(secretRef);
const COMMON = [NAMESPACE, VALUES, output()];

export const COMMANDS: Record<string, Definition> = {
  status: {
    description:
      'Tell whether this cluster is safe to scale or roll out. Changes nothing; works before pullguard is installed.',
    options: [
      option(
        '--upgrade-to <version>',
        'also judge it as this OpenShift release would (default: an update that is already asked for)',
      ).argParser(version),
      VERIFY,
      ...REGISTRY,
      ...COMMON,
    ],
    examples: [
      'status',
      'status --upgrade-to 4.21',
      'status --values my-values.yaml',
      'status --verify -o json',
    ],
    exits: {
      yes: 'safe',
      no: 'not safe',
      'cannot tell': 'cannot tell: something could not be read, or a registry gave no verdict',
    },
    load: () => import('./status.ts'),
  },
  inventory: {
    description:
      'List the registry credentials that this cluster has. Prints no password; works without an installation.',
    options: [
      option('-n, --namespace <name>', 'look only in this namespace'),
      VERIFY,
      ...REGISTRY,
      VALUES,
      output(),
    ],
    examples: ['inventory', 'inventory -n team-a --verify', 'inventory -o json'],
    exits: {
      yes: 'all were listed, and none has expired or is dead',
      no: 'one has expired, or with --verify is refused wherever it was tried',
      'cannot tell': 'something could not be read, or a registry gave no verdict',
    },
    load: () => import('./inventory.ts'),
  },
  rotate: {
    description:
      'Merge new credentials into the pull secret, or another: preview, verify, back up, and write.',
    argument: [
      '[file]',
      "an auth file or a Secret's manifest, or - for standard input (the default, unless an option leaves no need for one)",
    ],
    options: [
      SECRET,
      option(
        '--copies-in <glob>',
        'also swap the old credential in the secrets of these namespaces; may be repeated',
      ).argParser(namespaceGlob),
      option('--replacing <file>', 'with --copies-in, after the rotation: the old auth file').conflicts([
        'remove',
        'replace',
      ]),
      option('--restore-copies <file>', 'put back the copies that --copies-in saved in this file').conflicts([
        'copiesIn',
        'wait',
      ]),
      option('--remove <key>', 'drop this key; may be repeated').argParser(repeated),
      option('--replace', 'write the file byte for byte, in place of merging, as to go back to a backup'),
      option('--reason <text>', 'why, for the history'),
      option('--backup <file>', 'where to save the old content (default: in ~/.local/state/pullguard)'),
      option('--dry-run', 'preview and verify, and write nothing'),
      option('--no-verify', 'do not try the new credentials against their registries'),
      option('-y, --yes', 'do not ask before writing'),
      option(
        '--force',
        "write though something else keeps the secret, a narrower key wins, or copies would get another user's credential",
      ),
      option('--wait', 'then trace the old credentials, until they are safe to revoke').conflicts('dryRun'),
      ...TRACING,
      ...REGISTRY,
      ...COMMON,
    ],
    examples: [
      'rotate new.json --reason "the old token leaked" --wait',
      "rotate new.json --copies-in 'team-*'",
      'rotate push.json --secret openshift-machine-config-operator/push',
      'rotate --remove old-mirror.example.com',
      'rotate --replace backup.json',
    ],
    exits: {
      yes: 'it was written, or there was nothing to change; with --wait, it is safe to revoke',
      no: 'nothing was written: a denial, a refused credential, or you answered no; or a copy could not be written; with --wait, also that it is not safe to revoke',
      'cannot tell': 'a registry gave no verdict, the secret changed meanwhile, or it could not run',
    },
    load: () => import('./rotate/rotate.ts'),
  },
  trace: {
    description: 'List all that holds a credential, and tell when it is safe to revoke.',
    argument: [
      '[file]',
      "the old auth file or Secret's manifest, such as the backup that rotate saved, or - for standard input",
    ],
    options: [
      option('--password-stdin', 'in place of a file, look for the password on standard input').conflicts(
        'verify',
      ),
      option(
        '--user <name>',
        "in place of a file, look for every password of this user that a Secret's auth file has",
      ),
      SECRET,
      option('--wait', 'go on until nothing holds it'),
      ...TRACING,
      option('--verify', 'also ask the registries whether the old credentials are revoked'),
      ...REGISTRY,
      ...COMMON,
    ],
    examples: [
      'trace old-auth.json',
      'trace old-auth.json --wait-timeout 30m',
      'trace old-auth.json --verify',
      'trace --password-stdin < token.txt',
      'trace old-auth.json --ignore ConfigMap/ci/samples',
    ],
    exits: {
      yes: 'safe to revoke; with --verify, also revoked',
      no: 'something still holds it, or with --verify it is still accepted',
      'cannot tell': 'something could not be searched or explained, or it could not run',
    },
    load: () => import('./trace/trace.ts'),
  },
  explain: {
    description: 'Tell which credential a node would use for an image, or why a pod cannot pull.',
    argument: ['<image>', 'an image, with its tag or digest, or pod/NAME'],
    options: [
      option('--pool <name>', "use this MachineConfigPool's merge, as for its layered image"),
      VERIFY,
      ...REGISTRY,
      ...COMMON,
    ],
    examples: [
      'explain quay.io/acme/app:1.2',
      'explain pod/web-0 -n shop --verify',
      'explain registry.example.com/os/worker:latest --pool worker --verify',
    ],
    exits: {
      yes: 'the node or the pod has a credential for it; with --verify, a registry served it',
      no: 'it has none; with --verify, every registry refused or lacks it',
      'cannot tell': 'something could not be read, a registry gave no verdict, or it could not run',
    },
    load: () => import('./explain.ts'),
  },
  check: {
    description: 'Judge manifests as the webhook would, with or without a cluster.',
    argument: ['<path...>', 'files or folders of YAML or JSON, a bare auth file, or - for standard input'],
    options: [
      option('--cluster', 'read what the files lack from the cluster, and show what would change there'),
      option('-n, --namespace <name>', 'the namespace of manifests that name none'),
      option('--exclude <glob>', 'leave out the files and folders that match; may be repeated').argParser(
        repeated,
      ),
      option('--strict', 'also fail on warnings, and on what is not checked'),
      VERIFY,
      ...REGISTRY,
      VALUES,
      output('sarif'),
    ],
    examples: [
      'check manifests/',
      "check . --exclude 'charts/*/templates' -o sarif > pullguard.sarif",
      'check --cluster --verify auth.json',
    ],
    exits: {
      yes: 'nothing would be denied',
      no: 'something would be denied, or a registry refused a credential; with --strict, a warning too',
      'cannot tell':
        'the input is not valid, or a registry gave no verdict; with --strict, anything not checked too',
    },
    load: () => import('./check.ts'),
  },
  audit: {
    description: 'Print a timeline of who changed what, what was denied or overridden, and what followed.',
    argument: ['[file...]', "log files, or - for standard input (default: the pods' logs, and the history)"],
    options: [
      option('--since <time>', 'a duration such as 2h, or an RFC 3339 time').argParser(time),
      option('--until <time>', 'a duration such as 30m, or an RFC 3339 time').argParser(time),
      option('--user <name>', "only this user's writes"),
      option('--object <name>', 'only this object: NAME, NAMESPACE/NAME, KIND/NAME or KIND'),
      option('--verdict <verdict>', 'only writes with this verdict').choices(VERDICTS),
      NAMESPACE,
      output(),
    ],
    examples: [
      'audit --since 24h',
      'audit --verdict overridden saved.log',
      'audit --object openshift-config/pull-secret',
    ],
    exits: {
      yes: 'the timeline was printed, whatever it holds',
      'cannot tell': 'neither a log nor the history could be read',
    },
    load: () => import('./audit.ts'),
  },
  serve: {
    description: 'Run the admission webhook and the reconciler.',
    options: [
      option('--values <file>', "the chart's values (default: the chart's defaults)"),
      option('-n, --namespace <name>', "the namespace for pullguard's own Secrets").default('pullguard'),
      option('--host <address>', 'the address to listen on').default('127.0.0.1'),
      option('--port <number>', 'the port of the webhook').argParser(port).default(9443),
      option('--metrics-port <number>', 'the port of /metrics, /healthz and /readyz')
        .argParser(port)
        .default(9090),
      option('--cert-dir <folder>', 'where tls.crt and tls.key are, or are made').default('certs'),
      option('--installed', "run as the chart's Deployment, whose certificate is in the cluster"),
    ],
    examples: ['serve --kubeconfig .lab/kubeconfig --values my-values.yaml'],
    exits: { yes: 'it was stopped by SIGTERM or SIGINT', 'cannot tell': 'it could not start' },
    load: async () => {
      const { serve } = await import('../server/serve.ts');
      return { run: (_, options: ServeOptions) => serve(options).then(() => 'yes') };
    },
  },
};
