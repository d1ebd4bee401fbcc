/** Runs the rules on a cluster that is only a list of objects, as `pullguard check` does. */
import { sampleCluster } from '../../lab/lab.ts';
import { fileFacts } from '../../src/features/check/file-facts.ts';
import { parseValues } from '../../src/core/values/parse.ts';
import { RESOURCES } from '../../src/runtime/resources.ts';
import { base64 } from './fixtures.js';

const NOTHING_ELSE = { get: async () => undefined, list: async () => [] };

const stored = ({ stringData, ...object }) =>
  stringData
    ? {
        ...object,
        data: Object.fromEntries(Object.entries(stringData).map(([key, text]) => [key, base64(text)])),
      }
    : object;

/** The sample cluster, with these objects added or replaced. `unknown` makes whatever it lacks unknown instead of absent. */
export function factsWith(objects, { without = [], unknown = false } = {}) {
  const all = [...sampleCluster().filter(({ kind }) => !without.includes(kind)), ...objects].map(stored);
  const manifests = all.map((object) => ({
    resource: RESOURCES.find(
      ({ kind, group }) => kind === object.kind && object.apiVersion.startsWith(group),
    ),
    object,
  }));
  return fileFacts(manifests, unknown ? undefined : NOTHING_ELSE);
}

export const settingsWith = (values = {}) => parseValues(JSON.stringify(values), 'values');

export async function judge(ruleFor, write, objects = [], options = {}) {
  const rule = ruleFor(settingsWith(options.values));
  const facts = factsWith(objects, options);
  const whole = { dryRun: false, user: 'admin', ...write };
  return (await rule.applies(whole, facts)) ? rule.judge(whole, facts) : [];
}

/** `deny push-credential-missing`, and so on. */
export const verdicts = (findings) =>
  [...new Set(findings.map(({ severity, code }) => `${severity} ${code}`))].sort();
