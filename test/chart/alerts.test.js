/** Prometheus' own rule engine judges the alerts. */
import { promtool } from '../../lab/tools.ts';
import { folderWith, run } from '../support/programs.js';
import { render } from './render.js';

const DAY = 24 * 60 * 60;

/** For each alert: a series, its value when all is well, and a value that should fire. The clock starts at 0. */
const CASES = {
  PullguardDown: ['up', 1, 0],
  PullguardDependentStale: ['pullguard_stale_dependents', 0, 1],
  PullguardMachineOSConfigFailing: ['pullguard_failing_machineosconfigs', 0, 1],
  PullguardRollStalled: ['pullguard_stalled_rolls', 0, 1],
  PullguardPoolStale: ['pullguard_stale_pools', 0, 1],
  PullguardAdmissionOff: ['pullguard_missing_webhook_configurations', 0, 1],
  PullguardWritesDenied: ['pullguard_denied_syncs', 0, 1],
  PullguardCredentialExpiring: ['pullguard_expiring_credentials', 0, 1],
  PullguardWatchSilent: ['pullguard_watch_age_seconds', 60, 300],
  PullguardValuesNotApplied: ['pullguard_values_not_applied', 0, 1],
  PullguardCertificateExpiring: ['pullguard_certificate_expiry_timestamp_seconds', 100 * DAY, 3 * DAY],
};

let rules;
beforeAll(async () => {
  rules = (await render({ metrics: { alerts: true } }))('PrometheusRule').spec;
});

const runPromtool = (args, files) =>
  run(promtool(), args, { cwd: folderWith({ 'rules.json': JSON.stringify(rules), ...files }) });

/** Runs two hours in which only this alert's series is bad and one in which all is well, and checks what fires at the given time. */
function expectFiring(troubled, at, firing, cases = CASES) {
  const series = Object.entries(cases).map(([alert, [metric, good, bad]]) => ({
    series: `${metric}{job="pullguard", namespace="pullguard", pod="a"}`,
    values: `${alert === troubled ? bad : good}+0x120 ${good}+0x60`,
  }));
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: at,
    exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
  };
  const tests = {
    rule_files: ['rules.json'],
    tests: [{ interval: '1m', input_series: series, promql_expr_test: [check] }],
  };
  return expect(
    runPromtool(['test', 'rules', 'tests.json'], { 'tests.json': JSON.stringify(tests) }),
  ).resolves.toMatchObject({
    code: 0,
    stderr: '',
  });
}

test('promtool accepts the rules, and each has a case here', async () => {
  expect(await runPromtool(['check', 'rules', 'rules.json'])).toMatchObject({ code: 0 });
  expect(rules.groups[0].rules.map(({ alert }) => alert).sort()).toEqual(Object.keys(CASES).sort());
});

test('nothing fires while all is well', () => expectFiring(undefined, '2h', []));

test.each(Object.keys(CASES))(
  '%s fires for its own trouble, not in the first minutes, and clears',
  async (alert) => {
    await expectFiring(alert, '2m', []);
    await expectFiring(alert, '2h', [alert]);
    await expectFiring(alert, '125m', []);
  },
);

test('a refused restart or roll fires PullguardWritesDenied too', () =>
  expectFiring('PullguardWritesDenied', '2h', ['PullguardWritesDenied'], {
    ...CASES,
    PullguardWritesDenied: ['pullguard_refused_writes', 0, 1],
  }));
