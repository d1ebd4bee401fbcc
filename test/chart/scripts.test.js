/** The scripts behind `make deploy` and the release workflow. test/node runs a whole deployment. */
import { dirname, join } from 'node:path';
import { ROOT, tool } from '../../lab/tools.ts';
import { DIGEST } from '../support/fixtures.js';
import { folderWith, run } from '../support/programs.js';

const withHelm = () => ({ PATH: `${dirname(tool('helm'))}:${process.env.PATH}` });

test('a release has a chart that points at its image, a command line that runs, and checksums', async () => {
  const [image, cwd] = [`registry.example.com:5000/acme/pullguard@${DIGEST}`, join(folderWith(), 'release')];
  expect(await run(join(ROOT, 'hack/package.sh'), [image, cwd], { env: withHelm() })).toMatchObject({
    code: 0,
  });

  const inRelease = (command) => run('sh', ['-c', command], { cwd, env: withHelm() });
  expect((await inRelease('helm template pullguard-*.tgz --kube-version 1.34.0')).stdout).toContain(
    `image: "${image}"`,
  );
  expect(await inRelease('./pullguard.mjs --help')).toMatchObject({ code: 0 });
  expect(await inRelease('sha256sum --check SHA256SUMS')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/\.tgz: OK\npullguard\.mjs: OK/),
  });
});

test('a release is not packaged for an image without a digest', async () => {
  const args = ['registry.example.com/pullguard:1', join(folderWith(), 'release')];
  expect(await run(join(ROOT, 'hack/package.sh'), args)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Usage'),
  });
});

test.each([
  [{ IMG: '' }, 'Set IMG'],
  [{ IMG: 'pullguard:1' }, 'Set IMG'],
  [{ IMG: `registry.example.com/pullguard@${DIGEST}` }, 'Set IMG'],
  [
    { IMG: 'registry.example.com/pullguard:1', VALUES: 'absent.yaml' },
    'Cannot read the values file absent.yaml',
  ],
])('a deployment with %j stops before it builds', async (variables, reason) => {
  const env = { ...withHelm(), CONTAINER_TOOL: 'false', ...variables };
  expect(await run(join(ROOT, 'hack/deploy.sh'), [], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(reason),
  });
});
