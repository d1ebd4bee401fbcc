import { loadAll } from 'js-yaml';
import { CHART } from '../../lab/lab.ts';
import { tool } from '../../lab/tools.ts';
import { run } from '../support/programs.js';

export const asText = (values) => (typeof values === 'string' ? values : JSON.stringify(values));
export const template = (values, kubernetes = '1.34.0', flags = []) =>
  run(
    tool('helm'),
    ['template', 'pullguard', CHART, '-n', 'pullguard', '--kube-version', kubernetes, '-f', '-', ...flags],
    { input: asText(values) },
  );

export async function render(values = {}, kubernetes = undefined, flags = []) {
  const { code, stdout, stderr } = await template(values, kubernetes, flags);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const all = loadAll(stdout).filter(Boolean);
  return Object.assign((kind) => all.find((each) => each.kind === kind), { all });
}
