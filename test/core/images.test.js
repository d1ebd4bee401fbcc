import * as fc from 'fast-check';
import { imagesIn } from '../../src/features/machine-os-config/core/containerfile.ts';
import { endpointsOf, mergeMirrors } from '../../src/core/images.ts';
import { formatImage, parseImage } from '../../src/core/images.ts';
import { DIGEST, mirrorSet } from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

test.each([
  ['busybox', 'docker.io/library/busybox'],
  ['team/os:1', 'docker.io/team/os:1'],
  ['index.docker.io/os', 'docker.io/library/os'],
  ['localhost/os', 'localhost/os'],
  ['Registry.example.com:5000/a/b_c:T', 'Registry.example.com:5000/a/b_c:T'],
  [`quay.io/os:1@${DIGEST}`, `quay.io/os:1@${DIGEST}`],
  ['quay.io/Org/os:1', undefined],
  ['quay.io//os', undefined],
  ['user:password@quay.io/os', undefined],
  ['', undefined],
])('the reference %j means %j', (reference, meaning) => {
  const image = parseImage(reference);
  expect(image && formatImage(image)).toBe(meaning);
});

test('a reference that parses is stable under formatting', () =>
  forAll(
    [
      fc.string({
        unit: fc.constantFrom(
          'a',
          'B',
          '0',
          '.',
          '/',
          ':',
          '-',
          '_',
          `@${DIGEST}`,
          'docker.io/',
          '__proto__',
        ),
      }),
    ],
    (text) => {
      const image = parseImage(text);
      expect(image && parseImage(formatImage(image))).toEqual(image);
    },
    2000,
  ));

describe('mirrors', () => {
  const NEVER = 'NeverContactSource';
  const policy = { spec: { repositoryDigestMirrors: [{ source: 'quay.io/a', mirrors: ['old.test/a'] }] } };
  test.each([
    [
      'come before the source',
      [mirrorSet('x', 'quay.io', ['m.test/q', 'n.test'])],
      'digest',
      ['m.test/q/a/b', 'n.test/a/b', 'quay.io/a/b'],
    ],
    [
      'of all kinds are merged',
      [mirrorSet('x', 'quay.io/a', ['m.test']), policy],
      'digest',
      ['m.test/b', 'old.test/a/b', 'quay.io/a/b'],
    ],
    ['match whole segments', [mirrorSet('x', 'quay.i', ['m.test'])], 'digest', ['quay.io/a/b']],
    ['may match a host by wildcard', [mirrorSet('x', '*.io', ['m.test'], NEVER)], 'digest', ['m.test/a/b']],
    ['for digests do not serve tags', [mirrorSet('x', 'quay.io', ['m.test'])], 'tag', ['quay.io/a/b']],
    [
      'of a shorter source are hidden by any longer one',
      [mirrorSet('x', 'quay.io', ['m.test']), mirrorSet('y', 'quay.io/a', ['t.test'], undefined, 'Tag')],
      'digest',
      ['quay.io/a/b'],
    ],
    ['never take a push', [mirrorSet('x', 'quay.io', ['m.test'])], 'push', ['quay.io/a/b']],
    ['block every kind of access', [mirrorSet('x', 'quay.io', ['m.test'], NEVER)], 'tag', []],
    [
      'block nothing without another mirror',
      [mirrorSet('x', 'quay.io', ['quay.io'], NEVER)],
      'push',
      ['quay.io/a/b'],
    ],
  ])('%s', (_, sets, access, endpoints) => {
    expect(endpointsOf('quay.io/a/b', access, mergeMirrors(sets))).toEqual(endpoints);
  });
});

describe('a Containerfile', () => {
  test('pulls what is neither a stage nor a comment', () => {
    const content = [
      'ARG TOOLS="a.test/tools:1"',
      'from --platform=linux/amd64 \\\r',
      '  # between continued lines',
      '  ${TOOLS} as Builder',
      '# FROM b.test/comment',
      'RUN <<EOF',
      'FROM c.test/heredoc',
      'EOF',
      'FROM $UNSET',
      'FROM configs AS final',
      'COPY --from=builder /a /b',
      'COPY --from=0 /a /b',
      'COPY --chown=1 --from=d.test/files /a /b',
      'RUN --mount=type=bind,from=e.test/mount,target=/m true --from=f.test/argument',
    ].join('\n');
    expect(imagesIn(content).map(formatImage)).toEqual(['a.test/tools:1', 'd.test/files', 'e.test/mount']);
  });

  test('of any text yields only valid images', () =>
    forAll(
      [
        fc.string({
          unit: fc.constantFrom(
            'FROM ',
            'ARG ',
            'COPY ',
            '--from=',
            '\n',
            '\\',
            ' AS ',
            '$',
            '__proto__',
            '=',
            'a',
            '<<',
            '#',
          ),
        }),
      ],
      (text) => {
        for (const image of imagesIn(text)) expect(parseImage(formatImage(image))).toEqual(image);
      },
      1000,
    ));
});
